//! Names that need no file of a traced program: demangled symbols, the kernel's own, and the titles of processes.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod demangle;
mod kallsyms;
mod title;

pub use demangle::{bare_name, bare_printed_name};
pub use kallsyms::KernelSymbols;
pub use title::title;
