//! Takes in the records of the ring buffer.

use aya::maps::{MapData, RingBuf};
use xprof_core::{Nanos, Pid, Tid};
use xprof_host::machine;
use xprof_symbols::Moment;

use crate::abi::{Record, thread};
use crate::causes::Cause;
use crate::glossary::Glossary;
use crate::kernel_stacks::KernelStacks;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::servers::Servers;
use crate::sys::Table;
use crate::threads::Threads;
use crate::user_stacks::Unwinder;

/// One round of reading the ring ends after this long, even in a storm.
const ROUND: Nanos = Nanos(50_000_000);

pub struct Inbox {
    pub ring: RingBuf<MapData>,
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
    pub fn read_backlog(&mut self, entries: &Table<u64, thread>) {
        let began = machine::now();
        while self.read_round(entries) < began {}
    }

    /// Returns a time up to which all records have been handled.
    pub fn read_round(&mut self, entries: &Table<u64, thread>) -> Nanos {
        let Self { ring, unwinder, kernel_stacks, servers, listeners, glossary, threads, ledger } =
            self;
        let began = machine::now();
        let mut handled = None;
        unwinder.catch_up(began);
        while let Some(item) = ring.next() {
            match Record::decode(&item) {
                Some(Record::Thread(record)) => {
                    threads.insert(&record);
                    if record.has_memory != 0 {
                        let (pid, tid) = (Pid(record.pid), Tid(record.tid));
                        unwinder.prepare(Moment { pid, tid, time: Nanos(record.time) });
                    }
                }
                Some(Record::Program(record)) => servers.examine(&record, &unwinder.control),
                Some(Record::KernelStack(record, words)) => kernel_stacks.insert(&record, words),
                Some(Record::UserStack(stack, pcs)) => {
                    glossary.stacks.insert(stack.id, unwinder.on_stack(&stack, &pcs));
                    handled = Some(Nanos(stack.time));
                }
                Some(Record::Copy(copy, stack, pcs, bytes)) => {
                    glossary
                        .stacks
                        .insert(stack.id, unwinder.on_copy(&copy, &stack, &pcs, bytes, entries));
                    handled = Some(Nanos(stack.time));
                }
                Some(Record::Cause(record, query)) => {
                    glossary
                        .causes
                        .insert(record.id, Cause::read(&record, query, unwinder, servers, entries));
                    handled = Some(Nanos(record.time));
                }
                Some(Record::Waker(record)) => glossary.add_waker(&record),
                Some(Record::Waits(record)) => {
                    ledger.add_waits(glossary.account(&record.key), &record.totals)
                }
                Some(Record::SingleWait(record)) => {
                    ledger.add_single(glossary.account(&record.key), &record);
                    handled = Some(Nanos(record.woken_at));
                }
                Some(Record::Count(record)) => {
                    ledger.add_count(glossary.account(&record.key), record.amount)
                }
                Some(Record::Listener(record)) => listeners.add_socket(&record),
                Some(Record::Accept(record)) => {
                    listeners.add_connection(
                        &record,
                        glossary.account(&record.key),
                        threads,
                        ledger,
                    );
                    handled = Some(Nanos(record.end));
                }
                Some(Record::FullQueue(record)) => listeners.add_full_queue(&record.address),
                None => {}
            }
            if let Some(handled) = handled.filter(|_| machine::now() - began > ROUND) {
                return handled;
            }
        }
        began
    }
}
