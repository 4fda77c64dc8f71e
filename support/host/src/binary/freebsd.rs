//! What processes run, through sysctl. An executable that has been deleted or replaced has no
//! path here, and cannot be opened.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use xprof_core::Pid;

use super::Identity;
use crate::freebsd::{answers, sysctl};
use crate::{patience, process};

pub fn processes() -> impl Iterator<Item = Pid> {
    process::all().into_iter().filter(|it| !it.is_kernel).map(|it| it.pid)
}

pub fn processes_named(name: &[u8]) -> impl Iterator<Item = Pid> {
    process::all().into_iter().filter(move |it| it.name == name).map(|it| it.pid)
}

/// The path that opens a process's executable, and the one to call it by.
pub fn executable(pid: Pid) -> Option<(PathBuf, PathBuf)> {
    // The kernel looks the path up, which waits for its file system.
    let ask = move || sysctl::whole(libc::KERN_PROC_PATHNAME, pid.0);
    let answer = patience::within(patience::BRIEF, ask).ok()?;
    let path = PathBuf::from(OsStr::from_bytes(answers::until_nul(&answer)));
    path.is_absolute().then(|| (path.clone(), path))
}

pub fn identity_of_running(pid: Pid) -> io::Result<Identity> {
    // Only a ktrace file and the terminal may come before the executable. Thousands may follow.
    let room = 3 * size_of::<libc::kinfo_file>();
    let (files, _) = sysctl::start(libc::KERN_PROC_FILEDESC, pid.0, room)?;
    Ok(answers::executable_identity(&files).ok_or(io::ErrorKind::NotFound)?)
}
