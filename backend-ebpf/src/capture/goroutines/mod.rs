//! Probes the Go programs among the target's, for `lockwait`: see `bpf/runtimes/goroutines.h`.

mod parked;
mod program;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use program::{FileId, Probed, file_id};
use xprof_core::{Binary, Failure, Nanos, Pid, Plan, Request};
use xprof_host::loaders::{Lane, Load};
use xprof_host::{machine, process};
use xprof_runtimes::go;
use xprof_symbols::functions::Function;

use super::{EbpfCapture, PAUSE};
use crate::abi::{self, program_record};
use crate::hooks::place_in_go;
use crate::servers::open_program;

/// Each takes a few uprobes, and the kernel up to a tenth of a second to remove one.
const MOST_PROGRAMS: usize = 32;
const MOST_EXAMINED: usize = 4096;

enum Examined {
    /// With the thread that it is read from. It gives None if that has gone.
    Pending(u64, Load<Option<Option<(Probed, Binary)>>>),
    Other,
    Go(FileId),
}

#[derive(Default)]
pub struct Goroutines {
    /// The runtime's functions that are probed.
    wanted: Vec<&'static str>,
    /// The cookies of the timed functions, by file and address.
    timed: HashMap<FileId, HashMap<u64, u64>>,
    /// By the address of the inode, and its stamp.
    examined: HashMap<(u64, u64), Examined>,
    /// Each with the time since which it has had its probes.
    probed: HashMap<FileId, (Arc<Probed>, Nanos)>,
    /// The processes whose executables are being examined.
    waiting: Vec<program_record>,
    /// The processes that have been seen to, by their keys into `runtimes`.
    seen: HashMap<u64, Pid>,
    scans: Vec<parked::Scan>,
}

impl Goroutines {
    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty() || !self.scans.is_empty()
    }

    pub fn new(Request { plan, detail, target, .. }: &Request, functions: &[Function]) -> Self {
        let mut timed = HashMap::<_, HashMap<_, _>>::new();
        for (cookie, function) in (0..).zip(functions) {
            if let Some((file, address)) =
                file_id(&target.programs[function.program].file).zip(function.go_address)
            {
                timed.entry(file).or_default().insert(address, cookie);
            }
        }
        let (has_locks, has_idle) =
            (plan.locks().has_user(), matches!(plan, Plan::LockWait { idle: true, .. }));
        let wanted = [
            (go::ACQUIRE, has_locks),
            (go::RELEASE, has_locks && detail.blame),
            (go::PARK, has_locks && has_idle),
        ];
        let wanted = wanted.into_iter().chain(go::UNWINDERS.map(|it| (it, !timed.is_empty())));
        Self { wanted: wanted.filter(|it| it.1).map(|it| it.0).collect(), timed, ..Self::default() }
    }

    pub fn is_wanted(&self) -> bool {
        !self.wanted.is_empty()
    }
}

impl EbpfCapture {
    fn place_probes(&mut self, program: &Probed, file: &File) -> Result<(), Failure> {
        program.places.iter().try_for_each(|(name, places)| match program::cookie(name) {
            Some(cookie) => {
                place_in_go(&mut self.probes, file, (places.entry, &places.returns), cookie, name)
            }
            None if *name == go::RELEASE => {
                self.probes.place("xprof_go_release", file, places.entry, 0, name)
            }
            None => self.probes.place("xprof_go_panic", file, places.entry, 0, name),
        })
    }

    /// False if it has no probes.
    fn probe(&mut self, program: Probed, Binary { name, file }: &Binary) -> bool {
        if self.goroutines.probed.contains_key(&program.id) {
            return true;
        }
        if self.goroutines.probed.len() == MOST_PROGRAMS {
            self.notice(format!(
                "Only the first {MOST_PROGRAMS} Go programs have their goroutines' waits timed."
            ));
            return false;
        }
        if let Err(Failure { cause, fix }) = self.place_probes(&program, file) {
            self.notice(format!(
                "The waits of goroutines are missing: xprof {cause}. To have them, {fix}."
            ));
            return false;
        }
        let is_missing = |name: &&str| {
            !go::UNWINDERS.contains(name) && program.places.iter().all(|it| it.0 != *name)
        };
        if self.goroutines.wanted.iter().any(is_missing) {
            self.notice(format!("Some waits of goroutines are missing: xprof does not know the Go runtime in {name}."));
        }
        self.inbox.unwinder.sideband.ends.get_or_insert_default();
        self.goroutines.probed.insert(program.id, (Arc::new(program), machine::now()));
        true
    }

    /// A command's own program is probed before it starts.
    pub(super) fn probe_command(&mut self) {
        for binary in std::mem::take(&mut self.request.target.launched) {
            let program = self
                .goroutines
                .is_wanted()
                .then(|| Probed::read(&binary.file, &self.goroutines.wanted));
            program.flatten().into_iter().for_each(|program| _ = self.probe(program, &binary));
        }
    }

    /// None while its executable is being examined.
    fn examine(&mut self, record: program_record) -> Option<Option<FileId>> {
        let (identity, wanted) = ((record.inode, record.stamp), self.goroutines.wanted.clone());
        let read =
            move || open_program(&record).map(|it| Some((Probed::read(&it.file, &wanted)?, it)));
        let start =
            || Examined::Pending(record.tid, self.inbox.loaders.start(Lane::Files(None), read));
        let (tid, found) = match self.goroutines.examined.entry(identity).or_insert_with(start) {
            Examined::Other => return Some(None),
            Examined::Go(file) => return Some(Some(*file)),
            Examined::Pending(tid, load) => (*tid, load.take()?),
        };
        let Some(found) = found else {
            self.goroutines.examined.remove(&identity);
            return (tid == record.tid).then_some(None);
        };
        let file = found.and_then(|(program, binary)| {
            let (id, is_new) = (program.id, !self.goroutines.probed.contains_key(&program.id));
            self.probe(program, &binary).then_some(())?;
            if is_new && machine::now() > self.window.start {
                let (name, late) = (binary.name, machine::now() - Nanos(record.time).max(self.window.start));
                self.notice(format!("{name} came during the trace. The waits that its goroutines ended in its first {late} are missing."));
            }
            Some(id)
        });
        self.goroutines.examined.insert(identity, file.map_or(Examined::Other, Examined::Go));
        Some(file)
    }

    /// Takes the next step for each process that has come. False once nothing is left to do.
    pub(super) fn follow_goroutines(&mut self) -> bool {
        let newcomers = self.inbox.newcomers.as_mut().map(std::mem::take).unwrap_or_default();
        for record in std::mem::take(&mut self.goroutines.waiting).into_iter().chain(newcomers) {
            let Some(file) = self.examine(record) else {
                self.goroutines.waiting.push(record);
                continue;
            };
            let Some((program, since)) =
                file.and_then(|it| self.goroutines.probed.get(&it)).cloned()
            else {
                continue;
            };
            let is_older = Nanos(record.process_start_time) < since.max(self.inbox.began);
            if is_older && self.goroutines.seen.insert(record.program, Pid(record.pid)).is_none() {
                self.start_scan(record, program);
            }
        }
        self.follow_scans();
        let Goroutines { examined, seen, waiting, scans, .. } = &mut self.goroutines;
        if examined.len() + seen.len() > MOST_EXAMINED {
            examined.retain(|_, it| !matches!(it, Examined::Other));
            seen.retain(|_, pid| process::is_running(*pid));
        }
        !waiting.is_empty() || !scans.is_empty()
    }

    /// Before the window opens.
    pub(super) fn settle_goroutines(&mut self, hurry: &dyn Fn() -> bool) {
        while self.follow_goroutines() && !hurry() {
            self.inbox.news.wait(PAUSE);
            self.inbox.read_round(&self.tables.threads);
        }
    }

    /// No probe sees a goroutine go with its process. This ends their waits there, and removes the entries of
    /// those that had ended by `booked`.
    pub(super) fn end_goroutines(&mut self, booked: Nanos) -> std::io::Result<()> {
        let (unwinder, entries) = (&mut self.inbox.unwinder, &self.tables.threads);
        unwinder.catch_up(machine::now());
        let ends = unwinder.sideband.ends.as_mut().map(std::mem::take).unwrap_or_default();
        if unwinder.control.count_goroutines(0) == 0 || ends.is_empty() && booked == Nanos::ZERO {
            return Ok(());
        }
        let mut by_process = HashMap::<u32, Vec<Nanos>>::new();
        ends.into_iter().for_each(|(pid, time)| by_process.entry(pid.0).or_default().push(time));
        let (mut ended, mut over) = (Vec::new(), Vec::new());
        entries.for_each(|&key, entry| {
            let (span, mut times) = (entry.span, by_process.get(&entry.pid).into_iter().flatten());
            match (parked::is_goroutine(key), span.phase.into()) {
                (true, abi::SPAN_OPEN) => {
                    ended.extend(times.find(|it| it.0 > span.since).map(|&end| (key, *entry, end)))
                }
                (true, abi::SPAN_ENDED) if Nanos(span.ended_at) <= booked => over.push(key),
                _ => {}
            }
        })?;
        unwinder
            .control
            .count_goroutines(-(over.iter().filter_map(|key| entries.remove(key)).count() as i64));
        ended.into_iter().try_for_each(|(key, mut entry, end)| {
            (entry.span.phase, entry.span.ended_at) = (abi::SPAN_ENDED as u8, end.0);
            entries.insert(&key, entry)
        })
    }
}
