//! A running trace: arming it, keeping up with it, and reading it out.

mod budget;
mod queues;
mod report;
mod seams;

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use bytemuck::Zeroable;
use xprof_core::{
    Accept, Capture, Failure, Nanos, Pid, Plan, Profile, ProfileBuilder, Progress, Request,
};
use xprof_host::{machine, process};
use xprof_symbols::Code;
use xprof_symbols::functions::Function;

use crate::control::Span;
use crate::inbox::Inbox;
use crate::kernel_stacks::KernelStacks;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::maps::{Maps, Tables};
use crate::probes::{Probes, failure};
use crate::queue_hooks::Hooks;
use crate::servers::Servers;
use crate::sideband::Sideband;
use crate::user_stacks::Unwinder;
use crate::{abi, hooks, landmarks, requirements, settings, sys};

/// How often the counters are read, and the target is checked for having ended.
const LOOK_EVERY: Nanos = Nanos(20_000_000);
/// How often state of processes that have gone is cleared away.
const TIDY_EVERY: Nanos = Nanos(1_000_000_000);
/// The totals of ended threads leave the maps after this many new entries.
const HARVEST_AFTER: u64 = abi::MAX_TOTALS as u64 / 4;
/// The probes must know the window's start before it comes, or they drop what ends in between.
const OPENING_LEAD: Nanos = Nanos(2_000_000);

pub struct EbpfCapture {
    request: Request,
    probes: Probes,
    functions: Vec<Function>,
    /// None unless accept queues are watched.
    pub queue_hooks: Option<Hooks>,
    tables: Tables,
    inbox: Inbox,
    profile: ProfileBuilder,
    /// What the profile of each interval starts with.
    standing: ProfileBuilder,
    intervals: Vec<Profile>,
    window: Span,
    progress: Progress,
    /// These two are as of the last report, or the window's start.
    counted: abi::counters,
    skipped_runs: u64,
    revisits: budget::Revisits,
    /// A process of the target's tree that was running at the last look.
    survivor: Option<Pid>,
    last_look: Nanos,
    last_tidy: Nanos,
    totals_at_harvest: u64,
}

impl EbpfCapture {
    pub fn start(request: Request) -> Result<Self, Failure> {
        let mut profile = ProfileBuilder::default();
        for notice in requirements::shortcomings(&request)? {
            profile.notice(notice);
        }
        machine::allow_many_files();
        let config = settings::config(&request)?;
        let kernel_stacks = KernelStacks::new();
        let functions = hooks::find_functions(&request, &mut profile)?;
        let roots = request.target.tree.as_ref().map_or(0, |tree| tree.roots.len());
        let (probes, Maps { control, teacher, servers, tables }) = Probes::load(&config, roots)?;
        let sideband = Sideband::open().map_err(failure("follow mappings with perf events"))?;
        let code = Code::new(request.debug_folders.clone(), request.every.is_some());
        let inbox = Inbox {
            interval: Default::default(),
            unwinder: Unwinder::new(control, sideband, teacher, code),
            kernel_stacks,
            servers: Servers::new(servers, &request.plan, request.detail),
            listeners: Listeners::new(&request),
            glossary: Default::default(),
            threads: Default::default(),
            ledger: Ledger::new(request.detail),
        };
        let mut capture = Self {
            request,
            probes,
            functions,
            queue_hooks: None,
            tables,
            inbox,
            profile,
            window: Span { start: Nanos::MAX, end: Nanos::MAX },
            progress: Progress::default(),
            standing: ProfileBuilder::default(),
            intervals: Vec::new(),
            counted: Zeroable::zeroed(),
            skipped_runs: 0,
            revisits: Default::default(),
            survivor: None,
            last_look: Nanos::ZERO,
            last_tidy: Nanos::ZERO,
            totals_at_harvest: 0,
        };
        capture.arm(config.watch)?;
        capture.probes.settle();
        capture.standing = capture.profile.clone();
        let counters = capture.tables.counters().map_err(failure("read the counters"))?;
        // What could not be tracked while arming is missing from the window too.
        capture.counted = abi::counters { untracked: 0, ..counters };
        let control = &capture.inbox.unwinder.control;
        capture.window =
            control.open_window(machine::now() + OPENING_LEAD, capture.request.duration);
        capture.inbox.listeners.window_start = capture.window.start;
        capture.plan_seam();
        std::thread::sleep(Duration::from_nanos((capture.window.start - machine::now()).0));
        Ok(capture)
    }

    /// The hooks are attached before the sweeps that cover what came before them.
    fn arm(&mut self, watch: u32) -> Result<(), Failure> {
        self.probes.sweep("xprof_introduce", "task")?.run(|| {})?;
        hooks::attach(&mut self.probes, &self.request, watch, &self.functions, &mut self.profile)?;
        if watch & (abi::WATCH_KERNEL_LOCKS | abi::WATCH_WAKERS) != 0 {
            let landmarks = landmarks::find(self.inbox.kernel_stacks.symbols());
            if !self.inbox.unwinder.control.set_landmarks(&landmarks) || landmarks.is_empty() {
                self.profile.notice("An interrupt may be taken for the task that it stopped: the kernel's symbols do not tell them apart.");
            }
        }
        if self.request.detail.budget.is_some() {
            self.arm_budget()?;
        }
        if let Some(tree) = &self.request.target.tree {
            for pid in &tree.roots {
                self.tables.roots.insert(&pid.0, 1).map_err(failure("list the target's pids"))?;
            }
            self.sweep("xprof_enlist")?;
        }
        if matches!(self.request.plan, Plan::AcceptLatency { .. }) {
            self.watch_queues()?;
        } else {
            self.sweep("xprof_survey")?;
        }
        self.inbox.unwinder.control.thaw();
        self.sweep("xprof_adopt")
    }

    fn sweep(&mut self, name: &str) -> Result<(), Failure> {
        self.sweep_over(name, "task")
    }

    fn sweep_over(&mut self, name: &str, over: &str) -> Result<(), Failure> {
        self.probes.sweep(name, over)?.run(|| self.inbox.read_backlog(&mut self.tables))
    }

    /// A scan is slow, so it waits until the process that the last one found has gone. A process that
    /// forks and exits can slip past a scan, so it counts only if none has joined meanwhile.
    fn tree_has_ended(&mut self) -> bool {
        if self.request.target.tree.as_ref().is_none_or(|tree| tree.held)
            || self.survivor.is_some_and(process::is_running)
        {
            return false;
        }
        self.survivor = None;
        let control = &self.inbox.unwinder.control;
        let joined = control.joined();
        let scan = self.tables.members.scan(|_, member| {
            let is_other = member.pid != std::process::id();
            self.survivor =
                Some(Pid(member.pid)).filter(|&pid| is_other && process::is_running(pid));
            self.survivor.is_none()
        });
        scan.is_ok() && self.survivor.is_none() && control.joined() == joined
    }

    /// Moves the totals of ended threads out of the maps. Nothing adds to those any more.
    fn harvest(&mut self) -> io::Result<()> {
        // A thread with a later id may have begun since the scan.
        let (mut alive, newest) = (HashSet::new(), self.inbox.unwinder.control.last_id());
        sys::wait_for_running_probes();
        self.tables.threads.for_each(|_, thread| {
            alive.extend(thread.keys().map(|key| abi::thread_id(key.thread)))
        })?;
        let is_odd = self.inbox.interval.is_odd;
        self.move_totals(|key| {
            let id = abi::thread_id(key.thread);
            abi::is_odd(key.thread) == is_odd && id <= newest && !alive.contains(&id)
        })
    }

    fn look_around(&mut self, now: Nanos, handled: Nanos) -> io::Result<()> {
        if self.inbox.unwinder.control.take_sweep_request()
            && let Err(failure) = self.sweep("xprof_adopt")
        {
            self.profile
                .notice(format!("Some blocked threads are missing: xprof {}.", failure.cause));
        }
        if let Some(timeline) = &self.inbox.ledger.timeline {
            self.inbox.unwinder.control.set_timeline_min(timeline.threshold());
        }
        self.revisit_if_due(now);
        self.progress.done |= self.tree_has_ended();
        let counters = self.tables.counters()?;
        let news = self.news(&counters);
        self.progress.stacks = news.walked + news.copied;
        self.progress.lost = counters.untracked + counters.lost_events.iter().sum::<u64>();
        if now - self.last_tidy >= TIDY_EVERY {
            self.last_tidy = now;
            // Records of different CPUs are only roughly in order.
            self.inbox.unwinder.code.mappings.prune(handled - TIDY_EVERY, now, process::is_running);
            if counters.totals_added - self.totals_at_harvest >= HARVEST_AFTER {
                self.totals_at_harvest = counters.totals_added;
                self.harvest()?;
            }
        }
        Ok(())
    }

    fn note_error(&mut self, error: &io::Error) {
        self.profile.notice(format!("Time may be missing: a BPF map could not be read: {error}."));
    }
}

impl Capture for EbpfCapture {
    fn poll(&mut self, timeout: Duration) -> Progress {
        let fds = self.inbox.unwinder.sideband.fds().chain([self.tables.ring.as_fd()]);
        sys::wait_for_input(
            fds,
            timeout.min((self.window.end.min(self.inbox.interval.end) - machine::now()).into()),
        );
        self.cut_if_due();
        let handled = self.inbox.read_round(&mut self.tables);
        let now = machine::now();
        self.progress.done |= now >= self.window.end;
        if now - self.last_look >= LOOK_EVERY && !self.progress.done {
            self.last_look = now;
            self.look_around(now, handled).unwrap_or_else(|error| self.note_error(&error));
        }
        self.progress.elapsed = self.window.overlap(Nanos::ZERO, now);
        self.progress.threads = self.inbox.threads.count() as u64;
        self.progress
    }

    fn events(&mut self) -> Vec<Accept> {
        self.inbox.listeners.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn intervals(&mut self) -> Vec<Profile> {
        std::mem::take(&mut self.intervals)
    }

    fn stop(&mut self, _: &dyn Fn() -> bool) -> Result<(), Failure> {
        self.window = self.inbox.unwinder.control.close_window(self.window, machine::now);
        sys::wait_for_running_probes();
        self.revisit_all();
        self.cut_if_due();
        if self.queue_hooks.is_some()
            && let Err(failure) = self.empty_queues()
        {
            self.profile
                .notice(format!("Queued connections are missing: xprof {}.", failure.cause));
        }
        self.inbox.read_backlog(&mut self.tables);
        Ok(())
    }

    fn finish(mut self: Box<Self>, hurry: &dyn Fn() -> bool) -> Profile {
        self.inbox.take_early(&self.tables.threads);
        let mut entries = Vec::new();
        let read = self.tables.threads.for_each(|_, entry| entries.push(*entry));
        read.and_then(|()| self.move_totals(|_| true)).unwrap_or_else(|it| self.note_error(&it));
        let closed = self.close(self.window.end, &entries);
        let Self { request, probes, tables, functions, mut inbox, .. } = *self;
        // Detaching can take seconds, which the report need not wait for.
        drop(std::thread::Builder::new().spawn(move || drop(probes)));
        drop(tables);
        closed.name(&request, &functions, &mut inbox, hurry)
    }
}
