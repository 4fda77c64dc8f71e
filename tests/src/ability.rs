//! What a backend may be unable to do, and how it must then say so.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::{Sandbox, assert_contains};

#[derive(Clone, Copy, Debug)]
pub enum Ability {
    /// Whole stacks without frame pointers.
    Unwinding,
    /// Names from debug files, and of processes that have exited.
    LateNames,
    /// User stacks of waits that last through the trace.
    EarlierStacks,
    /// The exact length of every wait, however many there are.
    EveryWait,
    /// Names of user locks, and PostgreSQL's wait events.
    LockNames,
    /// Timing functions of processes that start later.
    LaterFunctions,
    /// Connections that fire no probe, and overflows.
    QueueWalks,
    QueueBlame,
    /// Telling executables apart by their files.
    BinaryFiles,
    CgroupTarget,
}

/// The backend under test: the one that XPROF_TEST_BACKEND names, or this system's usual one.
pub fn backend() -> String {
    let usual = if cfg!(target_os = "linux") { "ebpf" } else { "dtrace" };
    std::env::var("XPROF_TEST_BACKEND").unwrap_or(usual.into())
}

/// Stands for a program of the test's own.
const PROGRAM: &str = "PROGRAM";
const WAITS: &[&str] = &["lockwait", "--binary", PROGRAM, "-d", "1ms"];

impl Ability {
    pub(crate) fn is_lacking(self) -> bool {
        backend() == "dtrace"
            || backend() == "systemtap" && matches!(self, Self::QueueBlame | Self::CgroupTarget)
    }

    /// A command that needs it, its exit status, and what it must say.
    fn announcement(self) -> (&'static [&'static str], i32, &'static str) {
        match self {
            Self::Unwinding => (WAITS, 0, "note: DTrace follows frame pointers"),
            Self::LateNames => (WAITS, 0, "note: DTrace names frames from the symbols of live"),
            Self::EarlierStacks => (WAITS, 0, "note: DTrace has no user stack of a thread that"),
            Self::EveryWait => (WAITS, 0, "extremes and percentiles are estimates"),
            Self::LockNames => (WAITS, 0, "note: DTrace knows user locks by address"),
            Self::BinaryFiles => (WAITS, 0, "note: DTrace matches --binary by the names"),
            Self::QueueWalks => (
                &["accept-latency", "--binary", PROGRAM, "-d", "1ms"],
                0,
                "note: DTrace sees neither overflows nor a connection that is queued throughout",
            ),
            Self::QueueBlame => (
                &["accept-latency", "--blame", "--binary", PROGRAM],
                1,
                "DTrace cannot do accept-latency --blame",
            ),
            Self::LaterFunctions => (
                &["lockwait", "--function", "main", "--", PROGRAM],
                125,
                "DTrace cannot do --function with a command",
            ),
            Self::CgroupTarget => {
                (&["offcpu", "--cgroup", "/", "--binary", PROGRAM], 1, "DTrace cannot do --cgroup")
            }
        }
    }

    /// Each command runs once, since a script tracer is slow to start.
    pub(crate) fn assert_announced(self, sandbox: &Sandbox) {
        static SAID: Mutex<BTreeMap<&[&str], String>> = Mutex::new(BTreeMap::new());
        let (arguments, status, notice) = self.announcement();
        let known = SAID.lock().unwrap().get(arguments).cloned();
        let said = known.unwrap_or_else(|| {
            let program = sandbox.workload("portable");
            let words = arguments.iter().map(|&word| if word == PROGRAM { &program } else { word });
            sandbox.xprof(&words.collect::<Vec<_>>()).expect_status(status).stderr
        });
        SAID.lock().unwrap().insert(arguments, said.clone());
        assert_contains(&said, notice);
    }
}
