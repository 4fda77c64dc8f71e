//! A process that a test started, with everything that it prints.

use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Outcome, Truth};

/// Only a hang takes this long, even in an emulated guest.
const PATIENCE: Duration = Duration::from_secs(240);
/// After a process has exited, how long its descendants may keep its output open.
const STRAGGLERS: Duration = Duration::from_secs(2);

/// Held to write a program, and to start a process. A child that was forked during the write would
/// keep the file open for writing, and the kernel then refuses to run it.
pub(crate) static FORKS: Mutex<()> = Mutex::new(());

/// Whether `holds` comes true before it is taken for a hang.
fn comes_true(mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}

/// Returns once `holds`, which `what` describes.
#[track_caller]
pub fn await_that(what: &str, holds: impl FnMut() -> bool) {
    assert!(comes_true(holds), "waited in vain until {what}");
}

/// The bytes so far, and whether that is all.
type Received = (Vec<u8>, bool);

#[derive(Clone, Default)]
struct Stream(Arc<(Mutex<Received>, Condvar)>);

impl Stream {
    fn follow(mut pipe: impl Read + Send + 'static) -> Self {
        let stream = Self::default();
        let shared = stream.0.clone();
        thread::spawn(move || {
            let mut chunk = vec![0; 1 << 16];
            loop {
                let length = pipe.read(&mut chunk).unwrap_or(0);
                let mut state = shared.0.lock().unwrap();
                state.0.extend(&chunk[..length]);
                state.1 = length == 0;
                shared.1.notify_all();
                if state.1 {
                    return;
                }
            }
        });
        stream
    }

    /// The text once `enough` holds, the stream has ended, or `limit` has passed.
    fn until(&self, limit: Duration, enough: impl Fn(&[u8]) -> bool) -> String {
        let more = |state: &mut Received| !state.1 && !enough(&state.0);
        let (state, _) =
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), limit, more).unwrap();
        String::from_utf8_lossy(&state.0).into()
    }
}

/// It has a process group of its own, which is killed when this is dropped.
pub struct Process {
    child: Child,
    stdout: Stream,
    stderr: Stream,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let spawned = FORKS.lock().map(|_held| command.spawn()).unwrap();
        let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, stdout: Stream::follow(stdout), stderr: Stream::follow(stderr) }
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    fn await_text(&self, stream: &Stream, wanted: &str) -> String {
        let text = stream.until(PATIENCE, |bytes| String::from_utf8_lossy(bytes).contains(wanted));
        let stderr = || self.stderr.until(STRAGGLERS, |_| false);
        assert!(text.contains(wanted), "{wanted:?} never came:\n{text}\nstderr:\n{}", stderr());
        text
    }

    pub fn await_stdout(&self, wanted: &str) -> Truth {
        Truth(self.await_text(&self.stdout, wanted))
    }

    pub fn await_stderr(&self, wanted: &str) {
        self.await_text(&self.stderr, wanted);
    }

    pub fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn go(&mut self) {
        self.type_in("\n");
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: no memory is passed, and the child is not reaped before this is dropped.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }

    /// Looks without reaping, so that the pid stays ours until the group has been killed.
    fn has_exited(&self) -> bool {
        // SAFETY: all zeros is a valid siginfo, which outlives the call.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            libc::waitid(libc::P_PID, self.child.id() as libc::id_t, &mut info, flags);
            info.si_pid() != 0
        }
    }

    fn end_group(&mut self) -> i32 {
        if self.child.stdin.take().is_some() {
            // SAFETY: as in `signal`; stdin is taken only here, so the child is not reaped yet.
            unsafe { libc::kill(-(self.child.id() as i32), libc::SIGKILL) };
        }
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| -status.signal().unwrap())
    }

    pub fn finish(mut self) -> Outcome {
        let so_far = || self.stderr.until(Duration::ZERO, |_| true);
        assert!(comes_true(|| self.has_exited()), "it hangs:\n{}", so_far());
        let [stdout, stderr] =
            [&self.stdout, &self.stderr].map(|stream| stream.until(STRAGGLERS, |_| false));
        Outcome { status: self.end_group(), stdout, stderr }
    }

    /// Lets a waiting workload run to its end.
    pub fn run_on(mut self) -> Truth {
        self.go();
        Truth(self.finish().expect_status(0).stdout)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end_group();
    }
}
