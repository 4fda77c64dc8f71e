//! What processes run, through /proc.

use std::path::PathBuf;
use std::{fs, io};

use xprof_core::Pid;

use super::{Identity, identity};
use crate::process::numbers_in;

pub fn processes() -> impl Iterator<Item = Pid> {
    numbers_in("/proc").map(Pid)
}

pub fn processes_named(name: &[u8]) -> impl Iterator<Item = Pid> {
    let line = [name, b"\n"].concat();
    processes().filter(move |pid| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it == line))
}

/// The link that opens a process's executable, and what it says.
pub fn executable(pid: Pid) -> Option<(PathBuf, PathBuf)> {
    let read = |link: String| fs::read_link(&link).ok().map(|target| (link.into(), target));
    read(format!("/proc/{pid}/exe")).or_else(|| {
        numbers_in(&format!("/proc/{pid}/task")).find_map(|tid| read(format!("/proc/{tid}/exe")))
    })
}

pub fn identity_of_running(pid: Pid) -> io::Result<Identity> {
    let (link, _) = executable(pid).ok_or(io::ErrorKind::NotFound)?;
    fs::metadata(link).map(identity)
}
