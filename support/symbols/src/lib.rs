//! From raw addresses to whole stacks and true names.
//!
//! [`Mappings`] knows what each process had mapped at any moment. [`Code`] turns an address into a
//! [`Location`] in a file, which it reads while it still can. [`unwind`] follows a stack by the
//! rules of those files, and [`names`] names the locations once tracing is over.
//! [`locks`], [`functions`] and [`postgres`] hold what `lockwait` needs to know about programs.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod demangle;
#[cfg(all(feature = "fuzzing", target_os = "linux"))]
pub mod fuzz;
mod kallsyms;
pub mod locks;

pub use demangle::{bare_name, bare_printed_name};
pub use kallsyms::KernelSymbols;

// The rest is for a live trace, which macOS cannot take.
#[cfg(not(target_os = "macos"))]
mod budgeted;
#[cfg(not(target_os = "macos"))]
mod code;
#[cfg(not(target_os = "macos"))]
mod elf;
#[cfg(not(target_os = "macos"))]
pub mod functions;
#[cfg(target_os = "linux")]
mod kernel_module;
#[cfg(not(target_os = "macos"))]
mod mappings;
#[cfg(not(target_os = "macos"))]
mod module;
#[cfg(not(target_os = "macos"))]
pub mod names;
#[cfg(not(target_os = "macos"))]
pub mod postgres;
#[cfg(not(target_os = "macos"))]
pub mod unwind;

#[cfg(target_os = "linux")]
pub use kernel_module::kernel_module_info;
#[cfg(not(target_os = "macos"))]
pub use {
    code::{Code, Location, Moment, Static},
    mappings::{Mapping, Mappings, Source},
};
