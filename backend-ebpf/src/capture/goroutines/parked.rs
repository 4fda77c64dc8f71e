//! Gives entries to the goroutines that were waiting before their program had its probes.
//!
//! A *scan* reads them from the process. One may wake before its entry is there, which would then never be closed.
//! So they are read once more, and the entries of those that have moved on are taken back.

use std::collections::HashMap;
use std::sync::Arc;

use bytemuck::{Zeroable, bytes_of, cast_slice};
use xprof_core::Nanos;
use xprof_host::loaders::{Lane, Load};
use xprof_host::machine;
use xprof_runtimes::Memory;
use xprof_runtimes::go::Parked;

use super::EbpfCapture;
use super::program::Probed;
use crate::Ids;
use crate::abi::{self, cause_record, key, program_record, span, thread, user_stack_record};
use crate::process_memory::reading;
use crate::teacher::mix;
use crate::unwinder::moment_of_program;

/// A goroutine in a function that has probes.
pub struct Found {
    goroutine: u64,
    cookie: u64,
    /// Of that call, as the probes reckon it.
    depth: u64,
    /// Zero if it waits on none.
    semaphore: u64,
    /// Leaf first, from that function on.
    pcs: Vec<u64>,
    is_whole: bool,
}

/// A process, and what tells the calls that have probes in it.
#[derive(Clone)]
pub struct Process {
    record: program_record,
    program: Arc<Probed>,
    cookies: Arc<HashMap<u64, u64>>,
}

pub enum Scan {
    Finding(Process, Load<Vec<Found>>),
    /// It gives the keys of the entries that are stale, which all began at that time.
    Checking(Nanos, Load<Vec<u64>>),
}

fn hashed_id(hash: u64) -> u64 {
    hash & !(1 << abi::TICKET_BIT)
}

pub fn is_goroutine(key: u64) -> bool {
    key >> abi::GOROUTINE_BIT == 1
}

impl Process {
    fn bias(&self) -> u64 {
        self.record.code_start.wrapping_sub(self.program.go.code_start)
    }

    fn goroutine_key(&self, found: &Found) -> u64 {
        hashed_id(mix(self.record.program, found.goroutine)) | 1 << abi::GOROUTINE_BIT
    }

    fn semaphore_history(&self, found: &Found) -> u64 {
        let key = hashed_id(mix(self.record.program, found.semaphore))
            & !u64::from(abi::HISTORY_OF_SERVER);
        if found.semaphore == 0 { 0 } else { key }
    }

    /// The outermost call that has probes.
    fn found(
        &self,
        Parked { goroutine, stack_top, calls, is_whole }: Parked,
        memory: &Memory<'_>,
    ) -> Option<Found> {
        let cookie = |at: usize| {
            Some((at, *self.cookies.get(&calls[at].function.wrapping_sub(self.bias()))?))
        };
        let (at, cookie) = (0..calls.len()).rev().find_map(cookie)?;
        let semaphore = if cookie == abi::COOKIE_SEMAPHORE.into() {
            calls[at].first_argument(memory)?
        } else {
            0
        };
        let (depth, pcs) = (
            stack_top.wrapping_sub(calls[at].entry_sp),
            calls[at..].iter().map(|it| it.pc).collect(),
        );
        Some(Found { goroutine, cookie, depth, semaphore, pcs, is_whole })
    }

    fn find_all(&self, memory: &Memory<'_>) -> Vec<Found> {
        let all = self.program.go.program.all_parked(self.bias(), memory);
        all.filter_map(|it| self.found(it, memory)).take(abi::MAX_GOROUTINES as usize + 1).collect()
    }

    fn is_still_there(&self, before: &Found, memory: &Memory<'_>) -> bool {
        let now = self.program.go.program.parked(before.goroutine, self.bias(), memory);
        now.and_then(|it| self.found(it, memory)).is_some_and(|now| now.pcs == before.pcs)
    }

    /// The records of its stack and its cause, as the probes would have sent them, each with its id.
    fn records(&self, found: &Found, lock: u32, now: Nanos) -> [(u64, Vec<u8>); 2] {
        let program_record { program, pid, tid, .. } = self.record;
        let stack = user_stack_record {
            kind: abi::RECORD_USER_STACK,
            id: hashed_id(found.pcs.iter().copied().fold(program, mix)),
            frame_count: found.pcs.len() as u16,
            frame_words: 1,
            end: if found.is_whole { abi::END_WHOLE } else { abi::END_BROKEN } as u16,
            time: now.0,
            tid: tid as u32,
            pid,
            program,
            ..Zeroable::zeroed()
        };
        let object = if lock == abi::LOCK_FUNCTION { found.cookie } else { found.semaphore };
        let id = hashed_id(mix(mix(program, lock.into()), object));
        let cause = cause_record {
            kind: abi::RECORD_CAUSE,
            id,
            pid,
            tid,
            time: now.0,
            object,
            lock: lock as u8,
            ..Zeroable::zeroed()
        };
        [
            (stack.id, [bytes_of(&stack), cast_slice(&found.pcs)].concat()),
            (id, bytes_of(&cause).into()),
        ]
    }
}

impl EbpfCapture {
    pub(super) fn start_scan(&mut self, record: program_record, program: Arc<Probed>) {
        let mut cookies = self.goroutines.timed.get(&program.id).cloned().unwrap_or_default();
        cookies.extend(program.waits.iter().copied());
        let (process, moment) =
            (Process { record, program, cookies: cookies.into() }, moment_of_program(&record));
        let scanned = process.clone();
        let load = self
            .inbox
            .loaders
            .start(Lane::Process(moment.pid), move || reading(moment, |it| scanned.find_all(it)));
        self.goroutines.scans.push(Scan::Finding(process, load));
    }

    /// Each is booked under one of the process's threads. Keeps those that have got an entry.
    fn add_entries(&mut self, process: &Process, all: &mut Vec<Found>, now: Nanos) {
        let (entries, mut host, mut sent) = (&self.tables.threads, None, Ids::default());
        let _ = entries.scan(|&key, entry| {
            host = (!is_goroutine(key) && entry.pid == process.record.pid).then_some(*entry);
            host.is_none()
        });
        let Some(thread { key: key { thread, .. }, pid, tid, seam, .. }) = host else {
            return all.clear();
        };
        let room = u64::from(abi::MAX_GOROUTINES)
            .saturating_sub(self.inbox.unwinder.control.count_goroutines(0));
        let is_too_many = all.len() as u64 > room;
        all.truncate(room as usize);
        all.retain(|found| {
            let lock = if found.cookie < abi::COOKIE_SEMAPHORE.into() {
                abi::LOCK_FUNCTION
            } else {
                abi::LOCK_GOROUTINE
            };
            let [user_stack, cause] = process.records(found, lock, now).map(|(id, record)| {
                if sent.insert(id) {
                    self.inbox.take(&record, entries);
                }
                id
            });
            let span = span {
                key: key { thread, user_stack, cause, state: abi::STATE_LOCK, ..key::zeroed() },
                since: now.0,
                address: process.semaphore_history(found),
                witness: found.depth,
                phase: abi::SPAN_OPEN as u8,
                lock: lock as u8,
                ..span::zeroed()
            };
            let key = key { thread, ..key::zeroed() };
            let entry = thread {
                key,
                span,
                pid,
                tid,
                seam,
                since: u64::MAX,
                switches: u64::MAX,
                ..Zeroable::zeroed()
            };
            entries.insert_new(&process.goroutine_key(found), entry).is_ok()
        });
        self.inbox.unwinder.control.count_goroutines(all.len() as i64);
        if is_too_many {
            self.notice(format!(
                "Only {} waiting goroutines are followed at a time.",
                abi::MAX_GOROUTINES
            ));
        }
    }

    /// None once it is done.
    fn follow_scan(&mut self, scan: Scan) -> Option<Scan> {
        match scan {
            Scan::Finding(process, load) => {
                let Some(mut all) = load.take() else { return Some(Scan::Finding(process, load)) };
                let (now, moment) = (machine::now(), moment_of_program(&process.record));
                self.add_entries(&process, &mut all, now);
                let check = move |memory: &Memory<'_>| {
                    all.iter()
                        .filter(|it| !process.is_still_there(it, memory))
                        .map(|it| process.goroutine_key(it))
                        .collect()
                };
                Some(Scan::Checking(
                    now,
                    self.inbox
                        .loaders
                        .start(Lane::Process(moment.pid), move || reading(moment, check)),
                ))
            }
            Scan::Checking(since, load) => {
                let Some(mut stale) = load.take() else { return Some(Scan::Checking(since, load)) };
                let entries = &self.tables.threads;
                stale.retain(|key| {
                    entries.get(key).is_some_and(|it| it.span.since == since.0)
                        && entries.remove(key).is_some()
                });
                self.inbox.unwinder.control.count_goroutines(-(stale.len() as i64));
                None
            }
        }
    }

    pub(super) fn follow_scans(&mut self) {
        let scans = std::mem::take(&mut self.goroutines.scans);
        self.goroutines.scans = scans.into_iter().filter_map(|it| self.follow_scan(it)).collect();
    }
}
