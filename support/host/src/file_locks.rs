//! The locks on an open file, from /proc/PID/fdinfo. Unlike /proc/locks, that holds up no other locker.

use std::ops::RangeInclusive;

use xprof_core::Tid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileLock {
    /// It is flock(2)'s. Those never conflict with the locks of fcntl(2).
    pub is_flock: bool,
    /// It belongs to the process, where the others belong to the open file.
    pub is_of_process: bool,
    pub is_exclusive: bool,
    pub bytes: RangeInclusive<u64>,
}

pub fn of(tid: Tid, fd: u32) -> Vec<FileLock> {
    let text = std::fs::read_to_string(format!("/proc/{tid}/fdinfo/{fd}")).unwrap_or_default();
    text.lines().filter_map(parse).collect()
}

fn parse(line: &str) -> Option<FileLock> {
    let ["lock:", _, kind @ ("FLOCK" | "POSIX" | "OFDLCK"), _, mode, _, _, first, last] =
        Vec::from_iter(line.split_whitespace())[..]
    else {
        return None;
    };
    Some(FileLock {
        is_flock: kind == "FLOCK",
        is_of_process: kind == "POSIX",
        is_exclusive: mode == "WRITE",
        bytes: first.parse().ok()?..=last.parse().unwrap_or(u64::MAX),
    })
}

impl FileLock {
    /// For two locks of different owners.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.is_flock == other.is_flock
            && (self.is_exclusive || other.is_exclusive)
            && self.bytes.start() <= other.bytes.end()
            && other.bytes.start() <= self.bytes.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locks_conflict_by_family_mode_and_range() {
        let lock = |kind, mode, range| {
            parse(&format!("lock:\t1: {kind}  ADVISORY  {mode} 70 fe:00:12 {range}")).unwrap()
        };
        let held = lock("POSIX", "READ", "10 19");
        let others = [
            ("OFDLCK", "WRITE", "19 EOF"),
            ("POSIX", "WRITE", "0 9"),
            ("POSIX", "READ", "0 EOF"),
            ("FLOCK", "WRITE", "0 EOF"),
        ];
        assert_eq!(
            others.map(|it| held.conflicts_with(&lock(it.0, it.1, it.2))),
            [true, false, false, false]
        );
        assert_eq!(parse("pos:\t0"), None);
    }
}
