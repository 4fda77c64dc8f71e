//! What a wait is for, as the scripts number it. Captures hold the numbers, so none may change.

use xprof_core::{Plan, State};

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $number:literal $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($(#[$doc])* $kind = $number,)*
        }

        impl Kind {
            /// With their names in scripts.
            pub const ALL: &[(Self, &str)] = &[$((Self::$kind, $name),)*];
        }
    };
}

kinds! {
    Runnable = 1 "RUNNABLE",
    Sleep = 2 "SLEEP",
    Io = 3 "IO",
    Blocked = 4 "BLOCKED",
    Stopped = 5 "STOPPED",
    /// No wait, but likewise added up.
    OnCpu = 6 "ON_CPU",
    Mutex = 10 "MUTEX",
    ReadLock = 11 "READ_LOCK",
    WriteLock = 12 "WRITE_LOCK",
    Semaphore = 13 "SEMAPHORE",
    Condvar = 14 "CONDVAR",
    /// A wait for a word of memory to change, on which any lock can be built.
    Word = 15 "WORD",
    /// The same, with the value that glibc's mutexes have when there are waiters.
    ContendedWord = 16 "CONTENDED_WORD",
    Sysv = 17 "SYSV",
    Flock = 18 "FLOCK",
    Fcntl = 19 "FCNTL",
    /// A wait for events on files, which may be for one of PostgreSQL's locks.
    Latch = 20 "LATCH",
    /// The message is the probe's name and the lock's.
    Lockstat = 21 "LOCKSTAT",
    Function = 22 "FUNCTION",
    /// Any wait on one of Linux's futexes, with its call's arguments.
    Futex = 23 "FUTEX",
    /// From Linux's tracepoints of contention. The message is the lock's name.
    KernelLock = 24 "KERNEL_LOCK",
    UnixQueue = 30 "UNIX_QUEUE",
    TcpQueue = 31 "TCP_QUEUE",
    /// A connection that was queued before the trace.
    UnixEarlier = 32 "UNIX_EARLIER",
    TcpEarlier = 33 "TCP_EARLIER",
}

const STATES: [(Kind, State); 5] = [
    (Kind::Runnable, State::Runnable),
    (Kind::Sleep, State::Sleep),
    (Kind::Io, State::Io),
    (Kind::Blocked, State::Blocked),
    (Kind::Stopped, State::Stopped),
];

impl Kind {
    pub fn numbered(number: u8) -> Option<Self> {
        Self::ALL.iter().map(|entry| entry.0).find(|&kind| kind as u8 == number)
    }

    /// Those that a plan can meet.
    pub fn used_by(plan: &Plan) -> impl Iterator<Item = (&'static str, Self)> {
        let is_used = move |kind: Self| match plan {
            Plan::OnCpu { .. } => false,
            Plan::AcceptLatency { .. } => kind.is_queue(),
            Plan::LockWait { .. } => !kind.is_queue() && kind != Self::OnCpu,
            Plan::Wall { .. } | Plan::Why { .. } => kind <= Self::OnCpu,
            Plan::OffCpu { .. } => kind.state().is_some(),
        };
        Self::ALL.iter().map(|&(kind, name)| (name, kind)).filter(move |entry| is_used(entry.1))
    }

    pub fn of(state: State) -> Self {
        STATES.iter().find(|pair| pair.1 == state).map_or(Self::Sleep, |pair| pair.0)
    }

    pub fn state(self) -> Option<State> {
        STATES.iter().find(|pair| pair.0 == self).map(|pair| pair.1)
    }

    pub fn is_queue(self) -> bool {
        self >= Self::UnixQueue
    }
}
