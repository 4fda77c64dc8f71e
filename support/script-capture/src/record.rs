//! What scripts tell, as data.

use std::rc::Rc;

use xprof_core::{Nanos, Pid, Tally, Thread, Tid};
use xprof_waits::locks::futex::Variable;

use crate::{Fields, Kind, Stacks};

/// What a wait is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub kind: Kind,
    /// The kernel's word for it, or the name of a lock, a function or a listener.
    pub message: String,
    /// A lock's address, or a port.
    pub object: u64,
    /// A kernel lock's flags, or a futex's operation above the value that it expected.
    pub detail: u64,
    /// The variable that a futex lies in.
    pub variable: Option<Variable>,
}

impl Reason {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, message: String::new(), object: 0, detail: 0, variable: None }
    }
}

#[derive(Debug)]
pub struct Ended {
    pub thread: Thread,
    pub reason: Reason,
    pub start: Nanos,
    /// When the thread was woken; the end if it was not.
    pub ready: Nanos,
    pub end: Nanos,
}

/// A wait with all that was heard of it.
#[derive(Debug)]
pub struct Joined {
    pub wait: Ended,
    pub stacks: Option<Rc<Stacks>>,
    pub waker: Option<(Thread, Rc<Stacks>)>,
}

/// A listener, and its connections that were not accepted.
#[derive(Debug)]
pub struct Queue {
    pub listener: Reason,
    pub unaccepted: Tally,
    /// Those that are known to be shorter than `--min`, and are not in `unaccepted`.
    pub too_short: Tally,
    pub peak_depth: u64,
    pub backlog: u64,
}

#[derive(Debug)]
pub enum Record {
    Opened {
        time: Nanos,
        unix_time: Nanos,
    },
    Ready,
    Tick(Nanos),
    Closed(Nanos),
    Finished,
    Joined(Pid),
    Gone(Tid, Nanos),
    Running(Thread, Nanos),
    Ran(Thread, Nanos),
    Sample(Thread, Rc<Stacks>, u64),
    Began(Thread, Reason, Rc<Stacks>, Nanos),
    /// The user stack and the lock of a thread that the kernel listed as waiting at the start.
    Asleep(Tid, Reason, Rc<Stacks>),
    Ended(Ended),
    /// One whose script joined it, and the kind that the script summed it as.
    Wait(Joined, Kind),
    Accept(Ended),
    Waits(Thread, Reason, Rc<Stacks>, Tally),
    Waker {
        waker: Thread,
        woken: Tid,
        stacks: Rc<Stacks>,
        time: Nanos,
    },
    Short(Reason, Tally),
    All(Kind, Nanos),
    AllSamples(u64),
    Queue(Queue),
}

impl Record {
    /// One of those that every script prints in the same way.
    pub fn plain(word: &str, fields: &mut Fields) -> Option<Self> {
        Some(match word {
            "opened" => Self::Opened { time: fields.time()?, unix_time: fields.time()? },
            "ready" => Self::Ready,
            "tick" => Self::Tick(fields.time()?),
            "closed" => Self::Closed(fields.time()?),
            "finished" => Self::Finished,
            "joined" => Self::Joined(Pid(fields.number()?)),
            "all" => Self::All(fields.kind()?, fields.time()?),
            "all_samples" => Self::AllSamples(fields.number()?),
            _ => return None,
        })
    }
}
