//! A running trace: arming it, keeping up with it, and reading it out.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use xprof_core::{
    Capture, Failure, LossKind, Nanos, Pid, Profile, ProfileBuilder, Progress, Request, Run, Tid,
    Walks, Window,
};
use xprof_host::{machine, process};
use xprof_symbols::Moment;

use crate::abi::{self, Record};
use crate::assemble::{Captured, assemble};
use crate::control::Span;
use crate::kernel_stacks::KernelStacks;
use crate::ledger::Ledger;
use crate::maps::{Maps, Tables};
use crate::probes::{Probes, failure};
use crate::sideband::Sideband;
use crate::threads::Threads;
use crate::user_stacks::Unwinder;
use crate::{requirements, settings, sys};

/// One round of reading the ring ends after this long, even in a storm.
const ROUND: Nanos = Nanos(50_000_000);
/// How often the counters are read, and the target is checked for having ended.
const LOOK_EVERY: Nanos = Nanos(20_000_000);
/// How often state of processes that have gone is cleared away.
const TIDY_EVERY: Nanos = Nanos(1_000_000_000);
/// The totals of ended threads leave the maps after this many new entries.
const HARVEST_AFTER: u64 = abi::MAX_TOTALS as u64 / 4;

pub struct EbpfCapture {
    request: Request,
    probes: Probes,
    ring: RingBuf<MapData>,
    tables: Tables,
    unwinder: Unwinder,
    kernel_stacks: KernelStacks,
    threads: Threads,
    ledger: Ledger,
    profile: ProfileBuilder,
    window: Span,
    stopped: bool,
    progress: Progress,
    walks_before_window: Walks,
    last_look: Nanos,
    last_tidy: Nanos,
    totals_at_harvest: u64,
}

impl EbpfCapture {
    pub fn start(request: Request) -> Result<Self, Failure> {
        let mut profile = ProfileBuilder::default();
        for notice in requirements::shortcomings(&request.plan, &request.target)? {
            profile.notice(notice);
        }
        machine::allow_many_files();
        let config = settings::config(&request.plan, &request.target)?;
        let kernel_stacks = KernelStacks::new();
        let roots = request.target.tree.as_ref().map_or(0, |tree| tree.roots.len());
        let (probes, Maps { ring, control, teacher, tables }) = Probes::load(&config, roots)?;
        let sideband = Sideband::open().map_err(failure("follow mappings with perf events"))?;
        let mut capture = Self {
            request,
            probes,
            ring,
            tables,
            unwinder: Unwinder::new(control, sideband, teacher),
            kernel_stacks,
            threads: Threads::default(),
            ledger: Ledger::default(),
            profile,
            window: Span { start: Nanos::MAX, end: Nanos::MAX },
            stopped: false,
            progress: Progress::default(),
            walks_before_window: Walks::default(),
            last_look: Nanos::ZERO,
            last_tidy: Nanos::ZERO,
            totals_at_harvest: 0,
        };
        capture.arm()?;
        let counters = capture.tables.counters().map_err(failure("read the counters"))?;
        capture.walks_before_window = Walks { in_kernel: counters.walked, copied: counters.copied };
        capture.window = capture.unwinder.control.open_window(capture.request.duration);
        Ok(capture)
    }

    /// Each hook is attached before the sweep that covers what came before it.
    fn arm(&mut self) -> Result<(), Failure> {
        let (plan, target, probes) = (&self.request.plan, &self.request.target, &mut self.probes);
        probes.sweep("xprof_introduce")?.run(|| {})?;
        probes.hook("xprof_free", "sched_process_free")?;
        if let Err(failure) = probes.hook("xprof_mmap", "vm_unmapped_area") {
            let effect = "Just after a dlclose, frames may be named after the library that went";
            self.profile.notice(format!("{effect}: xprof {}.", failure.cause));
        }
        if let Some(period) = plan.period() {
            probes.sample(period)?;
        }
        if !plan.states().is_empty() {
            probes.hook("xprof_wakeup", "sched_wakeup")?;
            probes.hook("xprof_switch", "sched_switch")?;
            if target.cgroup.is_some() {
                probes.hook("xprof_cgroup", "cgroup_attach_task")?;
            }
            if target.exec.is_some() {
                probes.hook("xprof_rename", "task_rename")?;
            }
        }
        probes.hook("xprof_fork", "sched_wakeup_new")?;
        probes.hook("xprof_exec", "sched_process_exec")?;
        if let Some(tree) = &target.tree {
            for pid in &tree.roots {
                self.tables.roots.insert(&pid.0, 1).map_err(failure("list the target's pids"))?;
            }
            probes.sweep("xprof_enlist")?.run(|| {})?;
        }
        self.adopt_threads()
    }

    fn adopt_threads(&mut self) -> Result<(), Failure> {
        self.probes.sweep("xprof_adopt")?.run(|| self.read_backlog())
    }

    /// Handles every record that is in the ring now.
    fn read_backlog(&mut self) {
        let began = machine::now();
        while self.read_ring() < began {}
    }

    /// Handles records for one round. Returns a time up to which all have been handled.
    fn read_ring(&mut self) -> Nanos {
        let began = machine::now();
        let mut handled = None;
        self.unwinder.catch_up(began);
        while let Some(item) = self.ring.next() {
            let stacks = &mut self.unwinder.stacks;
            match Record::decode(&item) {
                Some(Record::Thread(record)) => {
                    self.threads.insert(&record);
                    if record.has_memory != 0 {
                        let (pid, tid) = (Pid(record.pid), Tid(record.tid));
                        self.unwinder.prepare(Moment { pid, tid, time: Nanos(record.time) });
                    }
                }
                Some(Record::KernelStack(record, pcs)) => self.kernel_stacks.insert(&record, pcs),
                Some(Record::UserStack(stack, pcs)) => {
                    self.unwinder.on_stack(&stack, &pcs);
                    handled = Some(Nanos(stack.time));
                }
                Some(Record::Copy(copy, stack, pcs, bytes)) => {
                    self.unwinder.on_copy(&copy, &stack, &pcs, bytes, &self.tables.threads);
                    handled = Some(Nanos(stack.time));
                }
                Some(Record::Waits(record)) => {
                    self.ledger.add_waits(&record.key, &record.totals, stacks)
                }
                Some(Record::Count(record)) => {
                    self.ledger.add_count(&record.key, record.amount, stacks)
                }
                None => {}
            }
            if let Some(handled) = handled.filter(|_| machine::now() - began > ROUND) {
                return handled;
            }
        }
        began
    }

    /// A process that forks and exits can slip past one scan, but hardly past two.
    fn tree_has_ended(&self) -> bool {
        let none_running = || {
            let mut running = false;
            let scan = self.tables.members.scan(|_, member| {
                running = member.pid != std::process::id() && process::is_running(Pid(member.pid));
                !running
            });
            scan.is_ok() && !running
        };
        self.request.target.tree.as_ref().is_some_and(|tree| !tree.held)
            && none_running()
            && none_running()
    }

    /// Moves the totals of ended threads out of the maps. Nothing adds to those any more.
    fn harvest(&mut self) -> io::Result<()> {
        fn keys<V: bytemuck::Pod>(table: &sys::Table<abi::key, V>) -> io::Result<Vec<abi::key>> {
            let mut keys = Vec::new();
            table.for_each(|key, _| keys.push(*key)).map(|()| keys)
        }
        let (waits, counts) = (keys(&self.tables.waits)?, keys(&self.tables.counts)?);
        let mut alive = HashSet::new();
        self.tables.threads.for_each(|_, thread| _ = alive.insert(thread.key.thread))?;
        for key in waits.iter().filter(|key| !alive.contains(&key.thread)) {
            if let Some(totals) = self.tables.waits.remove(key) {
                self.ledger.add_waits(key, &totals, &mut self.unwinder.stacks);
            }
        }
        for key in counts.iter().filter(|key| !alive.contains(&key.thread)) {
            if let Some(count) = self.tables.counts.remove(key) {
                self.ledger.add_count(key, count, &mut self.unwinder.stacks);
            }
        }
        Ok(())
    }

    fn look_around(&mut self, now: Nanos, handled: Nanos) -> io::Result<()> {
        if self.unwinder.control.take_sweep_request()
            && let Err(failure) = self.adopt_threads()
        {
            self.profile
                .notice(format!("Some blocked threads are missing: xprof {}.", failure.cause));
        }
        self.progress.done |= self.tree_has_ended();
        let counters = self.tables.counters()?;
        let walks = self.walks(&counters);
        self.progress.stacks = walks.in_kernel + walks.copied;
        self.progress.lost = counters.untracked + counters.lost_events.iter().sum::<u64>();
        if now - self.last_tidy >= TIDY_EVERY {
            self.last_tidy = now;
            // Records of different CPUs are only roughly in order.
            self.unwinder.code.mappings.prune(handled - TIDY_EVERY, now, process::is_running);
            if counters.totals_added - self.totals_at_harvest >= HARVEST_AFTER {
                self.totals_at_harvest = counters.totals_added;
                self.harvest()?;
            }
        }
        Ok(())
    }

    fn walks(&self, counters: &abi::counters) -> Walks {
        let before = self.walks_before_window;
        Walks {
            in_kernel: counters.walked - before.in_kernel,
            copied: counters.copied - before.copied,
        }
    }

    /// Reads the frozen maps into the ledger.
    fn read_out(&mut self) -> io::Result<Walks> {
        let Self { tables, ledger, window, request, profile, .. } = self;
        let stacks = &mut self.unwinder.stacks;
        tables.waits.for_each(|key, totals| ledger.add_waits(key, totals, stacks))?;
        tables.counts.for_each(|key, &count| ledger.add_count(key, count, stacks))?;
        tables
            .threads
            .for_each(|_, thread| ledger.close(thread, *window, &request.plan, stacks))?;
        let counters = tables.counters()?;
        ledger.add_counters(&counters);
        let skipped = self.probes.skipped_runs(&["xprof_switch", "xprof_wakeup", "xprof_fork"]);
        profile.lose(LossKind::MissedProbe, skipped, Nanos::ZERO);
        profile.lose(LossKind::Untracked, counters.untracked, Nanos::ZERO);
        profile.lose(LossKind::MappingsLost, self.unwinder.sideband.lost, Nanos::ZERO);
        Ok(self.walks(&counters))
    }

    fn note_error(&mut self, error: &io::Error) {
        self.profile.notice(format!("Time may be missing: a BPF map could not be read: {error}."));
    }
}

impl Capture for EbpfCapture {
    fn poll(&mut self, timeout: Duration) -> Progress {
        let fds = self.unwinder.sideband.fds().chain([self.ring.as_fd()]);
        sys::wait_for_input(fds, timeout.min((self.window.end - machine::now()).into()));
        let handled = self.read_ring();
        let now = machine::now();
        self.progress.done |= now >= self.window.end;
        if now - self.last_look >= LOOK_EVERY && !self.progress.done {
            self.last_look = now;
            self.look_around(now, handled).unwrap_or_else(|error| self.note_error(&error));
        }
        self.progress.elapsed = self.window.overlap(Nanos::ZERO, now);
        self.progress.threads = self.threads.count() as u64;
        self.progress
    }

    fn stop(&mut self) {
        if !std::mem::replace(&mut self.stopped, true) {
            self.window = self.unwinder.control.close_window(self.window);
            self.read_backlog();
        }
    }

    fn finish(mut self: Box<Self>, hurry: &dyn Fn() -> bool) -> Profile {
        self.stop();
        let walks = self.read_out().inspect_err(|error| self.note_error(error)).unwrap_or_default();
        let Self {
            request,
            probes,
            unwinder,
            kernel_stacks,
            threads,
            ledger,
            mut profile,
            window,
            ..
        } = *self;
        drop(probes);
        let captured = Captured {
            ledger,
            threads,
            kernel_stacks,
            user_stacks: unwinder.stacks,
            code: unwinder.code,
        };
        assemble(captured, &request.plan, &mut profile, hurry);
        profile.finish(Run {
            plan: request.plan,
            target: request.target.to_string(),
            backend: crate::NAME.into(),
            host: request.host,
            window: Window {
                start_unix_us: machine::unix_time(window.start).0 / 1000,
                length_ns: window.end - window.start,
            },
            walks,
        })
    }
}
