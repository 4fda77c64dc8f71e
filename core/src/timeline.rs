//! Single waits, for `--timeline`. When there are too many, the longest stay.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Nanos;

const MOST_WAITS: usize = 200_000;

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

    pub fn into_waits(self) -> impl Iterator<Item = Wait<T>> {
        self.0.into_iter().map(|wait| wait.0)
    }
}
