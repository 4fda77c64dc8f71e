//! The command: which task to run, and the exit status.

use std::process::ExitCode;

use clap::Parser;
use xprof_core::Failure;

use crate::args::{Arguments, Task, with_joined_pids};
use crate::{diff, doctor, manual, message, module, report, script};

pub const FAILED: u8 = 1;
pub const USAGE: u8 = 2;
/// With a launched command, as `timeout` and `env` do, so that its own statuses stay distinct.
const FAILED_WITH_COMMAND: u8 = 125;

/// Why xprof gives up.
pub enum Error {
    Failed(Failure),
    WithStatus(Failure, u8),
}

impl Error {
    pub fn into_failure(self) -> Failure {
        let (Self::Failed(failure) | Self::WithStatus(failure, _)) = self;
        failure
    }

    pub fn usage(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::WithStatus(Failure::new(cause, fix), USAGE)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub fn no_resources(action: &str, error: &std::io::Error) -> Failure {
    Failure::new(format!("cannot {action}: {error}"), "free some memory or processes")
}

/// The whole of the `xprof` program, and no part of the library.
pub fn main() -> ExitCode {
    let task = Arguments::parse_from(with_joined_pids(std::env::args_os())).task;
    if task.output().is_some_and(|output| output.verbose > 1) {
        message::start_debug_log();
    }
    let launches = matches!(&task, Task::Trace(it) if !it.options().target.command.is_empty());
    let outcome = match task {
        Task::Trace(_) | Task::Doctor { .. } if cfg!(target_os = "macos") => {
            let fix =
                "trace on Linux or FreeBSD with -o FILE.json, and give that to xprof report here";
            Err(Failure::new("xprof cannot trace on macOS", fix).into())
        }
        Task::Trace(traced) => crate::trace::run(&traced),
        Task::Report(options) => report::run(&options),
        Task::Diff(options) => diff::run(&options),
        Task::Script { os, traced } => script::run(&traced, os),
        Task::Module { kernel, traced } => module::run(&traced, kernel.as_deref()),
        Task::Doctor { backend } => doctor::run(&backend),
        Task::Man { command } => manual::page(command.as_deref()),
        Task::Completions { shell } => manual::completions(shell),
    };
    let status = outcome.unwrap_or_else(|error| {
        let (failure, status) = match error {
            Error::Failed(failure) => {
                (failure, if launches { FAILED_WITH_COMMAND } else { FAILED })
            }
            Error::WithStatus(failure, status) => (failure, status),
        };
        message::failure(&failure);
        status
    });
    message::flush(message::AT_EXIT);
    ExitCode::from(status)
}
