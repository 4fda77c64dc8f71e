//! Who kept a thread waiting.

use crate::{Nanos, Pid, StackId, Tid};

/// What a waker had to do with a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// It ended the wait, or kept a connection waiting.
    #[default]
    Woke,
    /// It held the lock. Its stack is the one in which it let go.
    Held,
    /// It still held the lock at the end. Its stack is the one that it was in then.
    Holds,
    /// It had the CPU.
    Ran,
}

/// A thread, a process, or something that stands in for one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Waker {
    /// A process's name, or a word in brackets such as `[timer]` or `[throttled]`.
    pub process: String,
    pub pid: Option<Pid>,
    pub stack: StackId,
    pub role: Role,
    /// The thread's id and name.
    pub thread: Option<(Tid, String)>,
    /// As in [`crate::Thread`].
    pub title: String,
    /// Of a database's backend, such as `idle in transaction`.
    pub state: Option<String>,
    /// Its latest statement, without literals.
    pub query: Option<String>,
}

impl Waker {
    pub const UNKNOWN: &str = "[unknown]";
    pub const THROTTLED: &str = "[throttled]";
    /// A CPU that had nothing to do, and was yet to notice the thread.
    pub const IDLE: &str = "[idle]";

    /// With nothing more known.
    pub fn new(process: impl Into<String>, pid: Option<Pid>, stack: StackId) -> Self {
        let (role, thread, title, state, query) = Default::default();
        Self { process: process.into(), pid, stack, role, thread, title, state, query }
    }
}

/// Threads that were seen to wait for one another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standstill {
    /// Each waits for the next. In a deadlock the last waits for the first; otherwise it holds the rest up.
    pub members: Vec<Member>,
    pub is_deadlock: bool,
    /// All the threads that waited, whether or not they are members.
    pub waiters: u64,
    /// How long the oldest of them had waited within the window.
    pub length: Nanos,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub who: Waker,
    /// An object, as in [`crate::Profile::objects`].
    pub waits_for: Option<String>,
}

impl Standstill {
    /// Whether `other` is another sight of the same deadlock, or of the same holder with the same lock.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let essence = |it: &Self| {
            let tid = |member: &Member| member.who.thread.as_ref().map(|thread| thread.0);
            match &it.members[..] {
                [.., waiter, holder] if !it.is_deadlock => (tid(holder), waiter.waits_for.clone()),
                members => (members.iter().filter_map(tid).min(), None),
            }
        };
        self.is_deadlock == other.is_deadlock && essence(self) == essence(other)
    }

    pub(crate) fn weight(&self) -> (bool, u64) {
        (self.is_deadlock, self.length.0.saturating_mul(self.waiters))
    }
}
