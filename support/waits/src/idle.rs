//! Tells waiting for work from waiting that holds work up.

use crate::locks::Kind;
use crate::{python_frame, starts_with_any};

/// PostgreSQL's wait events, and FreeBSD's wait messages.
const EVENTS: [&str; 9] = [
    "Activity:",
    "Client:ClientRead",
    "accept$",
    "kqread$",
    "pause$",
    "sigwait$",
    "ttyin$",
    "ucond$",
    "usem$",
];
/// A runtime's own housekeeping, whatever it sleeps in.
const RUNTIMES: [&str; 3] = ["runtime.sysmon$", "runtime.netpoll$", "runtime.stopm$"];
/// PostgreSQL waits for locks, replicas and slow clients in the calls in which it waits for work.
const SERVER_WAITS: [&str; 9] = [
    "ProcSleep$",
    "ProcWaitForSignal$",
    "LWLock",
    "ProcArrayEndTransaction$",
    "TransactionIdSetPageStatus$",
    "SyncRepWaitForLSN$",
    "ConditionVariableTimedSleep$",
    "secure_write$",
    "pg_sleep$",
];
/// System calls, as the C library names them, and the loop in which PostgreSQL accepts.
const CALLS: [&str; 9] = [
    "ServerLoop$",
    "accept$",
    "accept4$",
    "epoll_wait$",
    "epoll_pwait",
    "kevent$",
    "pause$",
    "sigsuspend$",
    "sigtimedwait$",
];
const KERNEL_FUNCTIONS: [&str; 12] = [
    "inet_csk_accept",
    "unix_accept",
    "kern_accept",
    "do_epoll_wait",
    "kern_kevent",
    "sigsuspend",
    "kern_sigsuspend",
    "do_sigtimedwait",
    "do_sys_pause",
    "x64_sys_pause",
    "n_tty_read",
    "kthread$",
];
const POLLS: [&str; 4] = ["do_epoll_wait", "ep_poll", "do_sys_poll", "do_select"];

/// What would come through the descriptor that a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// A connection, a client's next request, a key or an event.
    Work,
    /// Something that the thread has asked for, or room for what it sends.
    Answer,
    /// Bytes from its own process. An event loop wakes itself that way.
    OwnWord,
}

/// What is known of a sleep. Names are leaf first.
#[derive(Default)]
pub struct Sleep<'a> {
    pub event: Option<&'a str>,
    pub lock: Option<Kind>,
    pub expected: Option<Expected>,
    pub user: &'a [&'a str],
    pub kernel: &'a [&'a str],
}

fn has_any(names: &[&str], starts: &[&str]) -> bool {
    names.iter().any(|name| starts_with_any(name, starts))
}

impl Sleep<'_> {
    /// gunicorn's first process waits for signals on a pipe of its own.
    fn is_in_supervisor(&self) -> bool {
        self.user.iter().find_map(|name| python_frame(name)).is_some_and(|(function, file)| {
            file.ends_with("/gunicorn/arbiter.py") && function.ends_with("sleep")
        })
    }

    pub fn is_idle(&self) -> bool {
        let is_idle_event = self.event.is_some_and(|event| starts_with_any(event, &EVENTS));
        if self.event.is_some_and(|event| event.contains(':')) {
            return is_idle_event;
        }
        match (self.lock, self.expected) {
            _ if has_any(self.user, &RUNTIMES) || self.is_in_supervisor() => true,
            _ if has_any(self.user, &SERVER_WAITS) => false,
            (Some(kind), _) => kind.is_idle() || kind == Kind::Semaphore,
            (None, Some(Expected::OwnWord)) => has_any(self.kernel, &POLLS),
            (None, Some(expected)) => expected == Expected::Work,
            (None, None) => {
                // A cancellable call may have a few frames of its own.
                let innermost = &self.user[..self.user.len().min(4)];
                is_idle_event
                    || has_any(innermost, &CALLS)
                    || has_any(self.kernel, &KERNEL_FUNCTIONS)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_evidence_decides() {
        let in_epoll = || Sleep { user: &["epoll_wait"], kernel: &["ep_poll"], ..Sleep::default() };
        for (sleep, is_idle) in [
            (in_epoll(), true),
            (Sleep { expected: Some(Expected::Answer), ..in_epoll() }, false),
            (Sleep { expected: Some(Expected::OwnWord), ..in_epoll() }, true),
            (Sleep { expected: Some(Expected::OwnWord), ..Sleep::default() }, false),
            (Sleep { event: Some("Lock:tuple"), ..in_epoll() }, false),
            (Sleep { event: Some("Client:ClientRead"), ..Sleep::default() }, true),
            (Sleep { event: Some("kqread"), ..Sleep::default() }, true),
            (Sleep { user: &["epoll_wait", "WaitLatch", "ProcSleep"], ..in_epoll() }, false),
            (Sleep { event: Some("usem"), user: &["LWLockAcquire"], ..Sleep::default() }, false),
            (Sleep { lock: Some(Kind::Mutex), event: Some("ucond"), ..Sleep::default() }, false),
            (Sleep { lock: Some(Kind::Semaphore), ..Sleep::default() }, true),
            (Sleep { user: &["nanosleep", "accept_order"], ..Sleep::default() }, false),
        ] {
            assert_eq!(sleep.is_idle(), is_idle, "{:?} {:?}", sleep.event, sleep.expected);
        }
    }
}
