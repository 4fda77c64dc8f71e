//! Tells what belongs to which interval of `--every`. See `bpf/accounting/seams.h`.

use std::collections::HashMap;

use xprof_core::Nanos;

use crate::Ids;
use crate::abi::{self, Record, crossing, listener, thread};

/// The part of the window that the ledger is for: without `--every`, all of it.
pub struct Interval {
    /// Where it began, or zero for the first.
    pub seam: Nanos,
    pub end: Nanos,
    pub is_odd: bool,
    /// Records of the next interval.
    early: Vec<Vec<u8>>,
}

impl Default for Interval {
    fn default() -> Self {
        Self { seam: Nanos::ZERO, end: Nanos::MAX, is_odd: false, early: Vec::new() }
    }
}

impl Interval {
    fn is_before(&self, record: &Record) -> bool {
        let key = match record {
            Record::Waits(record) => record.key,
            Record::SingleWait(record) => record.key,
            Record::Count(record) if !abi::is_about_queue(record.key.state) => record.key,
            // One that nobody accepted has the id that its listener's owner once had.
            Record::Accept(record) => return Nanos(record.end) > self.end,
            _ => return false,
        };
        abi::is_odd(key.thread) != self.is_odd
    }

    /// Keeps the record for later if it belongs to the next interval, and says whether it did.
    pub fn puts_aside(&mut self, record: &Record, bytes: &[u8]) -> bool {
        let is_early = self.is_before(record);
        self.early.extend(is_early.then(|| bytes.into()));
        is_early
    }

    /// Makes this interval's end the start of the next.
    pub fn advance(&mut self) {
        (self.seam, self.end) = (self.end, Nanos::MAX);
    }

    /// Gives the records that were put aside. From here on, records like them are the ones that count.
    pub fn take_early(&mut self) -> Vec<Vec<u8>> {
        self.is_odd ^= true;
        std::mem::take(&mut self.early)
    }
}

/// Gathers the threads' entries as they were at a seam, while the probes run on.
#[derive(Default)]
pub struct AtSeam {
    seam: Nanos,
    /// By the address of the task.
    entries: HashMap<u64, thread>,
    /// The ids that the kernel may use without sending them again.
    pub held: Ids,
}

impl AtSeam {
    pub fn new(seam: Nanos) -> Self {
        Self { seam, ..Self::default() }
    }

    /// A live entry is still as it was at the seam if its thread has had no event since.
    pub fn add_live(&mut self, task: u64, entry: &thread) {
        self.held.extend(entry.ids());
        if entry.seam < self.seam.0 {
            self.entries.insert(task, *entry);
        }
    }

    /// Comes after `add_live`: an entry that changed while it was read had been set aside before that.
    pub fn add_crossing(&mut self, crossing: &crossing, entry: &thread) {
        if crossing.seam == self.seam.0 {
            self.held.extend(entry.ids());
            self.entries.insert(crossing.task, *entry);
        }
    }

    pub fn add_listener(&mut self, listener: &listener) {
        self.held.extend(listener.ids());
    }

    pub fn entries(&self) -> Vec<thread> {
        self.entries.values().copied().collect()
    }
}
