//! From raw addresses to whole stacks and true names.
//!
//! [`Mappings`] knows what each process had mapped at any moment. [`Code`] turns an address into a
//! [`Location`] in a file, which it reads while it still can. [`unwind`] follows a stack by the
//! rules of those files, and [`names`] names the locations once tracing is over.
//! [`locks`], [`functions`] and [`postgres`] hold what `lockwait` needs to know about programs.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod code;
mod elf;
pub mod functions;
pub mod locks;
mod mappings;
mod module;
pub mod names;
pub mod postgres;
pub mod unwind;

pub use code::{Code, Location, Moment, Static};
pub use mappings::{Mapping, Mappings, Source};
