//! The line that shows, on a terminal, that tracing is under way.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use xprof_core::Progress;

use crate::message;

const REDRAW_EVERY: Duration = Duration::from_millis(200);
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
const CLEAR_TO_END: &str = "\x1b[K";

pub struct StatusLine {
    enabled: bool,
    /// A launched command, or `--events`, writes to the terminal too. Then the line keeps to the right edge and
    /// leaves the cursor where it was, so that the command's output and prompts stay readable.
    shares_terminal: bool,
    drawn: Option<Instant>,
}

fn columns() -> usize {
    terminal_size::terminal_size_of(io::stderr()).map_or(80, |(width, _)| width.0.into())
}

impl StatusLine {
    pub fn new(shares_terminal: bool) -> Self {
        let enabled = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { enabled, shares_terminal, drawn: None }
    }

    pub fn update(&mut self, progress: &Progress) {
        let due = self
            .drawn
            .map_or(progress.elapsed >= REDRAW_EVERY.into(), |at| at.elapsed() >= REDRAW_EVERY);
        if due && !message::is_behind() {
            let seconds = Duration::from(progress.elapsed).as_secs_f64();
            let Progress { threads, stacks, lost, .. } = progress;
            self.show(&format!("{seconds:.1} s, threads {threads}, stacks {stacks}, lost {lost}"));
        }
    }

    pub fn show(&mut self, text: &str) {
        if !self.enabled {
            return;
        }
        let room = columns().saturating_sub(1);
        let text: String = text.chars().take(room).collect();
        let (line, eraser) = match self.shares_terminal {
            true => {
                let column = room - text.len().min(room) + 1;
                let at_edge =
                    |text: &str| format!("{SAVE_CURSOR}\x1b[{column}G{text}{RESTORE_CURSOR}");
                (at_edge(&text), at_edge(CLEAR_TO_END))
            }
            false => (format!("\r{text}"), format!("\r{CLEAR_TO_END}")),
        };
        message::status(&line, eraser);
        self.drawn = Some(Instant::now());
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.drawn.is_some() {
            message::raw("");
        }
    }
}
