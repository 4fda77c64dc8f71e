//! The public interface for Rust programs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use xprof_core::{
    self as model, Failure, LockScope, Nanos, Pid, Profile, Request, SocketFamily, State, Tree,
};
use xprof_formats::{Format, View};
use xprof_host::{binary, machine};

use crate::{Error, backends, plan, target};

const TICK: Duration = Duration::from_millis(100);

/// What to measure. Each is the command of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Plan {
    /// Where threads run.
    OnCpu,
    /// Where threads wait.
    OffCpu,
    /// Both, adding up to each thread's elapsed time.
    Wall,
    /// Which locks threads wait for.
    LockWait,
    /// How long connections wait to be accepted.
    AcceptLatency,
}

/// Which processes to trace. The calling process is never among them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// This process and its descendants. The trace ends early once all have exited.
    Pid(u32),
    /// Every process of this name.
    Exec(OsString),
    /// Every process that runs this executable.
    Binary(PathBuf),
    /// Every process in this cgroup and below.
    Cgroup(PathBuf),
    /// The whole machine.
    Machine,
}

/// All that a trace found.
#[derive(Clone, Debug)]
pub struct Recording(Profile);

/// Why a trace failed. Its text gives the cause and the fix.
#[derive(Clone, Debug)]
pub struct TraceError {
    failure: Failure,
    partial: Option<Box<Recording>>,
}

/// Traces for `duration`, and returns when the frames have their names.
///
/// It needs the privileges that `xprof doctor` checks. It raises the process's limit on open files,
/// handles no signals, and asks no debuginfod server.
pub fn trace(plan: Plan, target: &Target, duration: Duration) -> Result<Recording, TraceError> {
    let start = || {
        let request = request(plan, target, duration)?;
        Ok::<_, Error>(backends::choose("auto", Default::default(), &request)?.0.start(request)?)
    };
    let mut capture =
        start().map_err(|error| TraceError { failure: error.into_failure(), partial: None })?;
    while !capture.poll(TICK).done {}
    let stopped = capture.stop(&|| false);
    let recording = Recording(capture.finish(&|| false));
    match stopped {
        Ok(()) => Ok(recording),
        Err(failure) => Err(TraceError { failure, partial: Some(Box::new(recording)) }),
    }
}

/// With the command's defaults.
fn request(plan: Plan, selected: &Target, duration: Duration) -> Result<Request, Error> {
    if duration.is_zero() {
        return Err(Error::usage("the duration is zero", "give a longer one"));
    }
    let mut target = model::Target::default();
    match selected {
        &Target::Pid(pid) => {
            let roots = vec![target::running_process(Pid(pid))?];
            target.tree = Some(Tree { roots, follow_children: true, held: false });
        }
        Target::Exec(name) => target.exec = Some(target::process_name(name)?),
        Target::Binary(path) => target.binaries = binary::find(path.as_os_str())?,
        Target::Cgroup(path) => target.cgroup = Some(path.clone()),
        Target::Machine => {}
    }
    let (hz, min_ns) = (plan::hz(None, &target), Nanos::ZERO);
    let plan = match plan {
        Plan::OnCpu => model::Plan::OnCpu { hz },
        Plan::OffCpu => model::Plan::OffCpu { states: State::ALL.into(), min_ns },
        Plan::Wall => model::Plan::Wall { hz, min_ns },
        Plan::LockWait => model::Plan::LockWait {
            scope: LockScope::Both,
            functions: Vec::new(),
            idle: false,
            min_ns,
        },
        Plan::AcceptLatency => {
            let families = vec![SocketFamily::Unix, SocketFamily::Tcp];
            model::Plan::AcceptLatency { families, port: None, path: None, hz: None, min_ns }
        }
    };
    Ok(Request {
        duration: Some(duration.into()),
        ..Request::new(plan, Default::default(), target, machine::host())
    })
}

impl Recording {
    /// The time on all stacks together.
    pub fn total(&self) -> Duration {
        self.0.total().into()
    }

    /// One line for each stack, as flame graph tools read them, in microseconds.
    pub fn folded(&self) -> String {
        let mut text = Vec::new();
        // A vector takes all that is written to it.
        let _ = Format::Folded.write(&self.0, &View::default(), &mut text);
        String::from_utf8_lossy(&text).into()
    }

    /// The ranked text that the command shows on a terminal, with what could not be seen. It is for
    /// people, and its wording may change.
    pub fn summary(&self) -> String {
        xprof_formats::summary::full(&self.0, &View::default())
    }

    /// Writes the recording that `xprof report` and `xprof diff` read.
    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        Format::Recording.write(&self.0, &View::default(), &mut out)?;
        io::Write::flush(&mut out)
    }
}

impl TraceError {
    /// What had been recorded, if the tracer failed on the way.
    pub fn partial(&self) -> Option<&Recording> {
        self.partial.as_deref()
    }
}

impl fmt::Display for TraceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)
    }
}

impl std::error::Error for TraceError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_arguments_are_errors() {
        let second = Duration::from_secs(1);
        for (target, duration, cause) in [
            (Target::Pid(0), second, "no process with pid"),
            (Target::Pid(i32::MAX as u32), second, "no process with pid"),
            (Target::Exec("/bin/--help".into()), second, "not a path"),
            (Target::Pid(i32::MAX as u32), Duration::ZERO, "duration is zero"),
        ] {
            let error = trace(Plan::Wall, &target, duration).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("fix: "), "{error}");
        }
    }
}
