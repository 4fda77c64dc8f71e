//! Reads other tools' captures. docs/captures.md describes each format.
//!
//! A [`Kind`] is told from a file's start. Its reader takes one line at a time, and adds to the
//! `series` of a `collector`, one for each event or map. One series becomes the profile.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod aggregation;
mod amount;
mod babeltrace;
mod bcc;
mod bpftrace;
mod choice;
mod collector;
mod declined;
mod folded;
mod frames;
mod ftrace;
mod kind;
mod lines;
mod pending;
mod perf;
mod pprof;
mod series;
mod text;
mod trace;

use std::io::Read;

pub use declined::declined;
pub use kind::{KNOWN, Kind};
use xprof_core::{Failure, Nanos, Profile, TimeRange};
use xprof_names::KernelSymbols;

use crate::collector::Collector;

/// What `--input-unit` says that a capture's numbers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputUnit {
    Time(Nanos),
    /// Taken at this rate, if that is known.
    Samples {
        hz: Option<u32>,
    },
    /// Of a DTrace aggregation that has both samples and waits.
    Wall {
        hz: u32,
        wait: Nanos,
    },
}

#[derive(Default)]
pub struct Options {
    /// The event or map to read, in place of the main one.
    pub event: Option<String>,
    pub unit: Option<InputUnit>,
    pub range: Option<TimeRange>,
    pub kallsyms: Option<KernelSymbols>,
    /// Whether an event trace's waits get the stack that ended them.
    pub blame: bool,
}

/// The line means nothing in its format, or where it stands.
struct Unreadable;

trait Reader {
    /// `line` has no space at its end, and may be empty.
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable>;

    fn finish(self: Box<Self>, into: &mut Collector);
}

/// The profile, and why it is not whole if it is not. `start` is what `kind` was told from, and
/// `input` begins with it.
pub fn read(
    kind: Kind,
    start: &[u8],
    input: impl Read,
    name: &str,
    options: &Options,
) -> Result<(Profile, Option<Failure>), Failure> {
    if options.range.is_some() && !kind.has_times() {
        return Err(TimeRange::needs_times().about(name));
    }
    let mut collector = Collector::new(options);
    let Some(mut reader) = kind.line_reader(&lines::decoded(start)) else {
        let read = pprof::read(input, &mut collector).and_then(|()| collector.finish(kind, name));
        return read.map(|profile| (profile, None)).map_err(|failure| failure.about(name));
    };
    let outcome = lines::each(input, |number, line| {
        collector.line = number;
        if reader.line(line, &mut collector).is_err() && !text::is_prompt(line) {
            collector.skip(number);
        }
        !collector.has_refused()
    });
    let flaw = match outcome {
        Ok(()) => None,
        Err(lines::Stop::TooLong(failure)) => return Err(failure.about(name)),
        Err(lines::Stop::Broken(failure)) => Some(failure.about(name)),
    };
    reader.finish(&mut collector);
    match collector.finish(kind, name) {
        Ok(profile) => Ok((profile, flaw)),
        Err(failure) => Err(flaw.unwrap_or_else(|| failure.about(name))),
    }
}
