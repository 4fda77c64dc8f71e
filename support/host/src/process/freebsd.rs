//! Other processes, through sysctl.

use xprof_core::{Pid, Tid};

use super::Listed;
use crate::freebsd::sysctl;

/// How much of a process's name the kernel keeps.
pub const NAME_BYTES: usize = libc::MAXCOMLEN;

#[derive(Debug, PartialEq, Eq)]
pub struct Status {
    pub pid: Pid,
    /// Every thread has exited, though the parent may not have noticed.
    pub exited: bool,
}

/// Takes the number of a process, or of one of its threads.
pub fn status(tid: Tid) -> Option<Status> {
    let process = sysctl::processes(libc::KERN_PROC_PID, tid.0).pop()?;
    Some(Status { pid: Pid(process.ki_pid as u32), exited: process.ki_stat == libc::SZOMB })
}

/// Every process that has not exited.
pub fn all() -> Vec<Listed> {
    let list = |process: &libc::kinfo_proc| Listed {
        pid: Pid(process.ki_pid as u32),
        parent: Pid(process.ki_ppid as u32),
        name: sysctl::text(&process.ki_comm),
        is_kernel: process.ki_flag as i32 & libc::P_KPROC != 0,
    };
    let processes = sysctl::processes(libc::KERN_PROC_PROC, 0);
    processes.iter().filter(|process| process.ki_stat != libc::SZOMB).map(list).collect()
}

pub(super) fn arguments(pid: Pid) -> std::io::Result<Vec<u8>> {
    sysctl::whole(libc::KERN_PROC_ARGS, pid.0)
}
