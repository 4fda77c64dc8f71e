//! Takes in the records of the ring buffer.

use std::collections::HashSet;

use xprof_core::{Nanos, Pid, Tid};
use xprof_host::machine;
use xprof_symbols::Moment;

use crate::abi::{Record, thread};
use crate::causes::Cause;
use crate::glossary::Glossary;
use crate::interval::Interval;
use crate::kernel_stacks::KernelStacks;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::maps::Tables;
use crate::servers::Servers;
use crate::sys::Table;
use crate::threads::Threads;
use crate::user_stacks::Unwinder;

/// One round of reading the ring ends after this long, even in a storm.
const ROUND: Nanos = Nanos(50_000_000);

pub struct Inbox {
    pub interval: Interval,
    pub unwinder: Unwinder,
    pub kernel_stacks: KernelStacks,
    pub servers: Servers,
    pub listeners: Listeners,
    pub glossary: Glossary,
    pub threads: Threads,
    pub ledger: Ledger,
}

impl Inbox {
    /// Handles every record that is in the ring now.
    pub fn read_backlog(&mut self, tables: &mut Tables) {
        let began = machine::now();
        while self.read_round(tables) < began {}
    }

    /// Returns a time up to which all records have been handled.
    pub fn read_round(&mut self, Tables { ring, threads: entries, .. }: &mut Tables) -> Nanos {
        let began = machine::now();
        let mut handled = None;
        self.unwinder.catch_up(began);
        while let Some(item) = ring.next() {
            handled = self.take(&item, entries).or(handled);
            if let Some(handled) = handled.filter(|_| machine::now() - began > ROUND) {
                return handled;
            }
        }
        began
    }

    /// Gives the record's time, if it has one.
    fn take(&mut self, bytes: &[u8], entries: &Table<u64, thread>) -> Option<Nanos> {
        let Self {
            interval,
            unwinder,
            kernel_stacks,
            servers,
            listeners,
            glossary,
            threads,
            ledger,
        } = self;
        let record = Record::decode(bytes)?;
        if interval.puts_aside(&record, bytes) {
            return None;
        }
        match record {
            Record::Thread(record) => {
                threads.insert(&record);
                if record.has_memory != 0 {
                    let (pid, tid) = (Pid(record.pid), Tid(record.tid));
                    unwinder.prepare(Moment { pid, tid, time: Nanos(record.time) });
                }
            }
            Record::Program(record) => servers.examine(&record, &unwinder.control),
            Record::KernelStack(record, words) => kernel_stacks.insert(&record, words),
            Record::UserStack(stack, pcs) => {
                glossary.stacks.insert(stack.id, unwinder.on_stack(&stack, &pcs));
                return Some(Nanos(stack.time));
            }
            Record::Copy(copy, stack, pcs, bytes) => {
                glossary
                    .stacks
                    .insert(stack.id, unwinder.on_copy(&copy, &stack, &pcs, bytes, entries));
                return Some(Nanos(stack.time));
            }
            Record::Cause(record, query) => {
                glossary
                    .causes
                    .insert(record.id, Cause::read(&record, query, unwinder, servers, entries));
                return Some(Nanos(record.time));
            }
            Record::Waker(record) => glossary.add_waker(&record),
            Record::Waits(record) => {
                ledger.add_waits(glossary.account(&record.key), &record.totals)
            }
            Record::SingleWait(record) => {
                ledger.add_single(glossary.account(&record.key), &record);
                return Some(Nanos(record.woken_at));
            }
            Record::Count(record) => ledger.add_count(glossary.account(&record.key), record.amount),
            Record::Listener(record) => listeners.add_socket(&record),
            Record::Accept(record) => {
                listeners.add_connection(&record, glossary.account(&record.key), threads, ledger);
                return Some(Nanos(record.end));
            }
            Record::FullQueue(record) => listeners.add_full_queue(&record.address),
        }
        None
    }

    /// Forgets what only the interval that has ended needed. The kernel still has the ids `held`.
    pub fn begin_interval(&mut self, held: &HashSet<u64>, entries: &Table<u64, thread>) {
        self.glossary = self.glossary.renewed(held);
        let of_wakers = self.glossary.wakers.values().map(|waker| waker.kernel_stack);
        self.kernel_stacks.renew(&held.iter().copied().chain(of_wakers).collect());
        self.unwinder.renew(&self.glossary);
        self.threads.renew(held);
        self.listeners.renew(held);
        self.servers.renew();
        self.interval.advance();
        self.take_early(entries);
    }

    /// From here on the records that were put aside are the ones that count.
    pub fn take_early(&mut self, entries: &Table<u64, thread>) {
        for bytes in self.interval.take_early() {
            self.take(&bytes, entries);
        }
    }
}
