//! Other processes, through sysctl.

use std::io;

use nix::sys::signal::{Signal, kill};
use xprof_core::{Nanos, Pid, Tid};

use super::{CodeRegion, Listed};
use crate::freebsd::{answers, sysctl};
use crate::patience;

/// How much of a process's name the kernel keeps.
pub const NAME_BYTES: usize = libc::MAXCOMLEN;

#[derive(Debug, PartialEq, Eq)]
pub struct Status {
    pub pid: Pid,
    /// The same: a jail has no pids of its own.
    pub inner_pid: Pid,
    pub effective_uid: u32,
    /// Every thread has exited, though the parent may not have noticed.
    pub exited: bool,
}

/// Takes the number of a process, or of one of its threads.
pub fn status(tid: Tid) -> Option<Status> {
    let process = sysctl::processes(libc::KERN_PROC_PID, tid.0).pop()?;
    let (pid, exited) = (Pid(process.ki_pid as u32), process.ki_stat == libc::SZOMB);
    Some(Status { pid, inner_pid: pid, effective_uid: process.ki_uid, exited })
}

/// Since 1970.
pub fn start_time(pid: Pid) -> Option<Nanos> {
    let start = sysctl::processes(libc::KERN_PROC_PID, pid.0).pop()?.ki_start;
    Some(Nanos(start.tv_sec as u64 * 1_000_000_000 + start.tv_usec as u64 * 1000))
}

/// Nothing tells here whether the parent still runs the program that it forked.
pub fn forked_from(_: Pid) -> Option<Pid> {
    None
}

pub fn code_regions(pid: Pid) -> io::Result<Vec<CodeRegion>> {
    // The kernel takes the process's memory lock, and looks its files up.
    let ask = move || sysctl::whole(libc::KERN_PROC_VMMAP, pid.0);
    patience::within(patience::BRIEF, ask).map(|answer| answers::code_regions(&answer))
}

/// FreeBSD shows another process's memory only to a debugger, which would have to stop it.
pub fn read_memory(_: Tid, _address: u64, _length: usize) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Signals that a tracer can see, and that a process ignores unless it has a handler.
#[derive(Clone, Copy)]
pub enum Nudge {
    Urgent,
    WindowChange,
}

pub fn nudge(pid: Pid, nudge: Nudge) -> io::Result<()> {
    let signal = match nudge {
        Nudge::Urgent => Signal::SIGURG,
        Nudge::WindowChange => Signal::SIGWINCH,
    };
    Ok(kill(nix::unistd::Pid::from_raw(pid.0 as i32), signal)?)
}

/// From now on the process can use only the files that it has open.
pub fn forbid_opening(pid: Pid) -> io::Result<()> {
    sysctl::set_limit(pid.0, libc::RLIMIT_NOFILE, libc::rlimit { rlim_cur: 0, rlim_max: 0 })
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

pub(super) fn arguments(pid: Pid) -> io::Result<Vec<u8>> {
    sysctl::whole(libc::KERN_PROC_ARGS, pid.0)
}
