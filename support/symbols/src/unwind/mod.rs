//! Unwinding user stacks.
//!
//! The rules are plain data, so that a tracer can teach them to a walker in the kernel. That need,
//! and signal frames, are why this is built on gimli rather than on a ready-made unwinder.

/// All that is specific to the processor.
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
pub mod arch;
mod cfi;
mod derived;
mod expression;
mod go;
pub mod hotspot;
mod memory;
mod rule;
mod table;
mod walk;

pub(crate) use cfi::eh_frame_address;
pub use expression::Expression;
pub use memory::{Copied, Gap, ReadProcess, StackMemory, why_unreadable};
pub use rule::{Cfa, Memory, Place, Register, Registers, Row, Rule, Step};
pub(crate) use table::{Table, precedes_context_start};
pub use walk::{Arrival, Cursor, End, ReturnProbes, Thread, Visit, Walker};

/// Reads code: an offset from the instruction in question, and a length.
pub(crate) type CodeReader<'a> = dyn Fn(i64, usize) -> Option<&'a [u8]> + 'a;
