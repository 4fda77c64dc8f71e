//! The operating system as xprof needs it: processes, users, signals, files and clocks.
//!
//! This crate is internal to xprof; its interface may change in any version.

pub mod binary;
#[cfg(target_os = "linux")]
pub mod cgroup;
#[cfg(target_os = "linux")]
pub mod disguise;
#[cfg(target_os = "linux")]
pub mod file_locks;
#[cfg(any(target_os = "freebsd", test))]
mod freebsd;
pub mod launch;
pub mod loaders;
pub mod machine;
#[cfg(target_os = "macos")]
mod macos;
pub mod memory;
pub mod patience;
pub mod process;
#[cfg(not(target_os = "macos"))]
#[cfg_attr(target_os = "freebsd", path = "root/freebsd.rs")]
#[cfg_attr(target_os = "linux", path = "root/linux.rs")]
pub mod root;
pub mod signals;
#[cfg(test)]
mod sleeper;
mod tie;
pub mod user;
pub mod waiting;
