//! The window of a trace, and entering waits that are clipped to the range asked for.

use xprof_core::{Flawed, Nanos, Quantity, Span, StackId, ThreadId, TimeRange, Waker};
use xprof_waits::locks::kernel::LINUX;

use crate::collector::{Collector, SeriesId};
use crate::series::{Rank, Series, Unit};

/// Two CPUs' clocks may differ a little.
const CLOCK_SKEW: Nanos = Nanos(1_000_000);

#[derive(Default)]
pub struct Clock {
    first: Option<Nanos>,
    length: Nanos,
    /// The furthest that an event lay before one above it.
    disorder: Nanos,
}

impl Clock {
    pub fn since_start(&mut self, time: Nanos) -> Nanos {
        let first = *self.first.get_or_insert(time);
        let since = time - first;
        self.disorder = self.disorder.max(first + self.length - time);
        self.length = self.length.max(since);
        since
    }

    pub fn close(self, into: &mut Collector) {
        into.window.length_ns = self.length;
        if self.disorder > CLOCK_SKEW {
            into.profile.notice(format!(
                "Events are out of order by up to {}, so the window and any waits may be wrong. \
                 Give each trace as a file of its own, with absolute times.",
                self.disorder
            ));
        }
    }
}

/// The series of one kind of paired events.
pub struct Book {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub quantity: Quantity,
}

pub fn clipped(from: Nanos, to: Nanos, into: &Collector) -> Option<Span> {
    into.options.range.unwrap_or(TimeRange::ALL).clip(Span(from, to - from))
}

impl Book {
    pub fn series(&self, into: &mut Collector) -> SeriesId {
        into.series(&format!("{} pairs", self.name), || {
            let mut series = Series::new(self.name, self.quantity.clone(), Unit::MEASURED);
            (series.aliases, series.is_timed) = (self.aliases, true);
            if self.quantity == Quantity::LockWait {
                series.rank = Rank::Locks;
            }
            series
        })
    }

    pub fn change(&self, into: &mut Collector, change: impl FnOnce(&mut Series)) {
        let series = self.series(into);
        into.change(series, change);
    }

    pub fn wait(&self, subject: Flawed, from: Nanos, to: Nanos, into: &mut Collector) {
        // What begins with the last event, or ends with the first, has no part in the window.
        if let Some(span) = clipped(from, to, into).filter(|_| to > from) {
            self.change(into, |series| series.add_wait(subject, span));
        }
    }
}

/// Leaf first.
pub fn names<'a>(stack: StackId, into: &'a Collector) -> Vec<&'a str> {
    into.profile.stack_at(stack).iter().rev().map(|&id| &*into.profile.frame_at(id).name).collect()
}

/// A wait for a lock, with the frame that asked for it.
pub fn lock_wait(
    thread: ThreadId,
    stack: StackId,
    lock: String,
    into: &Collector,
) -> xprof_core::Subject {
    let mut subject = crate::collector::subject(thread, stack, xprof_core::Label::Lock(lock));
    let names = names(stack, into);
    let own = names
        .iter()
        .take_while(|name| name.starts_with("lock_acquire") || **name == "lock_contended")
        .count();
    let caller = LINUX.caller(&names[own..]);
    subject.context.caller =
        caller.map(|at| into.profile.stack_at(stack)[names.len() - 1 - own - at]);
    subject
}

/// None unless blame was asked for.
pub fn waker(thread: ThreadId, stack: StackId, into: &Collector) -> Option<Waker> {
    let thread = into.profile.thread_at(thread);
    let pid = Some(thread.pid).filter(|pid| pid.0 != 0);
    into.options.blame.then(|| Waker::new(&thread.process, pid, stack))
}
