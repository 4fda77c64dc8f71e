//! Single waits, for `--timeline`. When there are too many, the longest stay.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use xprof_core::Nanos;

use crate::glossary::Account;

const MOST_WAITS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    pub length: Nanos,
    pub start: Nanos,
    pub account: Account,
}

#[derive(Default)]
pub struct Timeline(BinaryHeap<Reverse<Wait>>);

impl Timeline {
    pub fn add(&mut self, wait: Wait) {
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

    pub fn into_waits(self) -> impl Iterator<Item = Wait> {
        self.0.into_iter().map(|wait| wait.0)
    }
}
