//! What a backend may be unable to do. `scripts/notices.rs` tests that xprof says so.

#[derive(Clone, Copy, Debug)]
pub enum Ability {
    /// Whole stacks of code as the system builds it, which on Linux has no frame pointers.
    Unwinding,
    /// Names from debug files, and of processes that have exited.
    LateNames,
    /// Stacks through files that are new or replaced, however a process sees and keeps them.
    AnyFile,
    /// User stacks of waits that last through the trace.
    EarlierStacks,
    /// The exact length of every wait, however many there are.
    EveryWait,
    /// Keeping on while a target does nothing but switch.
    Storms,
    /// One wait for a lock, however often its thread is woken meanwhile.
    JoinedWaits,
    /// Names of user locks and of the kernel's best known ones.
    LockNames,
    /// Also those of parking_lot, of run queues, of files and of earlier waits.
    AllLockNames,
    /// PostgreSQL's wait events and statements.
    ServerMemory,
    /// Timing functions in any program, whenever their calls begin and however they end.
    AnyFunction,
    /// Connections that fire no probe, and overflows.
    QueueWalks,
    QueueBlame,
    /// Telling executables apart by their files.
    BinaryFiles,
    CgroupTarget,
    /// A report after an interrupt that comes at once.
    NoCompiler,
}

/// The backend under test: the one that XPROF_TEST_BACKEND names, or this system's usual one.
pub fn backend() -> String {
    let usual = if cfg!(target_os = "linux") { "ebpf" } else { "dtrace" };
    std::env::var("XPROF_TEST_BACKEND").unwrap_or(usual.into())
}

impl Ability {
    pub fn is_lacking(self) -> bool {
        match backend().as_str() {
            "dtrace" if cfg!(target_os = "freebsd") => {
                !matches!(self, Self::Unwinding | Self::LateNames | Self::EarlierStacks)
            }
            "dtrace" => true,
            "systemtap" => !matches!(
                self,
                Self::Unwinding
                    | Self::LateNames
                    | Self::EarlierStacks
                    | Self::EveryWait
                    | Self::LockNames
            ),
            _ => false,
        }
    }
}
