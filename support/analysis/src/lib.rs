//! Work on profiles that needs no operating system: gathering one within a memory budget, merging
//! several, taking a part of one, and finding deadlocks and critical paths.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod aggregate;
mod chains;
mod coarsen;
mod copier;
mod ended;
mod idle;
mod merge;
mod narrow;
pub mod path;
mod rename;
mod seams;
#[cfg(test)]
mod tests;

pub use aggregate::Aggregate;
pub use chains::{Blocked, Chain, chains};
pub use coarsen::coarsened;
pub use copier::FrameIds;
pub use idle::{idle_samples, mark_idle, without_idle};
pub use merge::Merger;
pub use narrow::{Candidate, at_least, during, filtered};
pub use rename::renamed;
