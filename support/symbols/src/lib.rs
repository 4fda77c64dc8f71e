//! From raw addresses to whole stacks and true names.
//!
//! [`Mappings`] knows what each process had mapped at any moment. [`Code`] turns an address into a
//! [`Location`] in a file, which a loader reads while it still can and then closes. [`unwind`] follows a
//! stack by the rules of those files, and [`names`] names the locations later.
//! [`Jumps`] and [`functions`] hold what `lockwait` needs to know about programs.
//!
//! This crate is internal to xprof; its interface may change in any version.
// It is for a live trace, which macOS cannot take.
#![cfg(not(target_os = "macos"))]

mod allowance;
mod code;
mod elf;
mod files;
pub mod functions;
#[cfg(all(feature = "fuzzing", target_os = "linux"))]
pub mod fuzz;
mod jumps;
#[cfg(target_os = "linux")]
mod kernel_module;
mod mappings;
mod module;
pub mod names;
mod runtime;
pub mod unwind;

pub use allowance::bytes_of_files;
pub use code::{Code, Location, MappedRuntime, Moment, Static};
pub use jumps::Jumps;
#[cfg(target_os = "linux")]
pub use kernel_module::kernel_module_info;
pub use mappings::{Mapping, Mappings, Source};
pub use module::Modules;
pub use runtime::runtime_with_state;
