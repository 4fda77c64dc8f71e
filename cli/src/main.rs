//! The `xprof` command.

mod args;
mod backends;
mod command;
mod doctor;
mod events;
mod message;
mod output;
mod plan;
mod report;
mod status_line;
mod target;
mod trace;

use std::process::ExitCode;

use args::{Arguments, Task, Waits};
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
    let launches = task.tracing().is_some_and(|options| !options.target.command.is_empty());
    let outcome = match task {
        Task::Oncpu { rate, options } => {
            trace::run(&options, &Waits::default(), false, |target| plan::oncpu(&rate, target))
        }
        Task::Offcpu { state, waits, options } => {
            trace::run(&options, &waits, false, |_| plan::offcpu(&state, &waits))
        }
        Task::Wall { rate, waits, options } => {
            trace::run(&options, &waits, false, |target| plan::wall(&rate, &waits, target))
        }
        Task::Lockwait { locks, waits, options } => plan::lockwait(&locks, &waits)
            .and_then(|plan| trace::run(&options, &waits, false, |_| plan)),
        Task::AcceptLatency { queues, options } => plan::families(&queues).and_then(|families| {
            let waits = Waits { min: queues.min, blame: queues.blame, timeline: queues.timeline };
            trace::run(&options, &waits, queues.events, |target| {
                plan::accept_latency(&queues, families, target)
            })
        }),
        Task::Report { file, output } => report::run(&file, &output),
        Task::Doctor => Ok(doctor::run()),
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
