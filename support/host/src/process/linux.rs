//! Other processes, through /proc.
//!
//! Most calls take a thread: once a process's main thread has exited, /proc/PID shows no memory,
//! mappings or root, while /proc/TID of any other thread still does.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use xprof_core::{Nanos, Pid, Tid};

use super::Listed;
use super::stat::Stat;
use crate::{machine, patience};

/// How much of a process's name the kernel keeps.
pub const NAME_BYTES: usize = xprof_core::LINUX_NAME_BYTES;

/// The parts of /proc/TID/status that xprof uses.
#[derive(Debug, PartialEq, Eq)]
pub struct Status {
    pub pid: Pid,
    /// The pid in the process's own pid namespace.
    pub inner_pid: Pid,
    pub effective_uid: u32,
    /// Every thread has exited, though the parent may not have noticed.
    pub exited: bool,
}

pub fn status(tid: Tid) -> Option<Status> {
    parse_status(&String::from_utf8_lossy(&fs::read(format!("/proc/{tid}/status")).ok()?))
}

fn parse_status(text: &str) -> Option<Status> {
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let pid = Pid(field("Tgid:")?.parse().ok()?);
    let inner = field("NStgid:").and_then(|pids| pids.rsplit('\t').next()?.parse().ok());
    Some(Status {
        pid,
        inner_pid: inner.map_or(pid, Pid),
        effective_uid: field("Uid:")?.split('\t').nth(1)?.parse().ok()?,
        exited: field("State:")?.starts_with(['Z', 'X']) && field("Threads:")? == "1",
    })
}

/// Every process that has not exited.
pub fn all() -> Vec<Listed> {
    let list = |pid| {
        let stat = Stat::read(format!("/proc/{pid}/stat")).filter(|stat| !stat.exited())?;
        let Stat { name, parent, is_kernel, .. } = stat;
        Some(Listed { pid: Pid(pid), parent, name, is_kernel })
    };
    numbers_in("/proc").filter_map(list).collect()
}

/// The parent, if the process is a fork of it and neither has run another program since.
pub fn forked_from(pid: Pid) -> Option<Pid> {
    let read = |pid: Pid| Stat::read(format!("/proc/{pid}/stat"));
    let own = read(pid)?;
    own.is_copy_of(&read(own.parent)?).then_some(own.parent)
}

/// When the process started, since 1970, to a clock tick.
pub fn start_time(pid: Pid) -> Option<Nanos> {
    const START_FIELD_AFTER_NAME: usize = 19;
    const TICK: u64 = 10_000_000;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let since_boot = Nanos(fields.nth(START_FIELD_AFTER_NAME)?.parse::<u64>().ok()? * TICK);
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    Some(machine::unix_time(machine::now()) + since_boot - Nanos((uptime * 1e9) as u64))
}

/// The numbered entries of a folder in /proc.
pub(crate) fn numbers_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Whether /proc numbers processes as this process does.
pub fn proc_is_ours() -> bool {
    fs::read_link("/proc/self")
        .is_ok_and(|link| link.as_os_str() == &*std::process::id().to_string())
}

pub(super) fn arguments(pid: Pid) -> io::Result<Vec<u8>> {
    fs::read(format!("/proc/{pid}/cmdline"))
}

/// The command line, with a zero after each word, if the process still has this name. It may block.
pub fn command_line(pid: Pid, name: &str) -> Option<Vec<u8>> {
    let words = arguments(pid).ok()?;
    (String::from_utf8_lossy(&Stat::read(format!("/proc/{pid}/stat"))?.name) == name)
        .then_some(words)
}

/// Whether this process is in the machine's own pid namespace, whose inode number is fixed.
pub fn has_machines_pids() -> bool {
    const FIRST_NAMESPACE: &str = "pid:[4026531836]";
    fs::read_link("/proc/self/ns/pid").map_or(true, |link| link.as_os_str() == FIRST_NAMESPACE)
}

/// The text of /proc/TID/maps.
pub fn maps(tid: Tid) -> io::Result<Vec<u8>> {
    patience::within(patience::BRIEF, move || fs::read(format!("/proc/{tid}/maps")))
}

/// Up to `length` bytes of the thread's memory: fewer if a mapping ends first.
pub fn read_memory(tid: Tid, address: u64, length: usize) -> io::Result<Vec<u8>> {
    patience::within(patience::BRIEF, move || {
        let mut bytes = vec![0; length];
        let read = File::open(format!("/proc/{tid}/mem"))?.read_at(&mut bytes, address)?;
        bytes.truncate(read);
        Ok(bytes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status_of(state: &str, threads: u32) -> Status {
        let text = format!(
            "Name:\tTgid: 1\nState:\t{state}\nTgid:\t70\nUid:\t5\t6\t7\t8\nNStgid:\t70\t3\n\
             Threads:\t{threads}\n"
        );
        parse_status(&text).unwrap()
    }

    #[test]
    fn a_process_outlives_its_main_thread() {
        assert!(!status_of("Z (zombie)", 2).exited);
        assert!(status_of("Z (zombie)", 1).exited);
    }

    #[test]
    fn status_gives_both_pids_and_the_effective_user() {
        let expected = Status { pid: Pid(70), inner_pid: Pid(3), effective_uid: 6, exited: false };
        assert_eq!(status_of("S (sleeping)", 1), expected);
    }
}
