//! What a trace cost, and what was given up to keep that within a budget.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// A share of a thread's time, in millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Budget(pub u32);

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 10_000.0)
    }
}

/// All are CPU times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// None if the tracer does not tell.
    pub probes: Option<ProbeCost>,
    /// xprof's own, while the window was open.
    pub own_ns: Nanos,
    /// And before and after.
    pub setup_ns: Nanos,
    /// The target's, which includes most of the probes'. None if it was not measured.
    pub target_ns: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProbeCost {
    pub stacks_ns: Nanos,
    /// All else that the probes do.
    pub timing_ns: Nanos,
}

impl Cost {
    /// While the window was open.
    pub fn total(&self) -> Nanos {
        self.own_ns + self.probes.map_or(Nanos::ZERO, |it| it.stacks_ns + it.timing_ns)
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            probes: self.probes.zip(other.probes).map(|(one, two)| ProbeCost {
                stacks_ns: one.stacks_ns + two.stacks_ns,
                timing_ns: one.timing_ns + two.timing_ns,
            }),
            own_ns: self.own_ns + other.own_ns,
            setup_ns: self.setup_ns + other.setup_ns,
            target_ns: self.target_ns.zip(other.target_ns).map(|(one, two)| one + two),
        }
    }
}

/// How many waits went without stacks of their own, for a budget's sake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    pub budget_ppm: Budget,
    pub waits: u64,
    pub total_ns: Nanos,
    pub skipped: u64,
    pub skipped_ns: Nanos,
}

impl Sampling {
    /// Under the tighter of the two budgets.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            budget_ppm: self.budget_ppm.min(other.budget_ppm),
            waits: self.waits.saturating_add(other.waits),
            total_ns: self.total_ns + other.total_ns,
            skipped: self.skipped.saturating_add(other.skipped),
            skipped_ns: self.skipped_ns + other.skipped_ns,
        }
    }
}
