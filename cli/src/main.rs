//! The `xprof` command.

mod args;
mod backends;
mod command;
mod diff;
mod doctor;
mod events;
mod input;
mod message;
mod module;
mod output;
mod plan;
mod report;
mod script;
mod status_line;
mod target;
mod trace;

use std::process::ExitCode;

use args::{Arguments, Task};
use clap::Parser;
use xprof_core::Failure;

const FAILED: u8 = 1;
const USAGE: u8 = 2;
/// With a launched command, as `timeout` and `env` do, so that its own statuses stay distinct.
const FAILED_WITH_COMMAND: u8 = 125;

/// Why xprof gives up.
enum Error {
    Failed(Failure),
    WithStatus(Failure, u8),
}

impl Error {
    fn usage(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::WithStatus(Failure::new(cause, fix), USAGE)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

fn main() -> ExitCode {
    let task = Arguments::parse().task;
    let launches = matches!(&task, Task::Trace(it) if !it.options().target.command.is_empty());
    let outcome = match task {
        Task::Trace(_) | Task::Doctor { .. } if cfg!(target_os = "macos") => {
            let fix =
                "trace on Linux or FreeBSD with -o FILE.json, and give that to xprof report here";
            Err(Failure::new("xprof cannot trace on macOS", fix).into())
        }
        Task::Trace(traced) => trace::run(&traced),
        Task::Report(options) => report::run(&options),
        Task::Diff(options) => diff::run(&options),
        Task::Script { os, traced } => script::run(&traced, os),
        Task::Module { kernel, traced } => module::run(&traced, kernel.as_deref()),
        Task::Doctor { backend } => doctor::run(&backend),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        let (failure, status) = match error {
            Error::Failed(failure) => {
                (failure, if launches { FAILED_WITH_COMMAND } else { FAILED })
            }
            Error::WithStatus(failure, status) => (failure, status),
        };
        message::failure(&failure);
        status
    }))
}
