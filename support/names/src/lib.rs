//! Names that need no file of a traced program: demangled symbols, and the kernel's own.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod demangle;
mod kallsyms;

pub use demangle::{bare_name, bare_printed_name};
pub use kallsyms::KernelSymbols;
