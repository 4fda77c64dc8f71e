//! The threads that are waiting now. One that waits through a whole trace fires no probe, so only
//! asking the kernel finds it.

#[cfg(not(target_os = "macos"))]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
mod system;
#[cfg(target_os = "macos")]
use crate::macos as system;

#[cfg(target_os = "linux")]
pub use system::thread;
use xprof_core::{Pid, State, Tid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub tid: Tid,
    pub name: String,
    pub state: State,
    /// FreeBSD's wait message or lock name, of which it gives the first 8 bytes.
    pub message: Option<String>,
    /// Function names, leaf first. Empty if the kernel will not say.
    pub kernel_stack: Vec<String>,
    /// The first arguments of its system call, which only Linux tells.
    pub arguments: Option<[u64; 3]>,
}

/// The threads of a process that are neither running, runnable nor dead.
pub fn threads_of(pid: Pid) -> Vec<Waiting> {
    system::threads_of(pid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sleeper::{Sleeper, eventually};

    #[test]
    fn a_child_sleeps_then_stops_then_is_gone() {
        let sleeper = Sleeper::start();
        let states = || threads_of(sleeper.pid()).iter().map(|it| it.state).collect::<Vec<_>>();
        assert_eq!(states(), [State::Sleep]);
        assert_eq!(threads_of(sleeper.pid())[0].name, "sleep");
        sleeper.signal(libc::SIGSTOP);
        eventually(|| states() == [State::Stopped]);
        sleeper.signal(libc::SIGKILL);
        eventually(|| !crate::process::is_running(sleeper.pid()));
        assert_eq!(states(), []);
    }

    #[test]
    fn each_thread_has_its_own_name() {
        let (_held, never) = std::sync::mpsc::channel::<()>();
        std::thread::Builder::new().name("a) waiter".into()).spawn(move || never.recv()).unwrap();
        eventually(|| threads_of(Pid(std::process::id())).iter().any(|it| it.name == "a) waiter"));
    }
}
