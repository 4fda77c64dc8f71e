//! The calls or busy stretches whose critical paths a profile adds up.

use std::cmp::Reverse;

use crate::{Nanos, Tally, Tid};

const MOST_LISTED: usize = 10;

/// One call of a function, or one stretch in which a thread was not idle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Episode {
    pub start_unix_us: u64,
    pub length_ns: Nanos,
    pub tid: Tid,
    /// Of its thread.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Episodes {
    /// The lengths of those that the profile's samples are of, and of the others.
    pub slow: Tally,
    pub usual: Tally,
    /// How many of the others were followed too, for [`crate::Profile::usual`].
    pub compared: u64,
    /// Longest first.
    pub slowest: Vec<Episode>,
}

impl Episodes {
    /// Lists it, if it is among the slowest.
    pub fn list(&mut self, episode: Episode) {
        self.slowest.push(episode);
        self.slowest.sort_by_key(|it| Reverse(it.length_ns));
        self.slowest.truncate(MOST_LISTED);
    }

    #[must_use]
    pub fn plus(mut self, other: Self) -> Self {
        self.slow.merge(&other.slow);
        self.usual.merge(&other.usual);
        self.compared = self.compared.saturating_add(other.compared);
        other.slowest.into_iter().for_each(|it| self.list(it));
        self
    }
}
