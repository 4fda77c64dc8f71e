//! Go 1.18 and later. The runtime needs its own tables of frames and names, so they survive stripping.

mod goroutines;
mod stacks;
mod table;

use std::ops::Range;

pub use goroutines::{Call, Parked};
pub use stacks::{Crossing, Stacks, Switch};
use table::{Function, Table};

use crate::{Executable, Runtime, SourceFrame};

/// A function's frame at one instruction.
#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// How far the stack pointer is below where it was at the function's entry.
    pub bytes: u64,
    pub role: Role,
    /// The instructions around it that have the same frame.
    pub addresses: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// The start of a goroutine or a thread.
    Root,
    /// What a signal handler returns to.
    SignalReturn,
    /// A signal handler has made the interrupted code appear to call it.
    Injected,
    /// C calls it, so it saves C's registers.
    CalledFromC,
    Switches(Switch),
}

/// The runtime's functions that a trace of locks probes. A goroutine waits for a mutex or a WaitGroup in the first,
/// and is let go in the second. Every wait passes through the third.
pub const ACQUIRE: &str = "runtime.semacquire1";
pub const RELEASE: &str = "runtime.semrelease1";
pub const PARK: &str = "runtime.gopark";
/// These leave functions without a return.
pub const UNWINDERS: [&str; 2] = ["runtime.gopanic", "runtime.Goexit"];

pub struct Program(Table);

fn is_signal_return(function: &Function<'_>) -> bool {
    function.name().starts_with(b"runtime.sigreturn")
}

fn role(function: &Function<'_>) -> Role {
    if function.name() == b"crosscall2" {
        return Role::CalledFromC;
    }
    // A library's entry is called by the C library.
    if function.name().starts_with(b"_rt0_") && !function.name().ends_with(b"_lib") {
        return Role::Root;
    }
    match function.name().strip_prefix(b"runtime.").unwrap_or_default() {
        _ if is_signal_return(function) => Role::SignalReturn,
        // The runtime's own traceback ends here, but the signal's frame leads on.
        b"sigtramp" => Role::Plain,
        b"asyncPreempt" | b"sigpanic" => Role::Injected,
        b"mcall" => Role::Switches(Switch::LeavesGoroutine),
        b"systemstack" => Role::Switches(Switch::SystemStack),
        b"morestack" => Role::Switches(Switch::GrowsStack),
        b"asmcgocall" => Role::Switches(Switch::CallsC),
        b"cgocallback" => Role::Switches(Switch::CalledBack),
        _ if function.is_root() => Role::Root,
        _ if function.sets_stack_pointer() => Role::Switches(Switch::Borrows),
        _ => Role::Plain,
    }
}

impl Program {
    pub fn recognise(executable: &dyn Executable) -> Option<Self> {
        let marks = [".go.buildinfo", ".gopclntab", ".note.go.buildid"];
        marks.into_iter().find(|mark| executable.has_section(mark))?;
        Table::find(executable).map(Self)
    }

    /// Each one's name and addresses. The padding behind it is left out.
    pub fn functions(&self) -> impl Iterator<Item = (&[u8], Range<u64>)> {
        self.0.functions().filter_map(|it| Some((it.name(), it.addresses()?)))
    }

    /// Those of the functions with this name.
    pub fn addresses_of(&self, name: &str) -> impl Iterator<Item = Range<u64>> {
        self.0
            .functions()
            .filter(move |it| it.name() == name.as_bytes())
            .filter_map(|it| it.addresses())
    }

    /// A handler returns to the first instruction of `sigreturn`. One byte less lies in another function.
    fn function_at(&self, address: u64) -> Option<(Function<'_>, u64)> {
        let next = address.wrapping_add(1);
        match self.0.function_at(next).filter(is_signal_return) {
            Some(function) => Some((function, next)),
            None => Some((self.0.function_at(address)?, address)),
        }
    }
}

impl Runtime for Program {
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn own_code(&self) -> Range<u64> {
        self.0.code.clone()
    }

    fn frame(&self, address: u64) -> Option<Frame> {
        let (function, inside) = self.function_at(address)?;
        let (bytes, mut addresses) = function.frame_bytes(inside)?;
        let role = role(&function);
        if matches!(role, Role::SignalReturn | Role::Switches(_)) {
            addresses = address..address.saturating_add(1);
        }
        Some(Frame { bytes, role, addresses })
    }

    fn calls(&self, address: u64) -> Vec<SourceFrame> {
        self.function_at(address).map(|(function, at)| function.calls(at)).unwrap_or_default()
    }
}
