//! Reads who blocks a backend, as `pg_blocking_pids` would tell, and what that one is doing.
//!
//! The offsets are those of the server's headers on 64-bit systems. Each struct must have the backend's own pid
//! in the expected place, or nothing is read from it. No lock is taken, so the caller checks that the backend
//! has not run meanwhile.

use crate::reader::{half_word, word};
use crate::{Blocked, Memory, until_zero};

/// In PGPROC, which begins with its link in a lock's queue.
pub const AWAITED_LOCK: u64 = 112;
const AWAITED_CLAIM: u64 = 120;
const AWAITED_MODE: u64 = 128;
/// In LOCK, which begins with its tag.
const CLAIMS: u64 = 24;
const QUEUE: u64 = 40;
/// In PROCLOCK, which stands for one backend's claim on a lock.
const CLAIMANT: u64 = 8;
const GROUP_LEADER: u64 = 16;
const HELD_MODES: u64 = 24;
const CLAIM_LINK: u64 = 32;
/// In PgBackendStatus.
const STATUS_PID: u64 = 4;
const STATE: u64 = 232;
const STATEMENT: u64 = 248;
/// In a list's node.
const NEXT: u64 = 8;
const LONGEST_LIST: usize = 4096;

/// Each mode from 1 on, and a bit for each mode that it conflicts with.
const MODES: [(&str, u32); 8] = [
    ("AccessShareLock", 0b1_0000_0000),
    ("RowShareLock", 0b1_1000_0000),
    ("RowExclusiveLock", 0b1_1110_0000),
    ("ShareUpdateExclusiveLock", 0b1_1111_0000),
    ("ShareLock", 0b1_1101_1000),
    ("ShareRowExclusiveLock", 0b1_1111_1000),
    ("ExclusiveLock", 0b1_1111_1100),
    ("AccessExclusiveLock", 0b1_1111_1110),
];
const STATES: [&str; 5] = [
    "idle",
    "active",
    "idle in transaction",
    "fastpath function call",
    "idle in transaction (aborted)",
];

/// What differs between versions. The places of variables count from the start of the executable's code.
pub struct Layout {
    pub backend: i64,
    status: i64,
    pid: u64,
    first_state: u32,
}

/// The first word of the tag of a lock on a relation, or on a part of one.
pub fn relation(word: u64) -> String {
    format!("relation {} of database {}", word >> 32, word as u32)
}

/// In the words of the server's own log.
fn locked(tag: &[u8; 16]) -> String {
    let [first, second, third, rest] =
        [0, 4, 8, 12].map(|at| u32::from_ne_bytes([0, 1, 2, 3].map(|it| tag[at + it])));
    let (relation, fourth) = (relation(u64::from(second) << 32 | u64::from(first)), rest as u16);
    match tag[14] {
        0 => relation,
        1 => format!("extension of {relation}"),
        3 => format!("page {third} of {relation}"),
        4 => format!("tuple ({third},{fourth}) of {relation}"),
        5 => format!("transaction {first}"),
        6 => format!("virtual transaction {first}/{second}"),
        7 => format!("speculative token {second} of transaction {first}"),
        8 => format!("object {third} of class {second} of database {first}"),
        10 => format!("advisory lock [{first},{second},{third},{fourth}]"),
        kind => format!("lock of type {kind}"),
    }
}

/// The nodes of a circular list, without its head.
fn nodes<'a>(memory: &'a Memory<'a>, head: u64) -> impl Iterator<Item = u64> + 'a {
    let next =
        move |node: &u64| word(memory, node.wrapping_add(NEXT)).filter(|&it| it != head && it != 0);
    std::iter::successors(next(&head), next).take(LONGEST_LIST)
}

impl Layout {
    pub fn new(major: u32, backend: i64, status: i64) -> Self {
        let (pid, first_state) = (if major < 17 { 64 } else { 60 }, if major < 18 { 1 } else { 2 });
        Self { backend, status, pid, first_state }
    }

    /// The address of the lock that the backend waits for.
    pub fn awaited_lock(&self, memory: &Memory<'_>, code_start: u64) -> Option<u64> {
        let backend = word(memory, code_start.wrapping_add_signed(self.backend))?;
        word(memory, backend.wrapping_add(AWAITED_LOCK)).filter(|&lock| lock != 0)
    }

    pub fn blocked(
        &self,
        pid: u32,
        [own, shared]: [&Memory<'_>; 2],
        code_start: u64,
    ) -> Option<Blocked> {
        let field = |base: u64, offset| word(shared, base.wrapping_add(offset));
        let number = |base: u64, offset| half_word(shared, base.wrapping_add(offset));
        let backend = word(own, code_start.wrapping_add_signed(self.backend))?;
        let lock = field(backend, AWAITED_LOCK)
            .filter(|&it| it != 0 && number(backend, self.pid) == Some(pid))?;
        let (mode, conflicts) =
            MODES.get((number(backend, AWAITED_MODE)? as usize).checked_sub(1)?)?;
        // The workers of one parallel query do not block each other.
        let group = field(field(backend, AWAITED_CLAIM)?, GROUP_LEADER);
        let claims =
            nodes(shared, lock.wrapping_add(CLAIMS)).map(|link| link.wrapping_sub(CLAIM_LINK));
        let holders = claims
            .filter(|&claim| number(claim, HELD_MODES).is_some_and(|held| held & conflicts != 0))
            .filter(|&claim| field(claim, GROUP_LEADER) != group);
        let mut blockers = Vec::from_iter(holders.filter_map(|claim| field(claim, CLAIMANT)));
        let is_only_queued = blockers.is_empty();
        if is_only_queued {
            let ahead =
                nodes(shared, lock.wrapping_add(QUEUE)).take_while(|&other| other != backend);
            let is_in_conflict =
                |mode: u32| conflicts.checked_shr(mode).is_some_and(|bits| bits & 1 != 0);
            blockers.extend(
                ahead.filter(|&other| number(other, AWAITED_MODE).is_some_and(is_in_conflict)),
            );
        }
        Some(Blocked {
            lock,
            wanted: format!("{mode} on {}", locked(shared(lock, 16)?.first_chunk()?)),
            blockers: blockers.into_iter().filter_map(|other| number(other, self.pid)).collect(),
            is_only_queued,
        })
    }

    /// As `pg_stat_activity` spells it, and the address of the latest statement.
    pub fn state(
        &self,
        pid: u32,
        memory: &Memory<'_>,
        code_start: u64,
    ) -> Option<(&'static str, u64)> {
        let status = word(memory, code_start.wrapping_add_signed(self.status))?;
        half_word(memory, status.wrapping_add(STATUS_PID)).filter(|&found| found == pid)?;
        let number =
            half_word(memory, status.wrapping_add(STATE))?.checked_sub(self.first_state)?;
        Some((STATES.get(number as usize)?, word(memory, status.wrapping_add(STATEMENT))?))
    }
}

pub fn statement(memory: &Memory<'_>, address: u64, most: usize) -> Option<String> {
    Some(String::from_utf8_lossy(until_zero(&memory(address, most)?)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_go_both_ways() {
        for (one, two) in (1..=8).flat_map(|one| (1..=8).map(move |two| (one, two))) {
            assert_eq!(MODES[one - 1].1 >> two & 1, MODES[two - 1].1 >> one & 1, "{one} {two}");
        }
    }

    #[test]
    fn a_tag_says_what_is_locked() {
        let tag =
            |words: [u32; 4]| *words.map(u32::to_ne_bytes).as_flattened().first_chunk().unwrap();
        assert_eq!(
            locked(&tag([5, 16384, 7, 4 << 16 | 2])),
            "tuple (7,2) of relation 16384 of database 5"
        );
        assert_eq!(locked(&tag([731, 0, 0, 5 << 16])), "transaction 731");
    }
}
