//! All of xprof that uses the network, so that no other crate links TLS.
//!
//! This crate is internal to xprof; its interface may change in any version.

#[cfg(target_os = "linux")]
mod debuginfod;
mod proxy;
pub mod push;
mod tls;
#[cfg(target_os = "linux")]
mod transfer;

#[cfg(target_os = "linux")]
pub use debuginfod::{Debuginfod, Wanted, Watcher};
