//! User space's part of a simulated trace. It takes the steps of `capture/` in the same order, but
//! only when a test says so.

use std::os::fd::AsFd;

use bytemuck::Zeroable;
use xprof_core::{Nanos, Plan, Request};
use xprof_names::KernelSymbols;
use xprof_simulator::{CPUS, FUNCTION_ENTRY, FUNCTION_RETURN, KALLSYMS, Machine, SAMPLE, Task};

use super::reader::Reader;
use super::report::Report;
use crate::abi::{self, config, counters, crossing, key, listener, thread, wait_totals};
use crate::capture::retakes;
use crate::control::{Control, Span};
use crate::hot::HotTotals;
use crate::interval::AtSeam;
use crate::ledger::Ledger;
use crate::queue_hooks::{self, Hook};
use crate::shares::Culprits;
use crate::sys::Shared;
use crate::{hooks, landmarks, maps, probes, settings};

/// When `Trace::opened` opens the window.
pub const START: u64 = 1000;
const RING_BYTES: u32 = 8 << 20;

pub struct Trace {
    pub machine: Machine,
    pub control: Control,
    pub reader: Reader,
    request: Request,
    hot: HotTotals,
    window: Span,
    /// As of the last report, or the window's start.
    counted: counters,
}

impl Trace {
    /// Attaches the probes, which stay frozen. Accept queues need `watch_queues` as well.
    pub fn attach(mut machine: Machine, request: Request) -> Self {
        let config = settings::config(&request).unwrap();
        let config = config { cpus: CPUS as u32, ring_bytes: RING_BYTES, ..config };
        let roots = request.target.tree.as_ref().map_or(&[][..], |tree| &tree.roots);
        machine.load(&config, &probes::map_sizes(&config, roots.len()));
        let control = Control::new(machine.array("control").as_fd()).unwrap();
        machine.sweep("xprof_introduce");
        let mut programs =
            [&hooks::LIFE_CYCLE[..], &hooks::tracepoints(&request, config.watch)].concat();
        programs.extend(request.plan.period().map(|_| ("xprof_sample", SAMPLE)));
        if !request.plan.functions().is_empty() {
            programs.extend([("xprof_call", FUNCTION_ENTRY), ("xprof_return", FUNCTION_RETURN)]);
        }
        programs.into_iter().for_each(|(program, place)| machine.attach(program, place));
        assert!(
            control.set_landmarks(&landmarks::find(&KernelSymbols::parse(KALLSYMS.as_bytes())))
        );
        roots.iter().for_each(|pid| machine.insert("roots", pid.0, 1u32));
        if !roots.is_empty() {
            machine.sweep("xprof_enlist");
        }
        let mut trace = Self {
            reader: Reader::new(&machine, &request),
            hot: HotTotals::new(machine.array("hot").as_fd()).unwrap(),
            window: Span { start: Nanos::MAX, end: Nanos::MAX },
            counted: counters::zeroed(),
            machine,
            control,
            request,
        };
        trace.attach_requested();
        trace
    }

    fn attach_requested(&mut self) {
        let missing = self.control.take_hook_requests();
        for (hook, (program, place)) in
            hooks::ON_REQUEST.into_iter().filter(|it| missing & it.0 != 0)
        {
            self.machine.attach(program, place);
            self.control.note_hook(hook);
        }
    }

    /// `hooks` is one of the three lists in queue_hooks.rs.
    pub fn watch_queues(&mut self, hooks: &[Hook]) {
        if hooks != queue_hooks::FUNCTIONS {
            self.control.hook_calls();
        }
        let all = [&queue_hooks::FIRST, hooks, &queue_hooks::LAST].concat();
        for (program, place) in queue_hooks::needed(&all, &self.request.plan) {
            self.machine.attach(program, place);
        }
        self.sweep("xprof_listeners");
    }

    /// Lets the probes follow their threads, and finds the threads that have had no event.
    pub fn arm(mut self) -> Self {
        self.control.thaw();
        self.sweep("xprof_adopt");
        self
    }

    /// A trace of new processes, which are running. The window is not open yet.
    pub fn armed<const N: usize>(request: Request, names: [&str; N]) -> (Self, [Task; N]) {
        let mut machine = Machine::default();
        let tasks = names.map(|name| machine.spawn(name));
        (Self::attach(machine, request).arm(), tasks)
    }

    /// As `armed`, and with the window opened at `START`.
    pub fn opened<const N: usize>(request: Request, names: [&str; N]) -> (Self, [Task; N]) {
        let (mut trace, tasks) = Self::armed(request, names);
        trace.open_at(START);
        (trace, tasks)
    }

    pub fn open_at(&mut self, time: u64) {
        self.at(time);
        self.read_clocks();
        self.plan_opening(time);
    }

    /// Tells the probes of the window's start, which may be ahead.
    pub fn plan_opening(&mut self, time: u64) {
        self.counted = counters { untracked: 0, ..self.counters() };
        self.window = self.control.open_window(Nanos(time), self.request.duration);
        self.reader.listeners.window_start = self.window.start;
    }

    /// Reads the ring, and then moves the clock on to `time`.
    #[track_caller]
    pub fn at(&mut self, time: u64) -> &mut Machine {
        self.reader.read_ring(&mut self.machine);
        self.attach_requested();
        self.machine.at(time)
    }

    pub fn after(&mut self, ns: u64) -> &mut Machine {
        self.at(self.machine.now() + ns)
    }

    pub fn sweep(&mut self, program: &str) {
        self.machine.sweep(program);
        self.reader.read_ring(&mut self.machine);
    }

    pub fn plan_seam(&mut self, time: u64) {
        self.control.set_seam(!self.reader.interval.is_odd, Nanos(time));
        self.reader.interval.end = Nanos(time);
    }

    /// Ends the interval at its seam, which must have passed by `time`.
    pub fn cut_at(&mut self, time: u64) -> Report {
        self.at(time);
        let (seam, is_odd) = (self.reader.interval.end, self.reader.interval.is_odd);
        assert!(seam.0 <= time);
        self.revisit_all();
        let mut at_seam = AtSeam::new(seam);
        for (task, entry) in self.machine.entries("threads") {
            at_seam.add_live(task, &entry);
        }
        for map in ["crossings", "spare_crossings"] {
            for (crossing, entry) in self.machine.drain::<crossing, thread>(map, |_| true) {
                at_seam.add_crossing(&crossing, &entry);
            }
        }
        for (_, listener) in self.machine.entries::<u64, listener>("listeners") {
            at_seam.add_listener(&listener);
        }
        self.move_totals(|key| abi::is_odd(key.thread) == is_odd);
        let report = self.close(seam, &at_seam.entries());
        self.reader.begin_interval(&at_seam.held, &mut self.machine);
        let seen = Shared::map(self.machine.array("seen").as_fd(), maps::SEEN_BYTES).unwrap();
        maps::forget_seen(&seen, &self.control);
        report
    }

    /// Closes the window, unless its duration has done so already.
    pub fn stop_at(&mut self, time: u64) {
        self.at(time);
        self.window = self.control.close_window(self.window, || Nanos(time));
        self.read_clocks();
        self.revisit_all();
    }

    pub fn finish(mut self) -> Report {
        if matches!(self.request.plan, Plan::AcceptLatency { .. }) {
            self.sweep("xprof_listeners");
        }
        self.reader.read_ring(&mut self.machine);
        self.reader.take_early(&mut self.machine);
        let entries = self.machine.entries::<u64, thread>("threads");
        self.move_totals(|_| true);
        self.close(self.window.end, &Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)))
    }

    pub fn end_at(mut self, time: u64) -> Report {
        self.stop_at(time);
        self.finish()
    }

    pub fn counters(&self) -> counters {
        let all = self.machine.per_cpu::<counters>("counters");
        all.iter().fold(counters::zeroed(), |sum, cpu| sum.combine(cpu, u64::wrapping_add))
    }

    /// Takes new stacks for the waits whose first ones were lost. Gives their number.
    pub fn retake(&mut self) -> usize {
        self.reader.read_ring(&mut self.machine);
        let entries = self.machine.entries::<u64, thread>("threads");
        let needed = |(task, entry): (u64, thread)| {
            Some((task, retakes::needed_by(&entry, &self.reader.glossary, &Default::default())?))
        };
        let needed = Vec::from_iter(entries.into_iter().filter_map(needed));
        needed.iter().for_each(|&(task, retake)| self.machine.insert("retakes", task, retake));
        self.sweep("xprof_revisit");
        self.machine.drain::<u64, abi::retake>("retakes", |_| true).len()
    }

    fn read_clocks(&mut self) {
        if matches!(self.request.plan, Plan::OnCpu { .. }) {
            self.sweep("xprof_clocks");
        }
    }

    fn revisit_all(&mut self) {
        self.sweep("xprof_run_queues");
        if self.request.detail.budget.is_some() {
            self.sweep("xprof_revisit");
        }
    }

    fn move_totals(&mut self, are_over: impl Fn(&key) -> bool) {
        let Reader { ledger, glossary, .. } = &mut self.reader;
        let waits = self.machine.drain::<key, wait_totals>("waits", &are_over);
        for (key, totals) in self.hot.take(&are_over).into_iter().chain(waits) {
            ledger.add_waits(glossary.account(&key), &totals);
        }
        for (key, count) in self.machine.drain("counts", &are_over) {
            ledger.add_count(glossary.account(&key), count);
        }
    }

    fn close(&mut self, end: Nanos, entries: &[thread]) -> Report {
        let counters = self.counters();
        let news = counters.combine(&self.counted, u64::wrapping_sub);
        self.counted = counters;
        let histories = self.machine.entries("histories").into_iter().collect();
        let culprits = Culprits { histories, ..Culprits::default() };
        let Reader { ledger, glossary, interval, .. } = &mut self.reader;
        let mut ledger = std::mem::replace(ledger, Ledger::new(&self.request));
        let between = Span { start: interval.seam, end };
        let span = ledger.close_all(
            entries,
            between,
            self.window,
            &self.request.plan,
            glossary,
            &culprits,
        );
        ledger.add_counters(&news, glossary);
        Report::new(ledger, span, &news, &self.reader, &self.machine)
    }
}
