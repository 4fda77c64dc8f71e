//! Runs the C of xprof's probes on the host, inside a simulated kernel, so that tests can feed them
//! exact sequences of events.
//!
//! A [`Machine`] has a clock that moves only when a test moves it. Each of its events, such as a
//! context switch, updates the kernel's structs and runs the programs that are attached there. The
//! machine also records what each thread really did, as [`Stretch`]es. One program runs at a time,
//! so races between CPUs are not simulated, and nor is the verifier.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod calls;
mod ffi;
mod helpers;
mod loader;
mod locks;
mod machine;
mod maps;
mod memory;
mod scheduler;
mod sockets;

pub use calls::{Call, FUNCTION_ENTRY, FUNCTION_RETURN, KALLSYMS, SAMPLE};
pub use locks::{Lock, LockKind};
pub use machine::{CPUS, Machine, Task};
pub use scheduler::{Activity, Reason, Stretch};
pub use sockets::Listener;
