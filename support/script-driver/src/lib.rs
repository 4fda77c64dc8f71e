//! Runs a tracer that takes a script and prints text.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod lines;
mod tracer;

pub use lines::lines;
pub use tracer::{Ending, Event, Tracer, cannot_run, find};
