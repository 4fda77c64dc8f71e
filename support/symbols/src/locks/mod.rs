//! What a stack says about a wait: which kind of lock it is, and who asked for it.

pub mod futex;
#[cfg(not(target_os = "macos"))]
mod jumps;
pub mod kernel;
mod vocabulary;
mod words;

#[cfg(not(target_os = "macos"))]
pub use jumps::Jumps;
pub use vocabulary::{Call, Kind, Verdict, Vocabulary};
