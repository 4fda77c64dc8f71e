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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Label {
    OnCpu,
    /// The tracer missed an event, so all that is known is that the time passed.
    Unknown,
    /// An imported wait whose capture does not say why the thread waited.
    Waiting,
    /// An import that does not say what the thread did. It is not printed.
    Absent,
    Lock(String),
    Listener(String),
    OffCpu(State),
    /// One that a later xprof has recorded, as it is printed between the brackets.
    Other(String),
}

impl Label {
    /// The label that is printed as `text`.
    pub fn parse(text: &str) -> Option<Self> {
        let inner = text.strip_prefix('[')?.strip_suffix(']')?;
        match inner.split_once(": ") {
            Some(("lock", name)) => Some(Self::Lock(name.into())),
            Some(("listener", name)) => Some(Self::Listener(name.into())),
            // Other tools print `[unknown]` for a frame without a name.
            _ => (State::ALL.map(Self::OffCpu).into_iter())
                .chain([Self::OnCpu, Self::Waiting])
                .find(|label| label.kind() == inner),
        }
    }

    pub fn is_wait(&self) -> bool {
        !matches!(self, Self::OnCpu | Self::Absent)
    }

    /// The label without the name of its lock or listener.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::OnCpu => "on-cpu",
            Self::Unknown => "unknown",
            Self::Waiting => "off-cpu",
            Self::Absent => "none",
            Self::Lock(_) => "lock",
            Self::Listener(_) => "listener",
            Self::OffCpu(state) => state.name(),
            Self::Other(_) => "other",
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock(name) | Self::Listener(name) => write!(f, "[{}: {name}]", self.kind()),
            Self::Other(text) => write!(f, "[{text}]"),
            _ => write!(f, "[{}]", self.kind()),
        }
    }
}
