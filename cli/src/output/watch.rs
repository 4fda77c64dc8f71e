//! Watches the outputs whose reader can stop reading: a terminal after Ctrl-S, or a pipe.
//!
//! xprof waits for such a reader, which may be a pager. But meanwhile it saves the recording elsewhere, and
//! a signal ends it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use xprof_host::signals;

use super::sink::how_to_draw;
use crate::message;

const STALLED_AFTER: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// When the write that is going on began.
#[derive(Default)]
pub struct Watch(Mutex<Option<Instant>>);

struct Watched<'a, W>(&'a Watch, W);

impl<W: Write> Write for Watched<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.during(|| self.1.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.during(|| self.1.flush())
    }
}

impl Watch {
    fn replace(&self, since: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = since;
    }

    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        self.replace(Some(Instant::now()));
        let result = call();
        self.replace(None);
        result
    }

    pub fn writer(&self, out: impl Write) -> impl Write {
        Watched(self, out)
    }

    fn is_stalled(&self) -> bool {
        let since = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        since.is_some_and(|since| since.elapsed() > STALLED_AFTER)
    }

    /// Runs `write`. If that stalls, `save` is called once, and its file is removed again when all is written.
    pub fn guard<T>(
        &self,
        save: impl FnOnce() -> Option<PathBuf> + Send,
        write: impl FnOnce() -> T,
    ) -> T {
        let ((running, ended), requests) = (channel::<()>(), signals::requests());
        let look = move || {
            let (mut save, mut saved) = (Some(save), None);
            while ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                if !self.is_stalled() {
                    continue;
                }
                saved = saved.or_else(|| save.take()?());
                if let Some(stop) =
                    signals::stop_requested().filter(|_| signals::requests() > requests)
                {
                    message::line("xprof: the report is cut short, because nothing was reading it");
                    saved.iter().for_each(|path| message::line(&how_to_draw(path)));
                    message::flush(message::BRIEFLY);
                    signals::exit_as_if_by(stop.signal);
                }
            }
            saved.into_iter().for_each(|path| drop(std::fs::remove_file(path)));
        };
        thread::scope(|scope| {
            drop(thread::Builder::new().spawn_scoped(scope, look));
            let _running = running;
            write()
        })
    }
}
