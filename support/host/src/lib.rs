//! The operating system as xprof needs it: processes, users, signals, files and clocks.
//!
//! This crate is internal to xprof; its interface may change in any version.

pub mod binary;
pub mod cgroup;
pub mod launch;
pub mod machine;
pub mod patience;
pub mod process;
pub mod root;
pub mod signals;
pub mod user;
