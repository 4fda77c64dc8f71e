//! What a stack says about a wait: which kind of lock it is, and who asked for it.

pub mod futex;
pub mod kernel;
pub mod owners;
pub mod runtimes;
mod vocabulary;
mod words;

pub use vocabulary::{Call, Kind, Verdict, Vocabulary};
