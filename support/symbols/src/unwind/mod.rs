//! Unwinding user stacks.
//!
//! The rules are plain data, so that a tracer can teach them to a walker in the kernel. That need,
//! and signal frames, are why this is built on gimli rather than on a ready-made unwinder.

mod rule;
mod table;
mod walk;
mod x86_64;

pub use rule::{Cfa, Memory, Place, Register, Registers, Row, Rule, Step};
pub(crate) use table::{Table, eh_frame_address};
pub use walk::{Cursor, End, walk};

/// All that is specific to the processor.
pub mod arch {
    pub use super::x86_64::*;
}
