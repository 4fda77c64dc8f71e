//! Shows where a program's time went, and what made it wait.
//!
//! This is the `xprof` command as a function. [`trace`] runs one [`Plan`] on a [`Target`], with the
//! command's defaults and on the tracer that it would choose.
//!
//! ```no_run
//! use std::time::Duration;
//! use xprof::{Plan, Target};
//!
//! let recording = xprof::trace(Plan::OffCpu, &Target::Pid(1234), Duration::from_secs(5))?;
//! print!("{}", recording.summary());
//! recording.write_json(std::fs::File::create("waits.json")?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `xprof report` makes every other format from that file. The crates named `xprof-*` are internal,
//! and may change in any version.
#![warn(missing_docs)]

mod args;
mod backends;
mod command;
mod diff;
mod doctor;
mod events;
mod input;
mod library;
mod manual;
mod message;
mod module;
mod naming;
mod output;
mod plan;
mod program;
mod report;
mod script;
mod secrets;
mod status_line;
mod target;
mod trace;

pub use library::{Plan, Recording, Target, TraceError, trace};
#[doc(hidden)]
pub use program::main;
use program::{Error, FAILED, USAGE};
