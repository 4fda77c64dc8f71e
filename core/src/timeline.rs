//! Single waits and samples, for `--timeline`. When there are too many, the longest waits stay, and
//! an even choice of the samples.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::{Failure, Nanos};

const MOST_WAITS: usize = 200_000;

/// `Span(start, length)`, from the window's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Nanos, pub Nanos);

/// A part of a window, from its start. `to` is not in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    pub from: Nanos,
    pub to: Nanos,
}

impl TimeRange {
    pub const ALL: Self = Self { from: Nanos::ZERO, to: Nanos::MAX };

    pub fn contains(self, time: Nanos) -> bool {
        (self.from..self.to).contains(&time)
    }

    /// The part of `span` that is in the range, from the range's start.
    pub fn clip(self, Span(start, length): Span) -> Option<Span> {
        let (from, to) = (start.max(self.from), (start + length).min(self.to));
        (from < to || self.contains(start)).then(|| Span(from - self.from, to - from))
    }

    pub fn length_within(self, window: Nanos) -> Result<Nanos, Failure> {
        if self.from > Nanos::ZERO && self.from >= window {
            let cause = format!("it lasts {window}, so there is nothing from {} on", self.from);
            return Err(Failure::new(cause, "--from and --to count from the capture's start"));
        }
        Ok(self.to.min(window) - self.from)
    }

    pub fn needs_times() -> Failure {
        Failure::new(
            "it does not say when each thing happened, which --from and --to need",
            "trace with --timeline or --every, or give an event trace or perf script output with times",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait<T> {
    pub length: Nanos,
    pub start: Nanos,
    /// The total that it is part of.
    pub account: T,
}

pub struct Timeline<T>(BinaryHeap<Reverse<Wait<T>>>);

impl<T: Ord> Default for Timeline<T> {
    fn default() -> Self {
        Self(BinaryHeap::new())
    }
}

impl<T: Ord> Timeline<T> {
    pub fn add(&mut self, wait: Wait<T>) {
        if self.0.len() < MOST_WAITS {
            self.0.push(Reverse(wait));
        } else if let Some(mut shortest) = self.0.peek_mut().filter(|shortest| shortest.0 < wait) {
            shortest.0 = wait;
        }
    }

    /// Shorter waits would not be kept, so the kernel need not send them.
    pub fn threshold(&self) -> Nanos {
        self.0
            .peek()
            .filter(|_| self.0.len() == MOST_WAITS)
            .map_or(Nanos::ZERO, |shortest| shortest.0.length)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_waits(self) -> impl Iterator<Item = Wait<T>> {
        self.0.into_iter().map(|wait| wait.0)
    }
}

/// When on-CPU samples were taken. Each time that there are too many, half of them go, at random.
pub struct SampleTimes<T> {
    kept: Vec<(Nanos, T)>,
    /// One in 2 to this power is kept.
    thinning: u32,
}

impl<T> Default for SampleTimes<T> {
    fn default() -> Self {
        Self { kept: Vec::new(), thinning: 0 }
    }
}

fn survives(time: Nanos, thinning: u32) -> bool {
    FixedState::default().hash_one(time.0).leading_zeros() >= thinning
}

impl<T> SampleTimes<T> {
    pub fn add(&mut self, time: Nanos, account: T) {
        self.kept.extend(survives(time, self.thinning).then_some((time, account)));
        if self.kept.len() > MOST_WAITS {
            self.thinning += 1;
            self.kept.retain(|it| survives(it.0, self.thinning));
        }
    }

    /// Replaces each account, and drops the samples for which `new` gives none.
    pub fn rekey(&mut self, new: impl Fn(&T) -> Option<T>) {
        self.kept.retain_mut(|it| new(&it.1).map(|account| it.1 = account).is_some());
    }

    pub fn into_times(self) -> Vec<(Nanos, T)> {
        self.kept
    }
}
