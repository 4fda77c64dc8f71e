//! Takes in the records of the ring buffer. One that needs a loader is parked, and the others go on.

use std::time::Duration;

use xprof_core::{Nanos, Pid, Tid};
use xprof_host::loaders::{Lane, Loaders};
use xprof_host::machine;
use xprof_runtimes::Instance;
use xprof_symbols::Moment;
use xprof_symbols::unwind::End;

use crate::Ids;
use crate::abi::{self, Record, program_record, thread};
use crate::causes::{self, Cause};
use crate::drainer::{Batch, Drained};
use crate::glossary::Glossary;
use crate::interval::Interval;
use crate::kernel_stacks::RawStack;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::parking::{Parked, Parking};
use crate::pieces::Pieces;
use crate::process_memory::ProcessMemory;
use crate::servers::Servers;
use crate::sys::{Bell, Table};
use crate::titles::Named;
use crate::unwinder::{self, Unwinder};
use crate::user_stacks::Walked;

/// One round of reading the ring ends after this long, even in a storm.
const ROUND: Nanos = Nanos(20_000_000);
const LOADER_TICK: Duration = Duration::from_millis(20);

type Entries = Table<u64, thread>;

pub struct Inbox {
    pub drained: Drained,
    pub loaders: Loaders,
    /// It rings for new records and for finished loads.
    pub news: Bell,
    pub parking: Parking,
    pub pieces: Pieces,
    pub interval: Interval,
    pub unwinder: Unwinder,
    pub servers: Servers,
    /// The processes that have come since these were last taken. None unless Go programs are to be probed.
    pub newcomers: Option<Vec<program_record>>,
    pub listeners: Listeners,
    pub glossary: Glossary,
    pub ledger: Ledger,
    /// All records from before this time have been taken in or parked.
    pub handled: Nanos,
    pub threads_seen: u64,
    /// When the probes were attached. They have seen the exec of any process that is younger.
    pub began: Nanos,
    /// A stack has come out truncated for a reason that may pass.
    pub has_passing_flaws: bool,
}

/// What a record's id stands for.
enum Meaning {
    Stack(Walked),
    Cause(Cause),
    Nothing,
}

impl Inbox {
    /// Handles records for a short while. True if none was left.
    pub fn read_round(&mut self, entries: &Entries) -> bool {
        let began = machine::now();
        self.unwinder.catch_up(began);
        loop {
            self.read_batch(entries);
            if self.handled >= began || machine::now() - began > ROUND {
                self.unwinder.code.follow_perf_maps();
                return self.handled >= began;
            }
        }
    }

    /// Handles one batch of records, and gives it back.
    pub fn read_batch(&mut self, entries: &Entries) -> Batch {
        self.resume_parked(entries);
        let batch = self.drained.next_batch();
        batch.records.iter().for_each(|record| self.take(record, entries));
        self.handled = self.handled.max(batch.complete_to);
        batch
    }

    /// Handles or parks every record that the kernel has sent so far.
    pub fn read_backlog(&mut self, entries: &Entries) {
        let began = machine::now();
        while self.handled < began {
            self.read_round(entries);
        }
    }

    /// Likewise, and waits for the loads that those records need: for at most `limit`, and not for stuck ones.
    pub fn settle(&mut self, entries: &Entries, limit: Nanos, hurry: &dyn Fn() -> bool) {
        self.read_backlog(entries);
        let began = machine::now();
        let is_awaited = |inbox: &Self| {
            let loads = inbox.parking.iter().filter(|it| it.1.time <= began).map(|it| it.0);
            let mut last = None;
            loads.filter(|&it| last.replace(it) != Some(it)).any(|it| !inbox.loaders.is_overdue(it))
        };
        while is_awaited(self) && machine::now() - began < limit && !hurry() {
            self.news.wait(LOADER_TICK);
            self.read_round(entries);
        }
    }

    /// No stack that is yet to be unwound is older than this.
    pub fn oldest_needed(&self) -> Nanos {
        self.parking.iter().map(|(_, parked)| parked.time).fold(self.handled, Nanos::min)
    }

    pub fn parked_ids(&self) -> Ids {
        self.parking.iter().map(|(_, parked)| parked.id).collect()
    }

    /// Gives the parked ids their meanings so far, in a glossary that cannot wait for more.
    pub fn make_do(&mut self, glossary: &mut Glossary, entries: &Entries) {
        let Self { parking, unwinder, servers, .. } = self;
        for (_, parked) in parking.iter() {
            parked.meaning_so_far(unwinder, servers, entries).define(parked.id, glossary);
        }
    }

    fn resume_parked(&mut self, entries: &Entries) {
        for load in self.loaders.take_finished() {
            if let Lane::Process(pid) = load.lane {
                self.unwinder.take_snapshot(pid);
            }
            for Parked { record: bytes, memory, .. } in self.parking.release(load) {
                if let Some(record) = Record::decode(&bytes) {
                    self.try_to_define(&record, &bytes, memory, entries);
                }
            }
        }
    }

    /// For the records that may need a loader.
    fn try_to_define(
        &mut self,
        record: &Record,
        bytes: &[u8],
        mut memory: ProcessMemory,
        entries: &Entries,
    ) {
        let Self { unwinder, servers, loaders, .. } = self;
        memory.take_answers();
        let meaning = Meaning::of(record, &memory, unwinder, servers, entries);
        let (id, time, awaited) = match (subject_of(record), record) {
            (Some((id, moment)), _) => {
                (id, moment.time, unwinder.take_awaited().or_else(|| memory.ask(moment, loaders)))
            }
            (None, Record::Program(program)) => {
                unwinder.on_program(program);
                let of_server = servers.on_program(program, &unwinder.control, loaders);
                (0, Nanos(program.time), unwinder.take_awaited().or(of_server))
            }
            (None, _) => return,
        };
        let Some(load) = awaited else { return self.define(id, meaning) };
        self.parking.park(load, Parked { record: bytes.into(), id, time, memory });
        while let Some(evicted) = self.parking.evict() {
            self.give_up(&evicted, entries);
        }
    }

    fn define(&mut self, id: u64, meaning: Meaning) {
        self.has_passing_flaws |=
            matches!(meaning, Meaning::Stack((_, End::Truncated(why))) if unwinder::may_pass(why));
        meaning.define(id, &mut self.glossary);
    }

    fn give_up(&mut self, parked: &Parked, entries: &Entries) {
        let meaning = parked.meaning_so_far(&mut self.unwinder, &mut self.servers, entries);
        self.define(parked.id, meaning);
        // Under its old id this stack would never be sent again, and so would keep the names that it has now.
        if let Some(Record::UserStack(stack, _)) = Record::decode(&parked.record) {
            self.unwinder.control.forget_rules(Some(Pid(stack.pid)));
        }
    }

    pub fn take(&mut self, bytes: &[u8], entries: &Entries) {
        let Self { interval, unwinder, listeners, glossary, ledger, .. } = self;
        let Some(record) = Record::decode(bytes).filter(|it| !interval.puts_aside(it, bytes))
        else {
            return;
        };
        match record {
            Record::Thread(record) => {
                let (pid, tid) = (Pid(record.pid), Tid(record.tid));
                self.threads_seen += 1;
                glossary.threads.insert(&record);
                glossary.threads.cgroups.learn(record.cgroup_id, tid, &self.loaders);
                if record.has_memory != 0 {
                    unwinder.prepare(Moment { pid, tid, time: Nanos(record.time) });
                    let (start, name) =
                        (Nanos(record.process_start_time), abi::text(&record.process));
                    if start < self.began {
                        glossary.threads.titles.learn(Named(pid, start, &name), &self.loaders);
                    }
                }
            }
            Record::Program(program) => {
                self.newcomers.iter_mut().for_each(|all| all.push(program));
                self.try_to_define(&record, bytes, ProcessMemory::default(), entries)
            }
            Record::Code(code, line_bytes) => {
                if let Some(Instance::Python(python)) = unwinder.runtimes.instance(code.instance) {
                    unwinder.runtimes.codes.add(&python.layout, &code, line_bytes);
                }
            }
            Record::UserStack(..) | Record::Copy(..) | Record::Cause(..) => {
                let joined = self.pieces.join(&record, bytes);
                let whole = (joined.len() > bytes.len()).then(|| Record::decode(&joined)).flatten();
                let record = whole.as_ref().unwrap_or(&record);
                self.try_to_define(record, &joined, ProcessMemory::default(), entries)
            }
            Record::Piece(stack) => self.pieces.add(&stack, bytes),
            Record::KernelStack(record, words) => {
                glossary.kernel_stacks.insert(record.id, RawStack::new(&record, words))
            }
            Record::Waker(record) => glossary.add_waker(&record),
            Record::Object(record, text) => glossary.add_object(&record, text),
            Record::Title(record, words) => {
                let (start, name) = (Nanos(record.process_start_time), abi::text(&record.process));
                glossary.threads.titles.insert(Named(Pid(record.pid), start, &name), words)
            }
            Record::Waits(it) => ledger.add_waits(glossary.account(&it.key), &it.totals),
            Record::SingleWait(it) => ledger.add_single(glossary.account(&it.key), &it),
            Record::Count(it) => ledger.add_count(glossary.account(&it.key), it.amount),
            Record::Listener(record) => listeners.add_socket(&record),
            Record::Accept(it) => {
                listeners.add_connection(&it, glossary.account(&it.key), &glossary.threads, ledger)
            }
            Record::FullQueue(record) => listeners.add_full_queue(&record.address),
        }
    }

    /// From here on the records that were put aside are the ones that count.
    pub fn take_early(&mut self, entries: &Entries) {
        for bytes in self.interval.take_early() {
            self.take(&bytes, entries);
        }
    }
}

/// The id that a record defines, and whose it is.
fn subject_of(record: &Record) -> Option<(u64, Moment)> {
    match record {
        Record::UserStack(stack, _) | Record::Copy(_, stack, ..) => {
            Some((stack.id, unwinder::moment_of(stack)))
        }
        Record::Cause(cause, _) => Some((cause.id, causes::moment_of(cause))),
        _ => None,
    }
}

impl Meaning {
    fn of(
        record: &Record,
        memory: &ProcessMemory,
        unwinder: &mut Unwinder,
        servers: &mut Servers,
        entries: &Entries,
    ) -> Self {
        match record {
            Record::UserStack(stack, frames) => {
                Self::Stack(unwinder.on_stack(stack, frames, memory))
            }
            Record::Copy(copy, stack, frames, parts) => {
                Self::Stack(unwinder.on_copy((copy, stack), frames, parts, memory, entries))
            }
            Record::Cause(record, query) => {
                Self::Cause(Cause::read(record, query, memory, unwinder, servers, entries))
            }
            _ => Self::Nothing,
        }
    }

    fn define(self, id: u64, glossary: &mut Glossary) {
        match self {
            Self::Stack(walked) => glossary.stacks.insert(id, walked),
            Self::Cause(cause) => glossary.causes.insert(id, cause),
            Self::Nothing => {}
        }
    }
}

impl Parked {
    fn meaning_so_far(
        &self,
        unwinder: &mut Unwinder,
        servers: &mut Servers,
        entries: &Entries,
    ) -> Meaning {
        let read = |record| Meaning::of(&record, &self.memory, unwinder, servers, entries);
        let meaning = Record::decode(&self.record).map_or(Meaning::Nothing, read);
        unwinder.take_awaited();
        meaning
    }
}
