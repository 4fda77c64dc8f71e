//! What a profile's numbers measure, and in which unit.

use std::fmt;

use crate::Plan;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Quantity {
    OnCpu,
    OffCpu,
    Wall,
    LockWait,
    AcceptLatency,
    /// Elapsed time, by what it was waiting for in the end.
    Path,
    /// Another tool's event, such as `cycles`.
    Event(String),
    Unstated,
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OnCpu => "on-CPU time",
            Self::OffCpu => "off-CPU time",
            Self::Wall => "wall time",
            Self::LockWait => "lock wait",
            Self::AcceptLatency => "accept latency",
            Self::Path => "critical path",
            Self::Event(name) => name,
            Self::Unstated => "weight",
        })
    }
}

impl Quantity {
    /// What `--unit count` counts.
    pub fn events(&self) -> &'static str {
        match self {
            Self::OnCpu | Self::Event(_) | Self::Unstated => "samples",
            Self::OffCpu | Self::LockWait => "waits",
            Self::Wall => "samples and waits",
            Self::AcceptLatency => "connections",
            Self::Path => "steps",
        }
    }
}

/// What the `total_ns` of a profile's tallies holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scale {
    /// Nanoseconds. Without `--unit`, a weight counts `unit_ns` of them.
    Time { unit_ns: u64 },
    /// A capture's own numbers, times ten to the power of `decimals`.
    Numbers { unit: Option<String>, decimals: u32 },
}

impl Scale {
    const MICROSECONDS: Self = Self::Time { unit_ns: 1000 };
    pub const MOST_DECIMALS: u32 = 9;

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Time { .. })
    }

    pub fn decimals(&self) -> u32 {
        match *self {
            Self::Time { .. } => 0,
            Self::Numbers { decimals, .. } => decimals,
        }
    }

    pub fn is_valid(&self) -> bool {
        match *self {
            Self::Time { unit_ns } => [1, 1_000, 1_000_000, 1_000_000_000].contains(&unit_ns),
            Self::Numbers { decimals, .. } => decimals <= Self::MOST_DECIMALS,
        }
    }

    /// The finer of the two, if both are of one kind.
    pub fn shared_with(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Time { unit_ns }, Self::Time { unit_ns: theirs }) => {
                Some(Self::Time { unit_ns: *unit_ns.min(theirs) })
            }
            (Self::Numbers { unit, .. }, Self::Numbers { unit: theirs, .. }) if unit == theirs => {
                let decimals = self.decimals().max(other.decimals());
                Some(Self::Numbers { unit: unit.clone(), decimals })
            }
            _ => None,
        }
    }
}

/// Where a profile came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Plan(Plan),
    /// Another tool's capture.
    Import {
        quantity: Quantity,
        scale: Scale,
    },
}

impl Source {
    pub fn quantity(&self) -> Quantity {
        match self {
            Self::Plan(plan) => plan.quantity(),
            Self::Import { quantity, .. } => quantity.clone(),
        }
    }

    pub fn scale(&self) -> Scale {
        match self {
            Self::Plan(_) => Scale::MICROSECONDS,
            Self::Import { scale, .. } => scale.clone(),
        }
    }

    pub fn is_import(&self) -> bool {
        matches!(self, Self::Import { .. })
    }
}

/// For messages about two sources that do not fit together.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.quantity(), self.scale()) {
            (Quantity::Unstated, Scale::Time { .. }) => f.write_str("time of no stated kind"),
            (Quantity::Unstated, Scale::Numbers { unit, .. }) => {
                f.write_str(unit.as_deref().unwrap_or("numbers of no stated unit"))
            }
            (quantity, Scale::Numbers { unit: None, .. }) => {
                write!(f, "{quantity} in no stated unit")
            }
            (quantity, Scale::Numbers { unit: Some(unit), .. }) if unit != quantity.to_string() => {
                write!(f, "{unit} of {quantity}")
            }
            (quantity, _) => quantity.fmt(f),
        }
    }
}
