//! All of xprof that uses the network, so that no other crate links TLS.
//!
//! This crate is internal to xprof; its interface may change in any version.
#![cfg(target_os = "linux")]

mod debuginfod;
mod proxy;
mod tls;
mod transfer;

pub use debuginfod::{Debuginfod, Wanted, Watcher};
