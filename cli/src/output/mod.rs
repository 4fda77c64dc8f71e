//! Where the report goes, and in which formats.

pub mod file;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use xprof_core::{Detail, Failure, Plan, Profile};
use xprof_formats::{Format, View, summary};

use crate::args::{self, Form};
use crate::{Error, message};

/// Where a trace on a terminal is saved, so that it is never lost for want of an `-o`.
const DEFAULT_RECORDING: &str = "xprof.json";
/// These end like a recording, but name other tools' formats.
const FOREIGN_ENDINGS: [&str; 2] = [".speedscope.json", ".trace.json"];

#[derive(PartialEq)]
enum Place {
    Stdout,
    File(PathBuf),
    /// The file's predecessor is kept as `.old`.
    DefaultRecording,
}

pub struct Outputs {
    list: Vec<(Place, Format)>,
    view: View,
    /// The profile exists nowhere else, so it must be saved somehow.
    rescues: bool,
}

fn format_of(path: &Path) -> Result<Format, Error> {
    let name = path.to_string_lossy().to_lowercase();
    let extension =
        name.rsplit_once('.').filter(|_| !FOREIGN_ENDINGS.iter().any(|end| name.ends_with(end)));
    match extension.map(|(_, extension)| extension) {
        Some("svg") => Ok(Format::Svg),
        Some("json") => Ok(Format::Recording),
        Some("folded") => Ok(Format::Folded),
        _ if file::is_stream(path) => Ok(Format::Folded),
        _ => {
            let cause =
                format!("the name {} does not end in a format that xprof writes", path.display());
            Err(Error::usage(cause, "end it in .folded, .svg or .json, or add --format"))
        }
    }
}

fn report_format(options: &args::Output) -> Option<Format> {
    match options.format? {
        Form::Report(format) => Some(format),
        Form::JsonLines => None,
    }
}

impl Outputs {
    /// Only those that `-o` names.
    fn named(options: &args::Output, format: Option<Format>) -> Result<Self, Error> {
        let mut list = Vec::new();
        for path in &options.output {
            list.push(match path.to_str() {
                Some("-" | "/dev/stdout") => (Place::Stdout, format.unwrap_or(Format::Folded)),
                _ => (Place::File(path.clone()), format.map_or_else(|| format_of(path), Ok)?),
            });
        }
        let view = View { unit: options.unit, group_by: options.group_by.clone(), width: None };
        Ok(Self { list, view, rescues: false })
    }

    pub fn for_report(options: &args::Output) -> Result<Self, Error> {
        if options.format == Some(Form::JsonLines) {
            return Err(Error::usage(
                "--format jsonl is for the lines of accept-latency --events",
                "add --events, or use --format json for the recording",
            ));
        }
        let mut outputs = Self::named(options, report_format(options))?;
        if outputs.list.is_empty() {
            let usual = if io::stdout().is_terminal() { Format::Summary } else { Format::Folded };
            outputs.list.push((Place::Stdout, report_format(options).unwrap_or(usual)));
        }
        Ok(outputs)
    }

    /// With `events`, stdout is theirs.
    pub fn for_trace(options: &args::Output, events: bool) -> Result<Self, Error> {
        let format = report_format(options);
        let mut outputs =
            if events { Self::named(options, format) } else { Self::for_report(options) }?;
        outputs.rescues = true;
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

    fn shows_summary(&self) -> bool {
        self.list.contains(&(Place::Stdout, Format::Summary))
    }

    pub fn use_stdout(&self) -> bool {
        self.list.iter().any(|(place, _)| *place == Place::Stdout)
    }

    pub fn keep_recording(&self) -> bool {
        self.list.iter().any(|(_, format)| *format == Format::Recording)
    }

    /// Refuses a view that such a profile cannot give.
    pub fn suit(&self, plan: &Plan, detail: Detail) -> Result<(), Failure> {
        self.view.check(plan, detail)
    }

    /// Refuses, before any work is done, an `-o` that could not be written.
    pub fn check(&self) -> Result<(), Failure> {
        self.list.iter().try_for_each(|(place, _)| match place {
            Place::File(path) => file::check(path).map_err(|error| cannot_write(path, &error)),
            Place::Stdout | Place::DefaultRecording => Ok(()),
        })
    }

    /// Writes every output that it can. If one fails, the recording is saved somewhere else.
    /// `told` are the notices that the user has seen.
    pub fn write(&self, profile: &Profile, told: &[String]) -> Result<(), Failure> {
        let (mut failures, mut saved, mut news) = (Vec::new(), false, Vec::new());
        for (place, format) in &self.list {
            match self.write_one(profile, place, *format) {
                Ok(said) => {
                    saved |= *format == Format::Recording && said.is_some();
                    news.extend(said);
                }
                Err(failure) => failures.push((place, failure)),
            }
        }
        if !self.shows_summary() {
            message::raw(&summary::brief(profile, told));
        }
        if self.list.iter().any(|(_, format)| *format == Format::Folded) {
            news.extend(
                xprof_formats::caveats(profile, &self.view).map(|caveat| format!("note: {caveat}")),
            );
        }
        if !failures.is_empty() && !saved && self.rescues {
            match file::rescue(|out| Format::Recording.write(profile, &self.view, out)) {
                Ok(path) => {
                    news.push(how_to_draw(&path));
                    failures.retain(|(place, _)| **place != Place::DefaultRecording);
                }
                Err(error) => {
                    news.push(format!("the recording could not be saved elsewhere either: {error}"))
                }
            }
        }
        news.iter().for_each(|line| message::line(line));
        let last = failures.pop();
        failures.iter().for_each(|(_, failure)| message::failure(failure));
        last.map_or(Ok(()), |(_, failure)| Err(failure))
    }

    /// Gives what to tell the user about it.
    fn write_one(
        &self,
        profile: &Profile,
        place: &Place,
        format: Format,
    ) -> Result<Option<String>, Failure> {
        let content = |out: &mut dyn Write| format.write(profile, &self.view, out);
        match place {
            Place::File(path) => {
                file::write(path, false, content).map_err(|error| cannot_write(path, &error))?;
                Ok(Some(format!("wrote {}", path.display())))
            }
            Place::DefaultRecording => {
                let path = Path::new(DEFAULT_RECORDING);
                file::write(path, true, content).map_err(|error| cannot_write(path, &error))?;
                Ok(Some(how_to_draw(path)))
            }
            Place::Stdout => {
                let width =
                    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
                let mut out = BufWriter::new(io::stdout().lock());
                match format
                    .write(profile, &View { width, ..self.view.clone() }, &mut out)
                    .and_then(|()| out.flush())
                {
                    // A reader such as `head` has had all that it wants.
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                        Err(cannot_write(Path::new("standard output"), &error))
                    }
                    _ => Ok(None),
                }
            }
        }
    }
}

fn how_to_draw(recording: &Path) -> String {
    let path = message::quoted(&recording.to_string_lossy());
    format!("saved {path}; draw it with: xprof report {path} -o flame.svg")
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    let fix = "give -o a file in a folder that exists, is writable and has room";
    Failure::new(format!("cannot write {}: {error}", path.display()), fix)
}
