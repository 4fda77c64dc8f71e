//! Waiting threads, through sysctl.

use std::time::Duration;

use xprof_core::{Pid, Tid};

use super::Waiting;
use crate::freebsd::{answers, sysctl};
use crate::patience;

/// Room for those that start between the two questions.
const NEW_THREADS: usize = 16;
/// The kernel searches its symbols for each frame.
const EACH_THREAD: Duration = Duration::from_millis(10);

pub fn threads_of(pid: Pid) -> Vec<Waiting> {
    let threads = sysctl::processes(libc::KERN_PROC_PID | libc::KERN_PROC_INC_THREAD, pid.0);
    // This waits for a process that is swapped out.
    let room = (threads.len() + NEW_THREADS) * answers::KINFO_KSTACK_SIZE;
    let ask = move || sysctl::start(libc::KERN_PROC_KSTACK, pid.0, room);
    let limit = patience::LONG.min(patience::BRIEF + EACH_THREAD * threads.len() as u32);
    let (answer, _) = patience::within(limit, ask).unwrap_or_default();
    let mut stacks = answers::kernel_stacks(&answer);
    let text = |field: &[_]| String::from_utf8_lossy(&sysctl::text(field)).into_owned();
    let waiting = |thread: &libc::kinfo_proc| {
        let tid = Tid(thread.ki_tid as u32);
        let (process_flags, thread_flags) = (thread.ki_flag as u32, thread.ki_tdflags as u32);
        let messages = [text(&thread.ki_lockname), text(&thread.ki_wmesg)];
        Some(Waiting {
            tid,
            name: text(&thread.ki_tdname) + &text(&thread.ki_moretdname),
            state: answers::waiting_state(thread.ki_stat as u8, process_flags, thread_flags)?,
            message: messages.into_iter().find(|message| !message.is_empty()),
            kernel_stack: stacks.remove(&tid).unwrap_or_default(),
            arguments: None,
        })
    };
    threads.iter().filter_map(waiting).collect()
}
