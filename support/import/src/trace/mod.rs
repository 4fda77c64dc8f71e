//! Events with times, from perf, ftrace or LTTng. Those of the scheduler and of locks are paired
//! into waits, and any other is a sample.
//!
//! The window runs from the first event to the last. As in live tracing, a wait that crosses one of
//! its edges is clipped and not dropped.

mod books;
mod contention;
mod fact;
mod lockdep;
mod samples;
mod switches;

use books::Clock;
use contention::Contention;
pub use fact::{Fact, Task, is_lock_event};
use lockdep::Lockdep;
use samples::Samples;
pub use samples::plain_event;
use switches::Switches;
use xprof_core::{Nanos, StackId, ThreadId};

use crate::collector::Collector;

pub const WHY_NO_LOCK_EVENTS: &str = "LTTng has lock events only on a kernel with CONFIG_LOCKDEP and \
     CONFIG_LOCK_STAT, and with the lock probe that lttng-modules leaves out of its build. Enabling \
     them elsewhere succeeds and records nothing. On a stock Linux 5.19 or later, record \
     lock:contention_begin and lock:contention_end with perf or ftrace, which fire only when a \
     thread has to wait; or use xprof lockwait";

#[derive(Default)]
pub struct Event {
    pub name: String,
    pub task: Task,
    pub cpu: Option<u32>,
    pub time: Option<Nanos>,
    pub period: Option<u64>,
    pub fact: Option<Fact>,
}

impl Event {
    pub fn lost() -> Self {
        Self { fact: Some(Fact::Lost), ..Self::default() }
    }
}

/// What pairing needs of any event.
#[derive(Clone, Copy)]
struct Moment {
    /// From the window's start.
    time: Nanos,
    thread: ThreadId,
    stack: StackId,
    /// Tells threads apart. The idle threads all have tid 0, and so go by their CPUs.
    who: Who,
}

type Who = (u32, Option<u32>);

#[derive(Default)]
pub struct Trace {
    clock: Clock,
    samples: Samples,
    switches: Switches,
    contention: Contention,
    lockdep: Lockdep,
}

impl Trace {
    pub fn add(&mut self, event: &Event, stack: StackId, into: &mut Collector) {
        if event.fact == Some(Fact::Lost) {
            return self.contention.lose();
        }
        let Task { name, pid, tid } = &event.task;
        let time = event.time.filter(|_| samples::has_true_time(&event.name));
        let time = time.map(|time| self.clock.since_start(time));
        let thread = into.thread(*pid, *tid, name);
        // An event with a period stands for others that were not recorded.
        let fact = event.fact.as_ref().filter(|_| event.period.is_none_or(|period| period <= 1));
        let Some((fact, time)) = fact.zip(time) else {
            return self.samples.add(event, time, thread, stack, into);
        };
        let at = Moment { time, thread, stack, who: (*tid, event.cpu.filter(|_| *tid == 0)) };
        match fact {
            Fact::Switch { from, state, to } => {
                let pid = if from.tid == *tid { *pid } else { 0 };
                let at = Moment { thread: into.thread(pid, from.tid, &from.name), ..at };
                self.switches.switch(at, event.cpu, (from.tid, *state), to, into);
            }
            Fact::Lost => {}
            Fact::Resumed => self.switches.resumed(&event.task, time, into),
            Fact::Wake { task, is_new } => {
                self.switches.wake(at, task, *is_new, into);
                self.samples.add(event, Some(time), thread, stack, into);
            }
            &Fact::Begin { lock, flags } => self.contention.begin(at, lock, flags, into),
            &Fact::End { lock } => self.contention.end(at, lock, into),
            Fact::Lockdep { step, lock, name } => self.lockdep.step(at, *step, *lock, name, into),
        }
    }

    pub fn finish(self, into: &mut Collector) {
        self.clock.close(into);
        self.switches.finish(into);
        self.contention.finish(into);
        self.lockdep.finish(into);
    }
}
