//! What the kernel says of a process's threads.

use std::fs;
use std::ops::Sub;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Process, Report, Sandbox, Trace, await_that, field};

/// How often a process's threads have left a CPU.
#[derive(Clone, Copy, Debug)]
pub struct Switches {
    pub sleeps: f64,
    /// With preemptions.
    pub all: f64,
}

impl Sub for Switches {
    type Output = Self;
    fn sub(self, earlier: Self) -> Self {
        Self { sleeps: self.sleeps - earlier.sleeps, all: self.all - earlier.all }
    }
}

/// The folders in /proc of a process's threads, apart from the caller's.
fn other_threads(pid: &str) -> Vec<PathBuf> {
    let own = Path::new("/proc").join(fs::read_link("/proc/thread-self").unwrap());
    let entries = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    entries.map(|entry| entry.path()).filter(|folder| *folder != own).collect()
}

/// A thread sets its state before it leaves the CPU. `syscall` has a number only once it has left.
fn is_asleep(thread: &Path) -> bool {
    let read = |name| fs::read_to_string(thread.join(name)).unwrap_or_default();
    read("stat").contains(") S ") && read("syscall").starts_with(|it: char| it.is_ascii_digit())
}

fn ps_says_asleep(pid: &str) -> bool {
    let states =
        Command::new("ps").args(["-H", "-o", "state=", "-p", pid]).output().unwrap().stdout;
    String::from_utf8_lossy(&states).lines().all(|state| state.starts_with(['S', 'I']))
}

/// Returns once every thread of the process, apart from the caller, sleeps in a system call. It
/// looks twice, because a thread may start or wake another during the first look.
pub fn await_asleep(pid: &str) {
    let all_sleep = || match cfg!(target_os = "freebsd") {
        true => ps_says_asleep(pid),
        false => other_threads(pid).iter().all(|thread| is_asleep(thread)),
    };
    await_that(&format!("process {pid} sleeps"), || all_sleep() && all_sleep());
}

impl Process {
    /// The kernel's own count, once all the threads are asleep.
    fn switches(&self) -> Switches {
        await_asleep(&self.pid());
        let read = |thread: PathBuf| fs::read_to_string(thread.join("status")).unwrap();
        let statuses = Vec::from_iter(other_threads(&self.pid()).into_iter().map(read));
        let sum = |name| statuses.iter().map(|status| field(status, name).unwrap()).sum::<f64>();
        let sleeps = sum("voluntary_ctxt_switches:");
        Switches { sleeps, all: sleeps + sum("nonvoluntary_ctxt_switches:") }
    }
}

impl Sandbox {
    /// Traces a workload with `words` until it says `done`, and gives the kernel's count of its
    /// switches meanwhile. `begin` must let the workload go.
    pub fn trace_switches(
        &self,
        workload: &[&str],
        words: &[&str],
        begin: impl FnOnce(&Trace, &mut Process),
    ) -> (Report, Switches) {
        let mut workload = self.ready(workload);
        let before = workload.switches();
        let trace = self.start(&[words, &["--pid", &workload.pid()]].concat());
        begin(&trace, &mut workload);
        let (truth, switches) = (workload.await_stdout("done"), workload.switches() - before);
        (Report { truth, ..trace.interrupt() }, switches)
    }
}
