//! Contention for the kernel's locks.

use crate::ffi;
use crate::machine::{Machine, Task};

#[derive(Clone, Copy, Debug)]
pub enum Lock {
    /// These two are those of the waiter's own process.
    Siglock,
    MmapLock,
    /// The lock of this CPU's run queue.
    RunQueue(usize),
    /// One at an address where the machine has no struct.
    At(u64),
}

/// The flags of the `contention_begin` tracepoint.
#[derive(Clone, Copy, Debug)]
pub enum LockKind {
    Spinlock = 1,
    ReadSemaphore = 2,
    WriteSemaphore = 4,
    Mutex = 32,
    /// A mutex's waiter spins for as long as its holder runs.
    SpinningMutex = 33,
}

impl Machine {
    fn lock_address(&mut self, task: Task, lock: Lock) -> u64 {
        let process = self.thread(task).facts.process;
        match lock {
            Lock::Siglock => process + ffi::SIGLOCK_OFFSET,
            Lock::MmapLock => process + ffi::MMAP_LOCK_OFFSET,
            Lock::RunQueue(cpu) => self.address(Task(cpu)) + ffi::RUN_QUEUE_LOCK_OFFSET,
            Lock::At(address) => address,
        }
    }

    /// The running thread finds the lock taken.
    #[track_caller]
    pub fn contend(&mut self, task: Task, lock: Lock, kind: LockKind) -> &mut Self {
        self.assert_running(task);
        let address = self.lock_address(task, lock);
        self.fire("tp_btf/contention_begin", task, &[address, kind as u64]);
        self
    }

    #[track_caller]
    pub fn acquire(&mut self, task: Task, lock: Lock) -> &mut Self {
        self.assert_running(task);
        let address = self.lock_address(task, lock);
        self.fire("tp_btf/contention_end", task, &[address, 0]);
        self
    }
}
