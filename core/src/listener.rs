//! Accept queues.

use serde::Serialize;

use crate::{Nanos, Pid, Tally, Tid};

/// The sockets that listen at one address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listener {
    pub name: String,
    /// Of all its connections, including those counted in the next two.
    pub tally: Tally,
    pub never_accepted: u64,
    pub queued_before_start: u64,
    /// The most connections that were queued on one of the sockets, and that socket's backlog.
    pub peak_depth: u64,
    pub backlog: Option<u64>,
    /// How often a connection found no room, if the tracer can tell.
    pub overflows: Option<u64>,
}

impl Listener {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.tally.merge(&other.tally);
        self.never_accepted = self.never_accepted.saturating_add(other.never_accepted);
        self.queued_before_start =
            self.queued_before_start.saturating_add(other.queued_before_start);
        (self.peak_depth, self.backlog) =
            (self.peak_depth, self.backlog).max((other.peak_depth, other.backlog));
        self.overflows = self.overflows.zip(other.overflows).map(|(a, b)| a.saturating_add(b));
    }
}

/// One accept, as it happens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Accept {
    pub time_unix_us: u64,
    pub process: String,
    pub pid: Pid,
    pub tid: Tid,
    /// None if the connection's arrival was not seen.
    pub latency_ns: Option<Nanos>,
    pub listener: String,
    /// Then the latency is a lower bound.
    pub queued_before_start: bool,
}
