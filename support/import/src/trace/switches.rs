//! Off-CPU time, from sched_switch and the wake-ups.
//!
//! The tracepoint fires in the thread that leaves. So a trace of some processes shows each of their
//! waits begin, but not end, and shows strangers arrive that it never sees leave.

use foldhash::HashMap;
use indexmap::IndexMap;
use xprof_core::{Label, LossKind, Marker, Nanos, Quantity, StackId, State, ThreadId, Waker};

use super::books::{self, Book};
use super::{Moment, Task};
use crate::collector::{Collector, subject};

const BOOK: Book =
    Book { name: "sched_switch", aliases: &["sched_switch"], quantity: Quantity::OffCpu };
/// A trace is of the whole machine if fewer than one switch in so many follows a missing one.
const SWITCHES_TO_A_GAP: u64 = 100;

struct Wait {
    thread: ThreadId,
    /// None if it began before the trace.
    stack: Option<StackId>,
    label: Label,
    since: Nanos,
    woken: Option<(Nanos, Option<Waker>)>,
}

#[derive(Default)]
struct Thread {
    waiting: Option<Wait>,
    /// Its first wait and that wait's end, until it is known to be one of the trace's own threads.
    first: Option<(Wait, Nanos)>,
    is_own: bool,
}

#[derive(Default)]
pub struct Switches {
    threads: IndexMap<u32, Thread>,
    running: HashMap<u32, u32>,
    switches: u64,
    gaps: u64,
    events: u64,
    /// Whether the trace tells of each of its own threads when it runs again.
    has_resumes: bool,
}

impl Wait {
    fn earlier(task: &Task, into: &mut Collector) -> Self {
        let thread = into.thread(task.pid, task.tid, &task.name);
        Self { thread, stack: None, label: Label::Waiting, since: Nanos::ZERO, woken: None }
    }

    /// Unless `is_seen`, the thread may have run again at any time before `end`.
    fn book(self, end: Nanos, is_seen: bool, into: &mut Collector) {
        let stack = self.stack.unwrap_or_else(|| into.marked(Marker::Truncated));
        let mut part = |label, from, to, waker, is_sure: bool| {
            let flaw = self.stack.is_none().then_some(LossKind::BeganEarlier);
            let (label, flaw) =
                if is_sure { (label, flaw) } else { (Label::Unknown, Some(LossKind::NoSwitchIn)) };
            let mut subject = subject(self.thread, stack, label);
            subject.context.waker = Option::map(waker, Box::new);
            BOOK.wait((subject, flaw), from, to, into);
        };
        match self.woken {
            Some((woken, waker)) => {
                part(self.label, self.since, woken, waker, true);
                part(Label::OffCpu(State::Runnable), woken, end, None, is_seen);
            }
            None => part(self.label, self.since, end, None, is_seen),
        }
    }
}

impl Switches {
    /// `at` has the thread that leaves.
    pub fn switch(
        &mut self,
        at: Moment,
        cpu: Option<u32>,
        (from, state): (u32, Option<State>),
        to: &Task,
        into: &mut Collector,
    ) {
        self.switches += 1;
        let before = cpu.and_then(|cpu| self.running.insert(cpu, to.tid));
        self.gaps += u64::from(before.is_some_and(|tid| tid != from));
        if from != 0 {
            self.leave(at, from, state, into);
        }
        self.arrive(to, at.time, into);
    }

    fn leave(&mut self, at: Moment, tid: u32, state: Option<State>, into: &mut Collector) {
        let thread = self.threads.entry(tid).or_default();
        if let Some((wait, end)) = thread.first.take() {
            Wait { thread: at.thread, ..wait }.book(end, true, into);
        }
        // A thread can be woken before it has left its CPU, and then was not waiting.
        if let Some(wait) = thread.waiting.take().filter(|wait| wait.stack.is_some()) {
            self.gaps += 1;
            wait.book(at.time, false, into);
        }
        let is_io = || xprof_waits::io::is_in_stack(&books::names(at.stack, into));
        let state = state.map(|it| if it != State::Runnable && is_io() { State::Io } else { it });
        thread.is_own = true;
        thread.waiting = state.map(|state| Wait {
            thread: at.thread,
            stack: Some(at.stack),
            label: Label::OffCpu(state),
            since: at.time,
            woken: None,
        });
    }

    fn arrive(&mut self, task: &Task, time: Nanos, into: &mut Collector) {
        if task.tid == 0 {
            return;
        }
        let thread = self.seen(task, into);
        match thread.waiting.take() {
            Some(wait) if thread.is_own => wait.book(time, true, into),
            Some(wait) => thread.first = Some((wait, time)),
            None => {}
        }
    }

    /// A thread that is first heard of while it does not run has waited since the start.
    fn seen(&mut self, task: &Task, into: &mut Collector) -> &mut Thread {
        into.check_threads(self.threads.len());
        let new = || Thread { waiting: Some(Wait::earlier(task, into)), ..Thread::default() };
        self.threads.entry(task.tid).or_insert_with(new)
    }

    pub fn resumed(&mut self, task: &Task, time: Nanos, into: &mut Collector) {
        self.has_resumes = true;
        self.arrive(task, time, into);
    }

    pub fn wake(&mut self, at: Moment, task: &Task, is_new: bool, into: &mut Collector) {
        self.events += 1;
        if task.tid == 0 {
            return;
        }
        let runnable = Label::OffCpu(State::Runnable);
        let thread = self.seen(task, into);
        if is_new {
            let (stack, since) = (Some(into.stack(&[])), at.time);
            thread.waiting =
                Some(Wait { stack, since, label: runnable, ..Wait::earlier(task, into) });
        } else if let Some(wait) = thread.waiting.as_mut().filter(|wait| wait.label != runnable) {
            wait.woken.get_or_insert_with(|| (at.time, books::waker(at.thread, at.stack, into)));
        }
    }

    pub fn finish(self, into: &mut Collector) {
        if self.switches == 0 {
            return;
        }
        let is_whole = self.gaps * SWITCHES_TO_A_GAP <= self.switches;
        for thread in self.threads.into_values().filter(|thread| thread.is_own || is_whole) {
            thread.first.into_iter().for_each(|(wait, end)| wait.book(end, true, into));
            let is_seen = is_whole || self.has_resumes;
            thread
                .waiting
                .into_iter()
                .for_each(|wait| wait.book(into.window.length_ns, is_seen, into));
        }
        BOOK.change(into, |series| {
            series.records = self.switches + self.events;
            if self.events == 0 {
                let notice =
                    "The trace has no wake-ups, so a sleep includes the wait for a CPU after it.";
                series.notices.push(notice.into());
            }
        });
    }
}
