//! How a profile is shown. None of this changes a recording.

use xprof_core::{Plan, Tally};

#[derive(Clone, Debug, Default)]
pub struct View {
    pub unit: Unit,
    /// Each adds a root frame, the first outermost.
    pub group_by: Vec<GroupBy>,
    /// The columns that a summary may use, if it is for a terminal.
    pub width: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    Ns,
    #[default]
    Us,
    Ms,
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupBy {
    Pid,
    Thread,
    State,
    Cgroup,
}

impl Unit {
    /// The quantity before rounding: nanoseconds, or the count.
    pub(crate) fn exact(self, tally: &Tally) -> u64 {
        if self == Self::Count { tally.count } else { tally.total_ns.0 }
    }

    /// How many of the exact quantity make one of this unit.
    pub(crate) fn size(self) -> u64 {
        match self {
            Self::Ns | Self::Count => 1,
            Self::Us => 1_000,
            Self::Ms => 1_000_000,
        }
    }

    pub(crate) fn rounded(self, tally: &Tally) -> u64 {
        self.round(self.exact(tally))
    }

    pub(crate) fn round(self, exact: u64) -> u64 {
        exact.saturating_add(self.size() / 2) / self.size()
    }

    pub(crate) fn name(self, plan: &Plan) -> &'static str {
        match self {
            Self::Ns => "ns",
            Self::Us => "us",
            Self::Ms => "ms",
            Self::Count => plan.events(),
        }
    }
}
