//! Words for the user, on stderr. If stderr has gone, the report must still be written, so errors
//! are ignored here.
//!
//! A terminal can be stopped, and a log can go unread. So during a trace a thread does the writing, and
//! what it cannot get rid of is left out.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use xprof_core::Failure;
use xprof_formats::printable;

/// For `flush`, before other output that should come after the messages.
pub const BRIEFLY: Duration = Duration::from_millis(500);
/// For `flush`, before xprof exits.
pub const AT_EXIT: Duration = Duration::from_secs(5);

const MOST_QUEUED_BYTES: usize = 1 << 20;
/// A pipe takes a write of this size in one piece, so progress shows between two of them.
const WRITE_BYTES: usize = 4096;
const LEFT_OUT: &str = "note: some messages were left out, because nothing read them\n";

#[derive(Default)]
struct Queue {
    bytes: VecDeque<u8>,
    /// When the write that is going on began.
    writing_since: Option<Instant>,
    has_overflowed: bool,
}

impl Queue {
    fn is_behind(&self) -> bool {
        !self.bytes.is_empty() || self.writing_since.is_some()
    }
}

/// None while messages are written directly.
static QUEUE: Mutex<Option<Queue>> = Mutex::new(None);
/// What removes the status line that is on the screen, if one is.
static ERASER: Mutex<String> = Mutex::new(String::new());
static CHANGED: Condvar = Condvar::new();

fn queue() -> MutexGuard<'static, Option<Queue>> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From here on no message makes its caller wait.
pub fn detach() -> io::Result<()> {
    std::thread::Builder::new().name("messages".into()).spawn(write_queued)?;
    queue().get_or_insert_default();
    Ok(())
}

fn write_queued() {
    let mut guard = queue();
    loop {
        let Some(queued) = guard.as_mut().filter(|queue| !queue.bytes.is_empty()) else {
            guard = CHANGED.wait(guard).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        let piece = Vec::from_iter(queued.bytes.drain(..queued.bytes.len().min(WRITE_BYTES)));
        if queued.bytes.is_empty() && std::mem::take(&mut queued.has_overflowed) {
            queued.bytes.extend(LEFT_OUT.as_bytes());
        }
        queued.writing_since = Some(Instant::now());
        drop(guard);
        let _ = io::stderr().write_all(&piece);
        guard = queue();
        guard.iter_mut().for_each(|queue| queue.writing_since = None);
        CHANGED.notify_all();
    }
}

/// Whether some message has not been written yet.
pub fn is_behind() -> bool {
    queue().as_ref().is_some_and(Queue::is_behind)
}

/// Waits until all is written, or until one write has been stuck for as long as `patience`.
pub fn flush(patience: Duration) {
    let mut guard = queue();
    while let Some(queue) = guard.as_ref().filter(|queue| queue.is_behind()) {
        let Some(left) =
            patience.checked_sub(queue.writing_since.map_or(Duration::ZERO, |it| it.elapsed()))
        else {
            return;
        };
        guard = CHANGED.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0;
    }
}

/// Draws the status line. `eraser` is written before whatever comes next.
pub fn status(text: &str, eraser: String) {
    write(text, eraser);
}

pub fn raw(text: &str) {
    write(text, String::new());
}

fn write(text: &str, eraser: String) {
    let mut guard = queue();
    let mut pending = ERASER.lock().unwrap_or_else(PoisonError::into_inner);
    let text = std::mem::replace(&mut *pending, eraser) + text;
    match guard.as_mut() {
        Some(queue) if queue.bytes.len() > MOST_QUEUED_BYTES => queue.has_overflowed = true,
        Some(queue) => {
            queue.bytes.extend(text.as_bytes());
            CHANGED.notify_all();
        }
        None => drop(io::stderr().write_all(text.as_bytes())),
    }
}

pub fn line(text: &str) {
    raw(&(printable(text) + "\n"));
}

pub fn failure(failure: &Failure) {
    format!("xprof: {failure}").lines().for_each(line);
}

/// Tells of each failure but the last, which is the caller's to end with.
pub fn all_but_last(mut failures: Vec<Failure>) -> Result<(), Failure> {
    let last = failures.pop();
    failures.iter().for_each(failure);
    last.map_or(Ok(()), Err)
}

struct DebugLog(Instant);

impl log::Log for DebugLog {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if record.target().starts_with("xprof") || record.level() <= log::Level::Warn {
            line(&format!("debug: {:.3} s: {}", self.0.elapsed().as_secs_f64(), record.args()));
        }
    }

    fn flush(&self) {}
}

/// For `-vv`: xprof's own steps, and the warnings of the crates that it uses.
pub fn start_debug_log() {
    if log::set_logger(Box::leak(Box::new(DebugLog(Instant::now())))).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
}

/// A word as a shell would need it.
pub fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
