//! A running trace: arming it, keeping up with it, and reading it out.

mod budget;
mod goroutines;
mod inspections;
mod machine_changes;
mod notes;
mod portraits;
mod queues;
pub mod replay;
mod report;
pub mod retakes;
mod seams;
mod snapshots;
mod survivor;

use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use bytemuck::Zeroable;
use xprof_core::{Accept, Capture, Failure, Nanos, Plan, Profile, Progress, Request, Run, Target};
use xprof_host::loaders::Loaders;
use xprof_host::{cgroup, machine, memory, process, root};
use xprof_symbols::functions::Function;
use xprof_symbols::names::BatchNamer;

use crate::assemble::Assembler;
use crate::control::Span;
use crate::drainer::Drainer;
use crate::entry_costs::{self, EntryCosts};
use crate::inbox::Inbox;
use crate::inspector::{Eyes, Inspector};
use crate::kernel_stacks::KernelNames;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::maps::{Maps, Tables};
use crate::namer::Namer;
use crate::parking::Parking;
use crate::probes::{Probes, failure};
use crate::queue_hooks::Hooks;
use crate::runtimes::Runtimes;
use crate::servers::Servers;
use crate::sys::Bell;
use crate::unwinder::Unwinder;
use crate::{Ids, abi, hooks, landmarks, requirements, settings, sideband, sys};

/// How often the counters are read, if there is anything to wake up for.
const LOOK_EVERY: Nanos = Nanos(20_000_000);
/// How often the machine is checked for changes.
const CHECK_EVERY: Nanos = Nanos(200_000_000);
/// How often state of processes that have gone is cleared away.
const TIDY_EVERY: Nanos = Nanos(1_000_000_000);
const MOST_QUEUED_BYTES: usize = 64 << 20;
/// A compiler's libraries take a second to load, and its stacks are large.
const MOST_PARKED_BYTES: usize = 256 << 20;
/// At the start and the end, loads are waited for this long, unless they are stuck.
const SETTLE_FOR: Nanos = Nanos(30_000_000_000);
/// At the end, the inspector is waited for this long.
const INSPECT_FOR: Nanos = Nanos(2_000_000_000);
const PAUSE: Duration = Duration::from_millis(2);
/// The probes must know the window's start before it comes, or they drop what ends in between.
const OPENING_LEAD: Nanos = Nanos(2_000_000);
const NEEDS_LANDMARKS: u32 = abi::WATCH_KERNEL_LOCKS | abi::WATCH_WAKERS;

pub struct EbpfCapture {
    request: Request,
    /// With the settings, and nothing measured.
    blank: Run,
    probes: Probes,
    functions: Vec<Function>,
    /// None unless accept queues are watched.
    pub queue_hooks: Option<Hooks>,
    tables: Tables,
    inbox: Inbox,
    _drainer: Drainer,
    namer: Namer,
    kernel: KernelNames,
    /// For the present interval, and those that each interval starts with.
    notices: Vec<String>,
    standing_notices: Vec<String>,
    /// Profiles that `stop` has waited for.
    intervals: Vec<Profile>,
    unseen_accepts: u64,
    window: Span,
    progress: Progress,
    /// These two are as of the last report, or the window's start.
    counted: abi::counters,
    skipped_runs: u64,
    /// The count of single waits that were lost, and a time before it was last read.
    unsent: (u64, Nanos),
    revisits: budget::Revisits,
    retakes: retakes::Retakes,
    inspections: inspections::Inspections,
    goroutines: goroutines::Goroutines,
    /// Those that are sampled, and whose mappings are followed.
    cpus: Vec<u32>,
    next_freezer_sweep: Nanos,
    marks: snapshots::Marks,
    /// A pidfd of a process of the target's tree, until that exits.
    survivor: Option<OwnedFd>,
    has_freezers: bool,
    entry_costs: EntryCosts,
    last_look: Nanos,
    last_check: Nanos,
    last_tidy: Nanos,
}

fn start_namer(
    request: &Request,
    functions: &[Function],
    kernel: KernelNames,
) -> io::Result<Namer> {
    let (plan, blames, folders) =
        (request.plan.clone(), request.detail.blame, request.debug_folders.clone());
    let functions = functions.iter().map(|function| function.name.clone()).collect();
    let root = request.target.tree.as_ref().and_then(|tree| tree.roots.first().copied());
    Namer::start(report::blank_run(request), root, move || {
        let (user, vocabulary) = (BatchNamer::new(folders), Default::default());
        Assembler { plan, blames, functions, kernel, user, vocabulary }
    })
}

/// Tells when xprof has done next to nothing for a second. The window does not wait longer for a stuck load.
fn stalled() -> impl Fn() -> bool {
    const PATIENCE: Nanos = Nanos(1_000_000_000);
    const SOME_WORK: Nanos = Nanos(50_000_000);
    let last_work = Cell::new((machine::now(), machine::own_cpu_time()));
    move || {
        let (now, used) = (machine::now(), machine::own_cpu_time());
        if used - last_work.get().1 >= SOME_WORK {
            last_work.set((now, used));
        }
        now - last_work.get().0 > PATIENCE
    }
}

impl EbpfCapture {
    fn load(
        request: Request,
        config: &abi::config,
        kernel: KernelNames,
        mut notices: Vec<String>,
    ) -> Result<Self, Failure> {
        let functions = hooks::find_functions(&request, &mut notices)?;
        let roots = request.target.tree.as_ref().map_or(0, |tree| tree.roots.len());
        let (probes, Maps { control, ring, teacher, servers, runtimes, wanted, tables }) =
            Probes::load(config, roots, hooks::to_preload(&request, config.watch))?;
        let cpus = machine::online_cpus().map_err(failure("list the CPUs"))?;
        let buffers = sideband::Buffer::open_on(&cpus)
            .map_err(failure("follow mappings with perf events"))?;
        let no_thread = || failure::<io::Error>("start a thread");
        let news = Bell::new().map_err(no_thread())?;
        let [queued, parked] =
            [MOST_QUEUED_BYTES, MOST_PARKED_BYTES].map(|it| it.min(memory::budget().records() / 2));
        let drainer =
            Drainer::start((ring, config.ring_bytes as usize), buffers, queued, news.clone());
        let (drainer, bell) = (drainer.map_err(no_thread())?, news.clone());
        let loaders = Loaders::notifying(move || bell.ring());
        let inspector = Inspector::start(Eyes::new(&probes, wanted)?).map_err(no_thread())?;
        let goroutines = goroutines::Goroutines::new(&request, &functions);
        let inbox = Inbox {
            unwinder: Unwinder::new(
                control,
                drainer.drained.clone(),
                teacher,
                Runtimes::new(runtimes),
                loaders.clone(),
            ),
            drained: drainer.drained.clone(),
            loaders,
            news,
            parking: Parking::new(parked),
            pieces: Default::default(),
            interval: Default::default(),
            servers: Servers::new(servers, &request.plan, request.detail),
            newcomers: goroutines.is_wanted().then(Vec::new),
            listeners: Listeners::new(&request),
            glossary: Default::default(),
            ledger: Ledger::new(&request),
            handled: Nanos::ZERO,
            threads_seen: 0,
            began: Nanos::MAX,
            has_passing_flaws: false,
        };
        Ok(Self {
            namer: start_namer(&request, &functions, kernel.clone()).map_err(no_thread())?,
            kernel,
            blank: report::blank_run(&request),
            request,
            probes,
            functions,
            queue_hooks: None,
            tables,
            inbox,
            _drainer: drainer,
            notices,
            standing_notices: Vec::new(),
            intervals: Vec::new(),
            unseen_accepts: 0,
            window: Span { start: Nanos::MAX, end: Nanos::MAX },
            progress: Progress::default(),
            counted: Zeroable::zeroed(),
            skipped_runs: 0,
            unsent: Default::default(),
            revisits: Default::default(),
            retakes: Default::default(),
            inspections: inspections::Inspections::new(inspector),
            goroutines,
            cpus,
            next_freezer_sweep: Nanos::ZERO,
            marks: Default::default(),
            survivor: None,
            has_freezers: false,
            entry_costs: EntryCosts::default(),
            last_look: Nanos::ZERO,
            last_check: Nanos::ZERO,
            last_tidy: Nanos::ZERO,
        })
    }

    pub fn start(request: Request) -> Result<Self, Failure> {
        let notices = requirements::shortcomings(&request)?;
        machine::allow_many_files();
        // It counts from what is left before xprof has taken any.
        memory::budget();
        let (config, kernel) = (settings::config(&request)?, KernelNames::unread());
        if config.watch & NEEDS_LANDMARKS != 0 {
            kernel.read_ahead();
        }
        let mut capture = Self::load(request, &config, kernel, notices)?;
        capture.arm(config.watch)?;
        memory::return_free();
        // An open file could not be unmounted, and would keep its disk space.
        let Target { binaries, programs, .. } = &mut capture.request.target;
        binaries.retain(|binary| root::has_virtual_device(&binary.file));
        programs.clear();
        capture.standing_notices = capture.notices.clone();
        let counters = capture.tables.counters().map_err(failure("read the counters"))?;
        // What could not be tracked while arming is missing from the window too.
        capture.counted = abi::counters { untracked: 0, ..counters };
        let control = &capture.inbox.unwinder.control;
        capture.window =
            control.open_window(machine::now() + OPENING_LEAD, capture.request.duration);
        capture.entry_costs.begin();
        capture.inbox.listeners.window_start = capture.window.start;
        capture.inbox.interval.end = capture.plan_seam(false);
        std::thread::sleep(Duration::from_nanos((capture.window.start - machine::now()).0));
        Ok(capture)
    }

    /// The hooks are attached before the sweeps that cover what came before them. Until the largest programs are needed, other
    /// threads verify those.
    fn arm(&mut self, watch: u32) -> Result<(), Failure> {
        self.probes.sweep("xprof_introduce", "task")?.run(|| {})?;
        hooks::LIFE_CYCLE
            .into_iter()
            .try_for_each(|(name, place)| self.probes.hook(name, place))?;
        if let Some(tree) = &self.request.target.tree {
            for pid in &tree.roots {
                self.tables.roots.insert(&pid.0, 1).map_err(failure("list the target's pids"))?;
            }
            self.sweep("xprof_enlist")?;
        }
        self.sweep("xprof_survey")?;
        self.probes.iterator("xprof_adopt", "task")?;
        if !self.request.plan.states().is_empty() {
            // A request for one of these must be met at once.
            hooks::ON_REQUEST.into_iter().try_for_each(|hook| self.probes.prepare(hook.1))?;
            self.probes.iterator("xprof_freezer", "task")?;
            self.probes.iterator("xprof_run_queues", "task")?;
        }
        self.settle(&stalled());
        hooks::attach(&mut self.probes, &self.request, watch, &self.functions, &mut self.notices)?;
        self.hook_mappings()?;
        hooks::attach_requested(&mut self.probes, &self.inbox.unwinder.control)?;
        self.probe_command();
        self.sample(&self.cpus.clone())?;
        if watch & NEEDS_LANDMARKS != 0 {
            let landmarks = landmarks::find(self.kernel.symbols());
            let are_all_set = self.inbox.unwinder.control.set_landmarks(&landmarks);
            if !are_all_set || landmarks.is_empty() && watch & abi::WATCH_KERNEL_LOCKS != 0 {
                self.notice("An interrupt may be taken for the task that it stopped: the kernel's symbols do not tell them apart.");
            }
        }
        if self.request.detail.budget.is_some() {
            self.arm_budget()?;
        }
        if matches!(self.request.plan, Plan::AcceptLatency { .. }) {
            self.watch_queues()?;
        }
        self.inbox.unwinder.control.thaw();
        self.inbox.began = machine::now();
        self.sweep("xprof_adopt")?;
        self.settle_goroutines(&stalled());
        self.settle(&stalled());
        hooks::attach_requested(&mut self.probes, &self.inbox.unwinder.control)?;
        self.read_clocks()
    }

    /// xprof can set off this hook by itself, and so learns here what it costs to enter a probe.
    fn hook_mappings(&mut self) -> Result<(), Failure> {
        let entries = |it: &Self| {
            it.tables.counters().map(|it| it.mappings).map_err(failure("read the counters"))
        };
        let (unhooked, before) = (entry_costs::time_mappings(), entries(self)?);
        if let Err(Failure { cause, .. }) = self.probes.hook("xprof_mmap", "vm_unmapped_area") {
            self.notice(format!("Just after a dlclose, frames may be named after the library that went: xprof {cause}."));
        }
        let hooked = entry_costs::time_mappings();
        self.entry_costs = EntryCosts::measure(
            &self.request,
            &self.probes,
            hooked - unhooked,
            entries(self)? - before,
        );
        Ok(())
    }

    fn settle(&mut self, hurry: &dyn Fn() -> bool) {
        self.inbox.settle(&self.tables.threads, SETTLE_FOR, hurry);
    }

    fn sweep(&mut self, name: &str) -> Result<(), Failure> {
        self.sweep_over(name, "task")
    }

    fn sweep_over(&mut self, name: &str, over: &str) -> Result<(), Failure> {
        self.probes.sweep(name, over)?.run(|| self.inbox.read_backlog(&self.tables.threads))
    }

    /// `oncpu` takes each thread's CPU time from the scheduler, at each sample and at the window's edges.
    fn read_clocks(&mut self) -> Result<(), Failure> {
        match self.request.plan {
            Plan::OnCpu { .. } => self.sweep("xprof_clocks"),
            _ => Ok(()),
        }
    }

    /// Notes since when each thread that is still runnable has been so, and how long it has been throttled.
    fn read_run_queues(&mut self) {
        if !self.request.plan.states().is_empty()
            && let Err(Failure { cause, .. }) = self.sweep("xprof_run_queues")
        {
            self.notice(format!(
                "Threads that were runnable at the end may count as asleep: xprof {cause}."
            ));
        }
    }

    /// Whether something must be seen to soon, even if no record comes.
    fn is_busy(&self) -> bool {
        let Request { plan, detail, .. } = &self.request;
        let follows_probes =
            detail.budget.is_some() || detail.timeline || plan.finds_path() || self.has_freezers;
        let is_loading = self.inbox.parking.iter().next().is_some() || self.goroutines.is_busy();
        follows_probes
            || is_loading
            || self.inspections.is_busy()
            || self.namer.backlog() > 0
            || self.needs_survivor()
    }

    fn look_around(&mut self, now: Nanos, has_caught_up: bool) -> io::Result<()> {
        if self.inbox.unwinder.control.take_sweep_request()
            && let Err(failure) = self.sweep("xprof_adopt")
        {
            self.notice(format!("Some blocked threads are missing: xprof {}.", failure.cause));
        }
        if let Some(longest) = &self.inbox.ledger.longest {
            self.inbox.unwinder.control.set_timeline_min(longest.threshold());
        }
        if now - self.last_check >= CHECK_EVERY {
            self.last_check = now;
            self.follow_cpus();
            self.has_freezers =
                !self.request.plan.states().is_empty() && cgroup::has_old_freezers();
        }
        self.progress.done |= self.tree_has_ended();
        self.follow_goroutines();
        self.follow_freezer(now);
        self.revisit_if_due(now);
        self.inspect_if_due(now);
        if has_caught_up {
            self.retake_if_due(false)?;
        }
        let counters = self.tables.counters()?;
        self.note_gap(&counters, now);
        let news = self.news(&counters);
        self.progress.stacks = news.walked + news.copied;
        self.progress.lost = counters.untracked + counters.lost_events.iter().sum::<u64>();
        if now - self.last_tidy >= TIDY_EVERY {
            self.last_tidy = now;
            self.end_goroutines(self.inbox.interval.seam)?;
            // Records of different CPUs are only roughly in order.
            let needed = self.inbox.oldest_needed() - TIDY_EVERY;
            self.inbox.unwinder.code.mappings.prune(needed, now, process::is_running);
        }
        if self.is_snapshot_due(counters.totals_added) && !self.is_namer_behind() {
            self.take_snapshot(counters.totals_added)?;
        }
        Ok(())
    }

    fn notice(&mut self, text: impl Into<String>) {
        let text = text.into();
        self.notices.extend((!self.notices.contains(&text)).then_some(text));
    }

    fn note_error(&mut self, error: &io::Error) {
        self.notice(format!("Time may be missing: a BPF map could not be read: {error}."));
    }
}

impl Capture for EbpfCapture {
    fn poll(&mut self, timeout: Duration) -> Progress {
        let timeout = if self.is_busy() { timeout.min(LOOK_EVERY.into()) } else { timeout };
        let timeout =
            timeout.min((self.window.end.min(self.inbox.interval.end) - machine::now()).into());
        // More records would only take more memory. They wait in the drainer's queue, and then in the ring.
        let must_pause = self.is_namer_behind() && self.is_snapshot_due(self.marks.totals_added);
        if must_pause {
            std::thread::sleep(PAUSE);
        } else {
            self.await_news(timeout);
            self.follow_hook_requests();
            self.cut_if_due();
        }
        let has_caught_up = !must_pause && self.inbox.read_round(&self.tables.threads);
        if !has_caught_up {
            self.inbox.news.ring();
        }
        let now = machine::now();
        self.progress.done |= now >= self.window.end;
        if now - self.last_look >= LOOK_EVERY && !self.progress.done {
            self.last_look = now;
            self.look_around(now, has_caught_up).unwrap_or_else(|error| self.note_error(&error));
        }
        self.progress.elapsed = self.window.overlap(Nanos::ZERO, now);
        self.progress.threads = self.inbox.threads_seen;
        self.progress
    }

    fn events(&mut self) -> Vec<Accept> {
        self.inbox.listeners.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn intervals(&mut self) -> Vec<Profile> {
        self.intervals.drain(..).chain(self.namer.take_ready()).collect()
    }

    fn stop(&mut self, hurry: &dyn Fn() -> bool) -> Result<(), Failure> {
        self.window = self.inbox.unwinder.control.close_window(self.window, machine::now);
        self.kernel.read_ahead();
        self.order_last_look();
        if let Err(Failure { cause, .. }) = self.read_clocks() {
            self.notice(format!("The last CPU time of each thread is missing: xprof {cause}."));
        }
        self.read_run_queues();
        self.take_last_look(self.window.end, INSPECT_FOR, hurry);
        // This also gives the kernel time to free the threads that are gone, which reads their clocks.
        sys::wait_for_running_probes();
        self.revisit_all();
        self.inbox.read_backlog(&self.tables.threads);
        self.retake_if_due(true).unwrap_or_else(|error| self.note_error(&error));
        self.settle(hurry);
        if self.cut_if_due() {
            // The cut has used up that look.
            self.order_last_look();
            self.take_last_look(self.window.end, INSPECT_FOR, hurry);
        }
        if self.queue_hooks.is_some()
            && let Err(failure) = self.empty_queues()
        {
            self.notice(format!("Queued connections are missing: xprof {}.", failure.cause));
        }
        self.settle(hurry);
        self.intervals.extend(std::iter::from_fn(|| self.namer.wait(hurry)));
        Ok(())
    }

    fn finish(mut self: Box<Self>, hurry: &dyn Fn() -> bool) -> Profile {
        self.inbox.take_early(&self.tables.threads);
        self.end_goroutines(Nanos::ZERO).unwrap_or_else(|error| self.note_error(&error));
        let mut entries = Vec::new();
        let read = self.tables.threads.for_each(|_, entry| entries.push(*entry));
        let moved = read.and_then(|()| self.move_totals(|_| true, &mut Ids::default()));
        moved.unwrap_or_else(|error| self.note_error(&error));
        let held = entries.iter().flat_map(abi::thread::ids).collect();
        self.close(self.window.end, entries, held, true);
        let Self { probes, tables, inbox, _drainer: drainer, mut namer, .. } = *self;
        // Detaching can take seconds, which the report need not wait for.
        drop(std::thread::Builder::new().spawn(move || drop(probes)));
        drop((tables, inbox, drainer));
        namer.wait(hurry).expect("the window has been closed")
    }
}
