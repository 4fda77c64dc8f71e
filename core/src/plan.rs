//! What to measure, as data that any backend can read.
//!
//! Recordings and the captures of scripts hold the serialised form of `Plan` and `Detail`, which must
//! therefore stay readable.

use serde::{Deserialize, Serialize};

use crate::{Budget, Nanos, Quantity, State};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Plan {
    /// Samples running threads. Each sample stands for one period of CPU time.
    #[serde(rename = "oncpu")]
    OnCpu { hz: u32 },
    /// Times every wait in one of `states` that lasts at least `min_ns`.
    #[serde(rename = "offcpu")]
    OffCpu { states: Vec<State>, min_ns: Nanos },
    /// Times every wait, and divides each thread's measured CPU time among its samples.
    Wall { hz: u32, min_ns: Nanos },
    /// Times waits for locks, and calls of the named `functions`.
    #[serde(rename = "lockwait")]
    LockWait { scope: LockScope, functions: Vec<String>, idle: bool, min_ns: Nanos },
    /// Times connections from becoming acceptable until they are accepted. `port` narrows the TCP
    /// listeners and `path` the unix ones. Blame samples the acceptors at `hz`.
    AcceptLatency {
        families: Vec<SocketFamily>,
        port: Option<u16>,
        path: Option<String>,
        hz: Option<u32>,
        min_ns: Nanos,
    },
    /// Finds the critical path: of each call of the `functions`; else, given `slow_ns`, of each busy stretch; else of
    /// one thread. Only calls and stretches of at least `slow_ns` count. `thread` is an id or a name.
    Why { hz: u32, functions: Vec<String>, slow_ns: Option<Nanos>, thread: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LockScope {
    Both,
    Kernel,
    User,
    /// Only the plan's functions.
    Neither,
}

impl LockScope {
    pub fn has_kernel(self) -> bool {
        matches!(self, Self::Both | Self::Kernel)
    }

    pub fn has_user(self) -> bool {
        matches!(self, Self::Both | Self::User)
    }
}

/// What is recorded of each event besides its thread, stack and label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// The stack that ended the wait.
    pub blame: bool,
    /// When it was.
    pub timeline: bool,
    /// The database statement that it belongs to.
    pub queries: bool,
    /// The cgroup of its thread, which a backend may also record unasked.
    #[serde(skip)]
    pub cgroups: bool,
    /// Stacks are taken for only as many waits as this pays for.
    #[serde(skip)]
    pub budget: Option<Budget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SocketFamily {
    Unix,
    Tcp,
}

impl Plan {
    /// The command that runs this plan.
    pub fn name(&self) -> &'static str {
        match self {
            Self::OnCpu { .. } => "oncpu",
            Self::OffCpu { .. } => "offcpu",
            Self::Wall { .. } => "wall",
            Self::LockWait { .. } => "lockwait",
            Self::AcceptLatency { .. } => "accept-latency",
            Self::Why { .. } => "why",
        }
    }

    pub fn quantity(&self) -> Quantity {
        match self {
            Self::OnCpu { .. } => Quantity::OnCpu,
            Self::OffCpu { .. } => Quantity::OffCpu,
            Self::Wall { .. } => Quantity::Wall,
            Self::LockWait { .. } => Quantity::LockWait,
            Self::AcceptLatency { .. } => Quantity::AcceptLatency,
            Self::Why { .. } => Quantity::Path,
        }
    }

    pub fn hz(&self) -> Option<u32> {
        match *self {
            Self::OnCpu { hz } | Self::Wall { hz, .. } | Self::Why { hz, .. } => Some(hz),
            Self::AcceptLatency { hz, .. } => hz,
            _ => None,
        }
    }

    /// The time between two samples.
    pub fn period(&self) -> Option<Nanos> {
        self.hz().map(Nanos::period)
    }

    /// The off-CPU states that the plan reports.
    pub fn states(&self) -> &[State] {
        match self {
            Self::OffCpu { states, .. } => states,
            Self::Wall { .. } | Self::Why { .. } => &State::ALL,
            _ => &[],
        }
    }

    /// Whether it takes stacks as threads begin to wait.
    pub fn times_waits(&self) -> bool {
        matches!(
            self,
            Self::OffCpu { .. } | Self::Wall { .. } | Self::LockWait { .. } | Self::Why { .. }
        )
    }

    pub fn finds_path(&self) -> bool {
        matches!(self, Self::Why { .. })
    }

    /// Whether it watches that family's accept queues.
    pub fn watches(&self, family: SocketFamily) -> bool {
        matches!(self, Self::AcceptLatency { families, .. } if families.contains(&family))
    }

    /// The locks whose waits it times.
    pub fn locks(&self) -> LockScope {
        match *self {
            Self::LockWait { scope, .. } => scope,
            _ => LockScope::Neither,
        }
    }

    /// The patterns of the functions whose calls it times.
    pub fn functions(&self) -> &[String] {
        match self {
            Self::LockWait { functions, .. } | Self::Why { functions, .. } => functions,
            _ => &[],
        }
    }

    /// The shortest wait that the plan reports.
    pub fn min(&self) -> Nanos {
        match *self {
            Self::OnCpu { .. } | Self::Why { .. } => Nanos::ZERO,
            Self::OffCpu { min_ns, .. }
            | Self::Wall { min_ns, .. }
            | Self::LockWait { min_ns, .. }
            | Self::AcceptLatency { min_ns, .. } => min_ns,
        }
    }
}
