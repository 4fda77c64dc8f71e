//! The tracer's process. Both its pipes are always being read, and it is always reaped.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use xprof_core::Failure;
use xprof_host::launch::{hasten, signal_group, tie_to_parent};

use crate::lines;

/// With this many lines unread, the tracer has to wait.
const MOST_UNREAD: usize = 100_000;
/// How long a tracer gets to take its probes out before it is killed, and then to die.
const GRACE: Duration = Duration::from_secs(3);
const FILLING_TIME: Duration = Duration::from_millis(5);
const LOOK_EVERY: Duration = Duration::from_millis(5);

pub fn find(name: &str) -> Option<PathBuf> {
    which::which(name).ok()
}

/// Explains an error in starting `program`.
pub fn cannot_run(program: &Path) -> impl Fn(io::Error) -> Failure + Copy {
    move |error| {
        Failure::new(
            format!("cannot run {} on a temporary file: {error}", program.display()),
            "check that it is executable, and that TMPDIR or /tmp is writable and has room",
        )
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Stdout(String),
    Stderr(String),
    /// Nothing came within the time given.
    Quiet,
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By itself, or by another's signal. All that it printed has been handed on.
    Exited(ExitStatus),
    /// It printed nothing on stdout for this long, and was ended.
    Hung(Duration),
    /// `abandon` ended it.
    Abandoned,
}

pub struct Tracer {
    child: Child,
    events: Receiver<Event>,
    ending: Option<Ending>,
    interrupted: bool,
    /// How long its stdout has been waited for. Time for which xprof was stopped does not count.
    silence: Duration,
    patience: Duration,
    script: Option<NamedTempFile>,
}

/// A pipe that is left to fill for a moment after a short read. FreeBSD's dtrace writes each frame by itself, and
/// waking a reader for every one would cost it more than all its other work.
struct Batched<R> {
    pipe: R,
    was_short: bool,
}

impl<R: Read> Read for Batched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.was_short {
            thread::sleep(FILLING_TIME);
        }
        let length = self.pipe.read(buffer)?;
        self.was_short = length < buffer.len() / 2;
        Ok(length)
    }
}

fn forward(
    pipe: Option<impl Read + Send + 'static>,
    event: fn(String) -> Event,
    events: SyncSender<Event>,
) -> io::Result<()> {
    let pipe = Batched { pipe: pipe.ok_or(io::ErrorKind::BrokenPipe)?, was_short: false };
    let send =
        move || lines(pipe).map_while(Result::ok).all(|line| events.send(event(line)).is_ok());
    thread::Builder::new().spawn(send).map(drop)
}

impl Tracer {
    /// Runs `COMMAND FILE`, where FILE holds `script` and only this user can read it. The
    /// tracer counts as hung once its stdout has been silent for as long as `patience`.
    pub fn start(mut command: Command, script: &str, patience: Duration) -> io::Result<Self> {
        let mut file = tempfile::Builder::new().prefix("xprof-script-").tempfile()?;
        file.write_all(script.as_bytes())?;
        command.arg(file.path());
        let mut tracer = Self::spawn(command, patience)?;
        tracer.script = Some(file);
        Ok(tracer)
    }

    /// For a tracer that needs no script.
    pub fn spawn(mut command: Command, patience: Duration) -> io::Result<Self> {
        command.env("LC_ALL", "C");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        tie_to_parent(&mut command);
        let (sender, events) = sync_channel(MOST_UNREAD);
        let mut tracer = Self {
            child: command.spawn()?,
            events,
            ending: None,
            interrupted: false,
            silence: Duration::ZERO,
            patience,
            script: None,
        };
        forward(tracer.child.stdout.take(), Event::Stdout, sender.clone())?;
        forward(tracer.child.stderr.take(), Event::Stderr, sender)?;
        Ok(tracer)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The script has been read, so its file goes. From now on the tracer gets only `patience`.
    ///
    /// It also gets priority. The kernel aborts a DTrace that a busy target keeps from reading its buffers for 30 s.
    pub fn is_armed(&mut self, patience: Duration) {
        if self.ending.is_none() {
            hasten(self.pid());
        }
        (self.script, self.patience) = (None, patience);
    }

    /// Once it has given `Ended`, it gives nothing else.
    pub fn next(&mut self, timeout: Duration) -> Event {
        if let Some(ending) = self.ending {
            return Event::Ended(ending);
        }
        let asked = Instant::now();
        let event = self.events.recv_timeout(timeout).unwrap_or_else(|error| {
            if error == RecvTimeoutError::Disconnected {
                self.ending = self.child.try_wait().ok().flatten().map(Ending::Exited);
                thread::sleep(timeout.min(LOOK_EVERY));
            }
            Event::Quiet
        });
        self.silence = match event {
            Event::Stdout(_) => Duration::ZERO,
            _ => self.silence + asked.elapsed().min(timeout),
        };
        if self.silence >= self.patience {
            self.end(Ending::Hung(self.patience));
        }
        self.ending.map_or(event, Event::Ended)
    }

    /// Asks it to print the rest and exit. Only once: dtrace takes a second signal as leave to quit.
    pub fn interrupt(&mut self) {
        if self.ending.is_none() && !std::mem::replace(&mut self.interrupted, true) {
            signal_group(&self.child, libc::SIGINT);
        }
    }

    /// Ends it without waiting for the rest.
    pub fn abandon(&mut self) {
        self.end(Ending::Abandoned);
    }

    fn end(&mut self, ending: Ending) {
        if self.ending.is_some() {
            return;
        }
        self.ending = Some(ending);
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            signal_group(&self.child, signal);
            signal_group(&self.child, libc::SIGCONT);
            let deadline = Instant::now() + GRACE;
            while Instant::now() < deadline {
                if !matches!(self.child.try_wait(), Ok(None)) {
                    return;
                }
                self.events.try_iter().take(MOST_UNREAD).for_each(drop);
                thread::sleep(LOOK_EVERY);
            }
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.abandon();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    fn shell(script: &str, patience: Duration) -> Tracer {
        Tracer::start(Command::new("sh"), script, patience).unwrap()
    }

    fn rest(tracer: &mut Tracer) -> (Vec<Event>, Ending) {
        let mut events = Vec::new();
        loop {
            match tracer.next(LOOK_EVERY) {
                Event::Ended(ending) => return (events, ending),
                Event::Quiet => {}
                event => events.push(event),
            }
        }
    }

    fn is_reaped(pid: u32) -> bool {
        // SAFETY: no memory is passed.
        unsafe { libc::waitpid(pid as i32, std::ptr::null_mut(), libc::WNOHANG) == -1 }
    }

    #[test]
    fn a_full_stderr_does_not_hold_up_stdout() {
        let (events, ending) = rest(&mut shell("seq 50000 >&2; echo done; exit 3", LONG));
        assert_eq!(events.len(), 50_001);
        assert!(events.contains(&Event::Stdout("done\n".into())));
        assert_eq!(ending, Ending::Exited(ExitStatus::from_raw(3 << 8)));
    }

    #[test]
    fn the_script_is_private_and_goes_once_the_tracer_is_armed() {
        let mut tracer = shell(r#"ls -l "$0""#, LONG);
        let Event::Stdout(listing) = tracer.next(LONG) else { panic!() };
        assert!(listing.starts_with("-rw------- "), "{listing}");
        let path = Path::new(listing.trim_end().rsplit(' ').next().unwrap());
        assert!(path.exists());
        tracer.is_armed(LONG);
        assert!(!path.exists());
    }

    #[test]
    fn it_is_interrupted_once() {
        let script =
            "trap 'echo stop; n=1' INT; echo up; until [ $n ]; do sleep 0.01; done; sleep 0.2";
        let mut tracer = shell(script, LONG);
        tracer.next(LONG);
        tracer.interrupt();
        assert_eq!(tracer.next(LONG), Event::Stdout("stop\n".into()));
        tracer.interrupt();
        assert_eq!(rest(&mut tracer), (vec![], Ending::Exited(ExitStatus::default())));
    }

    #[test]
    fn a_silent_tracer_that_ignores_signals_is_killed_and_reaped() {
        let mut tracer = shell("trap '' INT TERM; echo up; sleep 600", LONG);
        tracer.next(LONG);
        tracer.is_armed(LOOK_EVERY);
        assert_eq!(rest(&mut tracer).1, Ending::Hung(LOOK_EVERY));
        assert!(is_reaped(tracer.pid()));
    }

    #[test]
    fn time_in_which_nobody_listened_is_no_silence() {
        let mut tracer = shell("sleep 600", LOOK_EVERY * 4);
        thread::sleep(LOOK_EVERY * 8);
        assert_eq!(tracer.next(LOOK_EVERY), Event::Quiet);
    }

    #[test]
    fn dropping_reaps_it() {
        let pid = shell("sleep 600", LONG).pid();
        assert!(is_reaped(pid));
    }
}
