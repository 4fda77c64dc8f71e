//! The launched command: letting it run, ending it, and the exit status that follows from it.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::thread::sleep;
use std::time::{Duration, Instant};

use xprof_core::Failure;
use xprof_host::launch::{Held, Running};
use xprof_host::signals;

use crate::{Error, message, secrets};

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
/// How long a command that has been asked to end is waited for.
const GRACE: Duration = Duration::from_secs(5);

/// As a shell would need it, and without its secrets.
pub fn shown(words: &[OsString]) -> String {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned()));
    Vec::from_iter(secrets::masked(&words).iter().map(|word| message::quoted(word))).join(" ")
}

pub fn release(held: Held, words: &[OsString]) -> Result<Running, Error> {
    held.release().map_err(|error| {
        let (status, fix) = match error.kind() {
            ErrorKind::NotFound => {
                (NOT_FOUND, "check the name, or give its full path: sudo resets PATH")
            }
            _ => (
                CANNOT_RUN,
                "check that it is executable; under sudo it runs as you unless --as-root is given",
            ),
        };
        Error::WithStatus(
            Failure::new(format!("cannot run {}: {error}", shown(&words[..1])), fix),
            status,
        )
    })
}

/// A command after the window has closed.
pub struct Ending {
    command: Running,
    /// The signal that ended the window, if one did.
    signal: Option<i32>,
    timed_out: bool,
}

impl Ending {
    /// Asks the command to end, if it has not.
    pub fn begin(mut command: Running) -> Self {
        let stop = signals::stop_requested();
        let timed_out = stop.is_none() && command.exit_status().is_none();
        match stop {
            Some(stop) if stop.from_terminal => {}
            Some(stop) => command.signal(stop.signal),
            None => command.terminate(),
        }
        Self { command, signal: stop.map(|stop| stop.signal), timed_out }
    }

    pub fn status(mut self) -> u8 {
        let deadline = Instant::now() + GRACE;
        while self.command.exit_status().is_none()
            && Instant::now() < deadline
            && !signals::hurry_requested()
        {
            sleep(Duration::from_millis(5));
        }
        let own = self.command.exit_status();
        if own.is_none() {
            message::line(&format!(
                "note: the command (pid {}) has not ended, and is left running",
                self.command.pid()
            ));
        }
        if self.timed_out {
            0
        } else {
            own.or(self.signal.map(|signal| 128 + signal as u8)).unwrap_or(0)
        }
    }
}
