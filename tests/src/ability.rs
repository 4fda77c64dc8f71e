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

/// A command that needs an ability, its exit status, and what it must say.
type Announcement = (&'static [&'static str], i32, &'static str);

/// Stands for a program of the test's own.
const PROGRAM: &str = "PROGRAM";
const WAITS: &[&str] = &["lockwait", "--binary", PROGRAM, "-d", "1ms"];
const QUEUES: &[&str] = &["accept-latency", "--binary", PROGRAM, "-d", "1ms"];
const QUEUE_BLAME: Announcement =
    (&["accept-latency", "--blame", "--binary", PROGRAM], 1, "cannot do accept-latency --blame");
const CGROUP: Announcement =
    (&["offcpu", "--cgroup", "/", "--binary", PROGRAM], 1, "cannot do --cgroup");
const QUERIES: Announcement =
    (&["lockwait", "--group-by", "query", "--binary", PROGRAM], 1, "cannot do --group-by query");
const BY_NAME: Announcement = (WAITS, 0, "matches --binary by the names of its processes");
const NO_WALKS: Announcement =
    (QUEUES, 0, "sees neither overflows nor a connection that is queued throughout");

impl Ability {
    fn on_dtrace(self) -> Option<Announcement> {
        Some(match self {
            Self::Unwinding | Self::AnyFile | Self::Storms | Self::JoinedWaits => {
                (WAITS, 0, "note: DTrace follows frame pointers")
            }
            Self::LateNames => (WAITS, 0, "note: DTrace names frames from the symbols of live"),
            Self::EarlierStacks | Self::NoCompiler => {
                (WAITS, 0, "note: DTrace has no user stack of a thread that")
            }
            Self::EveryWait => (WAITS, 0, "extremes and percentiles are estimates"),
            Self::LockNames | Self::AllLockNames => {
                (WAITS, 0, "note: DTrace knows user locks by address")
            }
            Self::AnyFunction => (
                &["lockwait", "--function", "main", "--", PROGRAM],
                125,
                "DTrace cannot do --function with a command",
            ),
            Self::ServerMemory => QUERIES,
            Self::BinaryFiles => BY_NAME,
            Self::QueueWalks => NO_WALKS,
            Self::QueueBlame => QUEUE_BLAME,
            Self::CgroupTarget => CGROUP,
        })
    }

    fn on_systemtap(self) -> Option<Announcement> {
        Some(match self {
            Self::AnyFile => (WAITS, 0, "note: SystemTap unwinds only the files that its module"),
            Self::Storms => (WAITS, 0, "gives up if that overloads a CPU"),
            Self::JoinedWaits => (WAITS, 0, "counts each sleep for a user lock as a wait"),
            Self::AllLockNames => (WAITS, 0, "does not name the locks of run queues, files or"),
            Self::NoCompiler => (WAITS, 0, "compiling a SystemTap module"),
            Self::AnyFunction => (
                &["lockwait", "--function", "timed_*", "--binary", PROGRAM, "-d", "1ms"],
                0,
                "SystemTap misses calls that began before the trace",
            ),
            Self::ServerMemory => QUERIES,
            Self::BinaryFiles => BY_NAME,
            Self::QueueWalks => NO_WALKS,
            Self::QueueBlame => QUEUE_BLAME,
            Self::CgroupTarget => CGROUP,
            _ => return None,
        })
    }

    /// None if the backend has it.
    fn announcement(self) -> Option<Announcement> {
        match backend().as_str() {
            "dtrace" => self.on_dtrace(),
            "systemtap" => self.on_systemtap(),
            _ => None,
        }
    }

    pub fn is_lacking(self) -> bool {
        self.announcement().is_some()
    }

    /// Each command runs once, since a script tracer is slow to start.
    pub(crate) fn assert_announced(self, sandbox: &Sandbox) {
        static SAID: Mutex<BTreeMap<&[&str], String>> = Mutex::new(BTreeMap::new());
        let (arguments, status, notice) = self.announcement().unwrap();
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
