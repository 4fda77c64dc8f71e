//! Where the report goes, and in which formats.

pub mod file;
mod folder;
mod intervals;
pub mod push;
mod sink;
mod watch;
mod write;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use file::Readers;
pub use intervals::Intervals;
pub use sink::{stdout_outcome, to_stdout};
use xprof_formats::{Comparison, Format, View};

use crate::Error;
use crate::args::{self, Form};

/// Where a trace on a terminal is saved, so that it is never lost for want of an `-o`.
const DEFAULT_RECORDING: &str = "xprof.json";

#[derive(PartialEq)]
enum Place {
    Stdout,
    File(PathBuf),
    /// The file's predecessor is kept as `.old`.
    DefaultRecording,
}

impl Place {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdout => None,
            Self::File(path) => Some(path),
            Self::DefaultRecording => Some(DEFAULT_RECORDING.as_ref()),
        }
    }
}

pub struct Outputs {
    list: Vec<(Place, Format)>,
    pub view: View,
    /// The profile exists nowhere else, so it must be saved somehow, and its files are private.
    is_trace: bool,
}

/// The format that a file's name ends in, and the length of that ending.
fn ending_of(path: &Path) -> Option<(Format, usize)> {
    let name = path.to_string_lossy().to_ascii_lowercase();
    Format::ALL
        .iter()
        .find_map(|it| Some((it.0, it.2.iter().find(|ending| name.ends_with(**ending))?.len())))
}

/// Whether its name is that of a recording.
pub fn is_recording(path: &Path) -> bool {
    ending_of(path).is_some_and(|it| it.0 == Format::Recording)
}

fn format_of(path: &Path) -> Result<Format, Error> {
    ending_of(path).map(|it| it.0).or(file::is_stream(path).then_some(Format::Folded)).ok_or_else(
        || {
            let cause =
                format!("the name {} does not end in a format that xprof writes", path.display());
            let endings: Vec<&str> = Format::ALL.iter().flat_map(|it| it.2).copied().collect();
            Error::usage(cause, format!("end it in one of {}, or add --format", endings.join(" ")))
        },
    )
}

fn report_format(options: &args::Output) -> Option<Format> {
    match options.format? {
        Form::Report(format) => Some(format),
        Form::JsonLines => None,
    }
}

impl Outputs {
    /// Only those that `-o` names. Standard output is in the `usual` format unless one is given.
    fn named(options: &args::Output, usual: Format) -> Result<Self, Error> {
        let (mut list, format) = (Vec::new(), report_format(options));
        for path in &options.output {
            list.push(match path.to_str() {
                Some("-" | "/dev/stdout") => (Place::Stdout, format.unwrap_or(usual)),
                _ => (Place::File(path.clone()), format.map_or_else(|| format_of(path), Ok)?),
            });
        }
        let view = View {
            unit: options.unit,
            group_by: options.group_by.clone(),
            invert: options.invert,
            top: options.top.map(|rows| rows as usize),
            is_verbose: options.verbose > 0,
            ..View::default()
        };
        Ok(Self { list, view, is_trace: false })
    }

    /// Without `-o`, standard output in the format `alone`.
    fn at_least_one(options: &args::Output, usual: Format, alone: Format) -> Result<Self, Error> {
        if options.format == Some(Form::JsonLines) {
            return Err(Error::usage(
                "--format jsonl is for the lines of accept-latency --events",
                "add --events, or use --format json for the recording",
            ));
        }
        let mut outputs = Self::named(options, usual)?;
        if outputs.list.is_empty() {
            outputs.list.push((Place::Stdout, report_format(options).unwrap_or(alone)));
        }
        Ok(outputs)
    }

    fn can_invert(self) -> Result<Self, Error> {
        match !self.view.invert || self.list.iter().any(|(_, format)| format.can_invert()) {
            true => Ok(self),
            false => Err(Error::usage(
                "--invert applies to none of the outputs",
                "add -o with a .folded, .svg, .html or .speedscope.json file",
            )),
        }
    }

    pub fn for_report(options: &args::Output) -> Result<Self, Error> {
        let alone = if io::stdout().is_terminal() { Format::Summary } else { Format::Folded };
        Self::at_least_one(options, Format::Folded, alone)?.can_invert()
    }

    pub fn for_diff(options: &args::Output) -> Result<Self, Error> {
        let outputs = Self::at_least_one(options, Format::Summary, Format::Summary)?;
        if outputs.list.iter().any(|(_, format)| !Comparison::FORMATS.contains(format)) {
            let fix = "use .html, .svg, .csv or .folded, or --format summary";
            return Err(Error::usage("that format cannot hold a comparison", fix));
        }
        outputs.can_invert()
    }

    /// Files alone. Without `-o` they are recordings, unless the intervals are pushed and none is to be kept.
    fn for_intervals(tracing: &args::Tracing, events: bool) -> Result<Self, Error> {
        let options = &tracing.output;
        let mut outputs =
            if events { Self::named(options, Format::Folded) } else { Self::for_report(options) }?;
        if options.output.is_empty() && report_format(options).is_none() {
            let has_files = tracing.push.push.is_none() || tracing.keep.is_some();
            let recording = (Place::File(DEFAULT_RECORDING.into()), Format::Recording);
            outputs.list = Vec::from_iter(has_files.then_some(recording));
        } else if outputs.list.is_empty() {
            outputs.list.push((Place::Stdout, Format::Folded));
        }
        let is_file =
            |(place, _): &(Place, _)| matches!(place, Place::File(path) if !file::is_stream(path));
        if !outputs.list.iter().all(is_file) {
            return Err(Error::usage(
                "--every writes files, and not to standard output, a device or a pipe",
                "add -o FILE; each interval's start is put into that name",
            ));
        }
        Self { is_trace: true, ..outputs }.can_invert()
    }

    /// With `events`, stdout is theirs.
    pub fn for_trace(tracing: &args::Tracing, events: bool) -> Result<Self, Error> {
        let options = &tracing.output;
        if tracing.every.is_some() {
            return Self::for_intervals(tracing, events);
        }
        let format = report_format(options);
        let mut outputs = if events {
            Self::named(options, Format::Folded)?.can_invert()
        } else {
            Self::for_report(options)
        }?;
        outputs.is_trace = true;
        if events && (outputs.use_stdout() || outputs.list.is_empty() && format.is_some()) {
            return Err(Error::usage(
                "--events takes standard output, so the report cannot go there",
                "add -o FILE for the report; for events in JSON use --format jsonl",
            ));
        }
        if options.output.is_empty()
            && (events || outputs.shows_summary())
            && io::stdout().is_terminal()
        {
            outputs.list.push((Place::DefaultRecording, Format::Recording));
        }
        Ok(outputs)
    }

    fn readers(&self) -> Readers {
        if self.is_trace { Readers::Owner } else { Readers::Anyone }
    }

    fn shows_summary(&self) -> bool {
        self.list.contains(&(Place::Stdout, Format::Summary))
    }

    pub fn use_stdout(&self) -> bool {
        self.list.iter().any(|(place, _)| *place == Place::Stdout)
    }

    pub fn show_timeline(&self) -> bool {
        self.list.iter().any(|(_, format)| format.shows_timeline())
    }
}
