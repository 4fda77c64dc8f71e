//! The least and the most that a figure can be.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use crate::suite::note;

/// A workload's inner and outer clock. Noise widens a bracket, where it would break a fixed tolerance.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bracket {
    pub least: f64,
    pub most: f64,
}

impl Bracket {
    pub fn exactly(value: f64) -> Self {
        Self { least: value, most: value }
    }

    pub fn give_or_take(self, amount: f64) -> Self {
        Self { least: self.least - amount, most: self.most + amount }
    }

    /// The bracket of the larger of two figures.
    pub fn max(self, other: Self) -> Self {
        Self { least: self.least.max(other.least), most: self.most.max(other.most) }
    }

    /// The same figure in microseconds, of which each of a report's `lines` is rounded.
    pub fn in_microseconds(self, lines: usize) -> Self {
        (self * 1e-3).give_or_take(lines as f64)
    }

    /// A figure of 0 fails too, so that an empty report never passes.
    #[track_caller]
    pub fn assert_holds(self, what: &str, measured: f64) {
        note(&format!("{what}: {measured:.0} in {self}?"));
        let holds = measured > 0.0 && (self.least..=self.most).contains(&measured);
        assert!(holds, "{what}: {measured:.0} is not in {self}");
    }
}

impl fmt::Display for Bracket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = 100.0 * (self.most - self.least) / self.most;
        write!(f, "{:.0} to {:.0} ({width:.2}% wide)", self.least, self.most)
    }
}

impl Add for Bracket {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { least: self.least + other.least, most: self.most + other.most }
    }
}

impl Sub for Bracket {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { least: self.least - other.most, most: self.most - other.least }
    }
}

impl Mul<f64> for Bracket {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self { least: self.least * factor, most: self.most * factor }
    }
}

impl Sum for Bracket {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
