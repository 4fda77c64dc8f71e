//! The places that a profile can go to.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use xprof_core::{Failure, Profile};
use xprof_formats::{Format, View};
use xprof_host::memory;

use super::file::{self, Manner};
use super::watch::Watch;
use crate::message;

/// Writes a report. It is told the width of the terminal, if that is where it goes.
pub type Content<'a> = dyn Fn(Option<usize>, &mut dyn Write) -> io::Result<()> + 'a;

pub trait Sink {
    /// Whether its reader can keep xprof waiting for ever. Such sinks come last.
    fn may_stall(&self) -> bool;

    /// Gives what to tell the user about it. `watch` learns of each write that may stall.
    fn take(&self, content: &Content<'_>, watch: &Watch) -> Result<Option<String>, Failure>;
}

pub struct Stdout;

pub struct FileSink {
    pub path: PathBuf,
    pub manner: Manner,
}

impl Sink for Stdout {
    fn may_stall(&self) -> bool {
        true
    }

    fn take(&self, content: &Content<'_>, watch: &Watch) -> Result<Option<String>, Failure> {
        message::flush(message::BRIEFLY);
        let width = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let written = file::fill(watch.writer(io::stdout().lock()), |out| content(width, out));
        stdout_outcome("the report", written).map(|()| None)
    }
}

impl Sink for FileSink {
    fn may_stall(&self) -> bool {
        file::is_stream(&self.path)
    }

    fn take(&self, content: &Content<'_>, watch: &Watch) -> Result<Option<String>, Failure> {
        let Self { path, manner } = self;
        let written = match self.may_stall() {
            true => watch
                .during(|| file::open_stream(path))
                .and_then(|stream| file::fill(watch.writer(stream), |out| content(None, out))),
            false => file::write(path, *manner, |out| content(None, out)),
        };
        written.map_err(|error| cannot_write(path, &error))?;
        Ok(Some(format!("{} {}", if manner.keeps_old { "saved" } else { "wrote" }, path.display())))
    }
}

/// Writes a profile in a format. If that would pass the memory budget, it is written from a coarser copy.
pub fn render(
    profile: &Profile,
    format: Format,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (needed, most) = (format.working_bytes(profile), memory::budget().output());
    if needed <= most {
        return format.write(profile, view, out);
    }
    let bytes = profile.bytes() as f64 * most as f64 / (needed + profile.bytes()) as f64;
    let coarser = xprof_analysis::coarsened(profile, bytes as usize).finish(profile.run.clone());
    message::line(
        "note: This output would pass xprof's memory budget, so its rarest stacks are merged. A recording has them all.",
    );
    format.write(&coarser, view, out)
}

pub fn to_stdout(
    what: &str,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    stdout_outcome(what, file::fill(io::stdout().lock(), content))
}

pub fn stdout_outcome(what: &str, written: io::Result<()>) -> Result<(), Failure> {
    match written {
        // A reader such as `head` has had all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::new(
            format!("cannot write {what} to standard output: {error}"),
            "send it somewhere that has room",
        )),
        _ => Ok(()),
    }
}

pub fn how_to_draw(recording: &Path) -> String {
    let path = message::quoted(&recording.to_string_lossy());
    format!("saved {path}; draw it with: xprof report {path} -o flame.svg")
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    let fix = "give -o a file in a folder that exists, is writable and has room";
    Failure::new(format!("cannot write {}: {error}", path.display()), fix)
}
