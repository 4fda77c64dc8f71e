//! What xprof knows about particular runtimes: how their frames are laid out and named, and where they keep
//! what a thread is doing. Each has a folder, and is reached through [`Runtime`]. Nothing here calls the OS.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod executable;
#[cfg(test)]
mod garbage;
pub mod go;
pub mod hotspot;
mod instance;
mod postgres;
pub mod python;
mod reader;
mod watched;

use std::ops::Range;

pub use executable::Executable;
pub use instance::{Awaited, Holder, Instance, Lock, Waiter};
pub use postgres::without_literals;
pub use reader::Memory;
pub use watched::{Activity, Blocked, WaitEvent, Watched};

/// One function at an instruction, which may have been inlined into another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// A runtime, as one executable contains it. Addresses are those of the link.
pub trait Runtime: Send + Sync {
    /// The memory that this value takes.
    fn bytes(&self) -> usize;

    /// The code that `frame` and `calls` describe.
    fn own_code(&self) -> Range<u64> {
        0..0
    }

    /// How to get from the instruction to its function's caller.
    fn frame(&self, _address: u64) -> Option<go::Frame> {
        None
    }

    /// The function at the instruction, and then the calls inlined into it there.
    fn calls(&self, _address: u64) -> Vec<SourceFrame> {
        Vec::new()
    }

    /// Whether `instance` can give one.
    fn has_instances(&self) -> bool {
        false
    }

    /// The runtime in a process that has the file `bias` above the addresses of the link. None until it has started.
    fn instance(&self, _bias: u64, _memory: &Memory<'_>) -> Option<Instance> {
        None
    }

    /// The variables that a tracer should read as a thread goes to sleep.
    fn watched(&self) -> Option<&Watched> {
        None
    }

    /// Names a value of the watched wait event. `code_start` is where the process has the executable's code.
    fn name_event(&self, _event: u32, _memory: &Memory<'_>, _code_start: u64) -> Option<WaitEvent> {
        None
    }

    /// What the lock of an event is on. `tag` is the lock's first word, if a probe has read it.
    fn locked(
        &self,
        _event: &WaitEvent,
        _tag: Option<u64>,
        _memory: &Memory<'_>,
        _code_start: u64,
    ) -> Option<String> {
        None
    }

    /// Who blocks the process `pid`. The second of the memories is only asked for what all its server's processes share.
    fn blocked(&self, _pid: u32, _memory: [&Memory<'_>; 2], _code_start: u64) -> Option<Blocked> {
        None
    }

    /// With up to `most` bytes of its statement, if that is given.
    fn activity(
        &self,
        _pid: u32,
        _memory: &Memory<'_>,
        _code_start: u64,
        _most: Option<usize>,
    ) -> Option<Activity> {
        None
    }

    /// The watched statement, as it may be shown.
    fn show_statement(&self, _text: &str) -> String {
        String::new()
    }

    /// Why its waits or frames cannot be named, in words that follow the executable's name.
    fn shortcoming(&self) -> Option<String> {
        None
    }
}

/// The runtime that knows more of a stack through this file than its symbols tell, if there is one.
pub fn describing(executable: &dyn Executable) -> Option<Box<dyn Runtime>> {
    if let Some(program) = go::Program::recognise(executable) {
        return Some(Box::new(program));
    }
    let names = executable.section(".dynstr")?;
    if exports(&names, python::MARK) {
        return Some(Box::new(python::Build::recognise(executable)?));
    }
    exports(&names, hotspot::MARK).then_some(())?;
    Some(Box::new(hotspot::Build::recognise(executable)?))
}

/// Whether a file of this name is worth reading for a runtime with instances, before any stack leads there.
pub fn may_have_instances(file_name: &str) -> bool {
    file_name.starts_with("python")
        || file_name.starts_with("libpython")
        || file_name == "libjvm.so"
}

/// The runtime that has variables to be watched, if there is one.
pub fn with_state(executable: &dyn Executable) -> Option<Box<dyn Runtime>> {
    Some(Box::new(postgres::Server::recognise(executable)?))
}

/// Searching the exported names in one piece is far faster than one by one, and rules out most files.
fn exports(names: &[u8], name: &str) -> bool {
    memchr::memmem::find(names, format!("{name}\0").as_bytes()).is_some()
}

fn until_zero(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
