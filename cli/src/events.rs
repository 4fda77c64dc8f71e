//! Prints `--events`. A thread does the writing, so that a slow reader cannot hold up the trace.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use xprof_core::{Accept, Failure, Loss, LossKind, Nanos, Profile};
use xprof_formats::event_line;
use xprof_host::signals;

/// With this much waiting for the reader, further events are left out.
const MOST_UNWRITTEN_BYTES: usize = 16 << 20;

pub struct Events {
    as_json: bool,
    lines: Sender<String>,
    writer: JoinHandle<io::Result<()>>,
    unwritten_bytes: Arc<AtomicUsize>,
    printed: u64,
}

impl Events {
    pub fn start(as_json: bool) -> Result<Self, Failure> {
        let (lines, to_write) = mpsc::channel::<String>();
        let unwritten_bytes = Arc::new(AtomicUsize::new(0));
        let unwritten = Arc::clone(&unwritten_bytes);
        let write = move |text: String| {
            io::stdout()
                .write_all(text.as_bytes())
                .map(|()| _ = unwritten.fetch_sub(text.len(), SeqCst))
        };
        let writer = thread::Builder::new()
            .spawn(|| to_write.into_iter().try_for_each(write))
            .map_err(|error| {
                Failure::new(
                    format!("cannot start a thread: {error}"),
                    "free some memory or processes",
                )
            })?;
        Ok(Self { as_json, lines, writer, unwritten_bytes, printed: 0 })
    }

    pub fn print(&mut self, accepts: &[Accept]) {
        if !accepts.is_empty() && self.unwritten_bytes.load(SeqCst) < MOST_UNWRITTEN_BYTES {
            let text: String =
                accepts.iter().map(|accept| event_line(accept, self.as_json)).collect();
            self.unwritten_bytes.fetch_add(text.len(), SeqCst);
            self.printed += accepts.len() as u64;
            // If the writer has ended, `finish` says why.
            let _ = self.lines.send(text);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.writer.is_finished()
    }

    /// Waits a moment for a reader that keeps up, so that what follows on stderr comes after.
    pub fn settle(&self) {
        for _ in
            (0..100).take_while(|_| self.unwritten_bytes.load(SeqCst) > 0 && !self.has_failed())
        {
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Adds the accepts that got no line to the profile's losses.
    pub fn account_for(&self, profile: &mut Profile) {
        let accepted: u64 =
            profile.listeners.iter().map(|each| each.tally.count - each.never_accepted).sum();
        let count = accepted.saturating_sub(self.printed);
        if count > 0 {
            profile.losses.push(Loss { kind: LossKind::NotInEvents, count, total_ns: Nanos::ZERO });
        }
    }

    /// Waits for the reader to take the rest, unless the user is in a hurry.
    pub fn finish(self) -> Result<(), Failure> {
        drop(self.lines);
        while !self.writer.is_finished() {
            if signals::hurry_requested() {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(2));
        }
        match self.writer.join() {
            // A reader such as `head` has had all that it wants.
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::new(
                format!("cannot write the events to standard output: {error}"),
                "send them somewhere that has room",
            )),
            _ => Ok(()),
        }
    }
}
