//! The requests that the tests trace with. Each is for the whole machine until it is narrowed.

use xprof_core::{Budget, Detail, LockScope, Nanos, Pid, Plan, Request, SocketFamily, State, Tree};

fn request(plan: Plan) -> Request {
    Request::new(plan, Detail::default(), Default::default(), Default::default())
}

pub fn oncpu() -> Request {
    request(Plan::OnCpu { hz: 99 })
}

pub fn offcpu() -> Request {
    offcpu_of(&State::ALL, 0)
}

pub fn offcpu_of(states: &[State], min: u64) -> Request {
    request(Plan::OffCpu { states: states.to_vec(), min_ns: Nanos(min) })
}

pub fn wall() -> Request {
    request(Plan::Wall { hz: 99, min_ns: Nanos::ZERO })
}

pub fn lockwait(scope: LockScope) -> Request {
    let functions = Vec::from_iter((scope == LockScope::Neither).then(|| "timed".into()));
    request(Plan::LockWait { scope, functions, idle: false, min_ns: Nanos::ZERO })
}

pub fn accept_latency(port: Option<u16>) -> Request {
    let families = vec![SocketFamily::Tcp, SocketFamily::Unix];
    request(Plan::AcceptLatency { families, port, path: None, hz: None, min_ns: Nanos::ZERO })
}

/// A wake-up is timed by a hook on the first, and by the scheduler's stamp on the second.
pub const OLD_KERNEL: &str = "6.12.1";
pub const NEW_KERNEL: &str = "7.3.0";

/// The options of the command line.
pub trait Options {
    fn blame(self) -> Self;
    fn timeline(self) -> Self;
    fn overhead(self, ppm: u32) -> Self;
    fn duration(self, ns: u64) -> Self;
    /// The test itself says where the seams lie.
    fn in_intervals(self) -> Self;
    fn pid(self, pid: u32) -> Self;
    fn kernel(self, release: &str) -> Self;
}

impl Options for Request {
    fn blame(self) -> Self {
        Self { detail: Detail { blame: true, ..self.detail }, ..self }
    }

    fn timeline(self) -> Self {
        Self { detail: Detail { timeline: true, ..self.detail }, ..self }
    }

    fn overhead(self, ppm: u32) -> Self {
        Self { detail: Detail { budget: Some(Budget(ppm)), ..self.detail }, ..self }
    }

    fn duration(self, ns: u64) -> Self {
        Self { duration: Some(Nanos(ns)), ..self }
    }

    fn in_intervals(self) -> Self {
        Self { every: Some(Nanos::MAX), ..self }
    }

    fn pid(mut self, pid: u32) -> Self {
        self.target.tree = Some(Tree { roots: vec![Pid(pid)], follow_children: true, held: false });
        self
    }

    fn kernel(mut self, release: &str) -> Self {
        self.host.kernel = release.into();
        self
    }
}
