//! A child process for tests to look at.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use xprof_core::{Pid, State};

use crate::{launch, waiting};

pub struct Sleeper(Child);

impl Sleeper {
    /// Returns once it is asleep.
    pub fn start() -> Self {
        let mut command = Command::new("sleep");
        launch::tie_to_parent(command.arg("60"));
        let sleeper = Self(command.spawn().unwrap());
        let is_asleep = |it: &waiting::Waiting| it.name == "sleep" && it.state == State::Sleep;
        eventually(|| waiting::threads_of(sleeper.pid()).iter().any(is_asleep));
        sleeper
    }

    pub fn pid(&self) -> Pid {
        Pid(self.0.id())
    }

    pub fn signal(&self, signal: i32) {
        launch::signal_group(&self.0, signal);
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(20), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}
