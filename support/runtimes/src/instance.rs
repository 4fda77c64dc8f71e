//! A runtime as one process runs it, and the locks that its threads wait for.

use std::sync::Arc;

use crate::{Memory, hotspot, python};

#[derive(Clone)]
pub enum Instance {
    Python(Arc<python::Interpreter>),
    HotSpot(Arc<hotspot::Vm>),
}

/// A thread that sleeps on a futex.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub thread_pointer: u64,
    pub sp: u64,
    pub futex: u64,
}

/// What a futex stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lock {
    Gil,
    /// One of Python's locks, by its address, where the futex is the thread's own.
    Parked(u64),
    /// With its object's class, if that can be read.
    Monitor(Option<String>),
    /// What a Java thread has parked for.
    Blocker {
        class: String,
        is_lock: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// In the process's own pid namespace.
    Tid(u32),
    Pthread(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    pub lock: Lock,
    pub holder: Option<Holder>,
}

impl Holder {
    /// A pthread_t is the thread pointer, or lies just below it.
    pub fn is(self, inner_tid: u32, thread_pointer: u64) -> bool {
        match self {
            Self::Tid(tid) => tid == inner_tid,
            Self::Pthread(id) => thread_pointer.wrapping_sub(id) < 4096,
        }
    }
}

impl Instance {
    /// None if the futex is nothing more than that. `bpf/runtimes/runtime_lock.h` is the twin.
    pub fn awaited(&self, waiter: Waiter, memory: &Memory<'_>) -> Option<Awaited> {
        match self {
            Self::Python(interpreter) => interpreter.awaited(waiter, memory),
            Self::HotSpot(vm) => vm.awaited(waiter, memory),
        }
    }
}
