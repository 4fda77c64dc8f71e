//! Work on profiles that needs no operating system: gathering one within a memory budget, merging
//! several, and taking a part of one.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod aggregate;
mod coarsen;
mod copier;
mod ended;
mod merge;
mod narrow;
mod rename;
#[cfg(test)]
mod tests;

pub use aggregate::Aggregate;
pub use coarsen::coarsened;
pub use copier::FrameIds;
pub use merge::Merger;
pub use narrow::{Candidate, during, filtered};
pub use rename::renamed;
