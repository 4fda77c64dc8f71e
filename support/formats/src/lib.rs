//! Writes a profile, or the comparison of two, in each of xprof's formats, and reads recordings back.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod colours;
mod culprits;
mod diff;
mod findings;
mod fold;
mod folded;
mod functions;
mod grid;
mod groups;
mod input;
mod intervals;
mod lanes;
mod listeners;
mod measure;
pub mod otlp;
mod page;
pub mod pprof;
pub mod recording;
mod speedscope;
mod spreadsheet;
pub mod summary;
mod svg;
mod text;
mod trace_events;
mod view;

use std::io::{self, Write};

pub use diff::{Comparison, Normalise};
pub use input::Input;
pub use intervals::{Interval, local_time};
pub use listeners::event_line;
pub use text::{frame_name, printable};
pub use view::{GroupBy, Unit, View};
use xprof_core::{Profile, Sample, StackId};

/// Does the first on another thread, if one can be started.
fn side_by_side<A: Send, B>(first: impl Fn() -> A + Sync, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (thread, second) = (std::thread::Builder::new().spawn_scoped(scope, &first), second());
        let join = |it: std::thread::ScopedJoinHandle<A>| {
            it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        (thread.map_or_else(|_| first(), join), second)
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Folded,
    Svg,
    Html,
    Csv,
    Pprof,
    Speedscope,
    TraceEvents,
    Recording,
    Summary,
}

impl Format {
    /// Each with its name for `--format`, and the endings of its files. A longer ending comes first.
    pub const ALL: [(Self, &str, &[&str]); 9] = [
        (Self::Folded, "folded", &[".folded"]),
        (Self::Svg, "svg", &[".svg"]),
        (Self::Html, "html", &[".html"]),
        (Self::Csv, "csv", &[".csv"]),
        (Self::Pprof, "pprof", &[".pb.gz"]),
        (Self::Speedscope, "speedscope", &[".speedscope.json"]),
        (Self::TraceEvents, "trace", &[".trace.json"]),
        (Self::Recording, "json", &[".json"]),
        (Self::Summary, "summary", &[]),
    ];

    pub fn write(self, profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Folded => folded::write(profile, view, out),
            Self::Svg => svg::write(profile, view, out),
            Self::Html => page::write(profile, view, out),
            Self::Csv => spreadsheet::write(profile, view, out),
            Self::Pprof => pprof::write(profile, view, out),
            Self::Speedscope => speedscope::write(profile, view, out),
            Self::TraceEvents => trace_events::write(profile, view, out),
            Self::Recording => recording::write(profile, out),
            Self::Summary => out.write_all(summary::full(profile, view).as_bytes()),
        }
    }

    /// About how much memory writing it takes, beside the profile's own.
    pub fn working_bytes(self, profile: &Profile) -> usize {
        let (each_sample, each_frame) = match self {
            Self::Recording => (0, 0),
            Self::Csv => (96, 0),
            Self::Folded => (32, 3),
            Self::Summary => (96, 3),
            Self::Pprof => (512, 16),
            Self::Svg => (48, 2),
            Self::Html => (128, 3),
            Self::Speedscope | Self::TraceEvents => (512, 128),
        };
        let depth = |stack: StackId| profile.stacks[stack.0 as usize].len();
        let frames = |it: &Sample| {
            depth(it.stack) + it.context.waker.as_ref().map_or(0, |it| depth(it.stack))
        };
        profile.samples.iter().map(|sample| each_sample + each_frame * frames(sample)).sum()
    }

    /// What its reader should be told besides.
    pub fn caveat(self, profile: &Profile, view: &View) -> Option<String> {
        match self {
            Self::Folded => folded::caveat(profile, view),
            Self::TraceEvents => trace_events::caveat(profile),
            _ => None,
        }
    }

    pub fn shows_timeline(self) -> bool {
        matches!(self, Self::Html | Self::TraceEvents | Self::Recording)
    }

    pub fn can_invert(self) -> bool {
        matches!(self, Self::Folded | Self::Svg | Self::Html | Self::Speedscope)
    }
}
