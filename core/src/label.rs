//! What a stretch of time was spent on: the leaf of every folded line.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a thread was off the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Ready to run, and waiting for a CPU.
    Runnable,
    Sleep,
    Io,
    /// An uninterruptible wait other than for I/O.
    Blocked,
    /// Stopped by a signal or a debugger, or frozen.
    Stopped,
}

impl State {
    pub const ALL: [Self; 5] =
        [Self::Runnable, Self::Sleep, Self::Io, Self::Blocked, Self::Stopped];

    pub fn name(self) -> &'static str {
        match self {
            Self::Runnable => "runnable",
            Self::Sleep => "sleep",
            Self::Io => "io",
            Self::Blocked => "blocked",
            Self::Stopped => "stopped",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Label {
    OnCpu,
    /// The tracer missed an event, so all that is known is that the time passed.
    Unknown,
    Lock(String),
    Listener(String),
    #[serde(untagged)]
    OffCpu(State),
}

impl Label {
    /// The label without the name of its lock or listener.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::OnCpu => "on-cpu",
            Self::Unknown => "unknown",
            Self::Lock(_) => "lock",
            Self::Listener(_) => "listener",
            Self::OffCpu(state) => state.name(),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock(name) | Self::Listener(name) => write!(f, "[{}: {name}]", self.kind()),
            _ => write!(f, "[{}]", self.kind()),
        }
    }
}
