//! What a user stack says about a wait: which kind of lock it is, and who asked for it.

use std::collections::HashMap;

use wildmatch::WildMatch;
use xprof_core::{Frame, FrameKind};

use crate::functions::ends::{self, Links};
use crate::module::{Content, Loaded};
use crate::{Code, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Mutex,
    Read,
    Write,
    Semaphore,
    Once,
    Condvar,
    Join,
    Barrier,
    Park,
    /// The stack does not tell.
    Futex,
}

impl Kind {
    /// Waiting for work or for an event, rather than for another thread to let go.
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Condvar | Self::Join | Self::Barrier | Self::Park)
    }

    /// The words before and after the lock's name.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Mutex => ("mutex", ""),
            Self::Read => ("rwlock", " (read)"),
            Self::Write => ("rwlock", " (write)"),
            Self::Semaphore => ("semaphore", ""),
            Self::Once => ("once", ""),
            Self::Condvar => ("condvar", ""),
            Self::Join => ("join", ""),
            Self::Barrier => ("barrier", ""),
            Self::Park => ("park", ""),
            Self::Futex => ("futex", ""),
        }
    }
}

/// Names have lost their leading underscores by the time they are matched. After inlining, C++20's
/// types are left only as template arguments.
const KINDS: [(Kind, &[&str]); 9] = [
    (
        Kind::Mutex,
        &[
            "lll_lock_wait*",
            "pthread_mutex_*lock*",
            "mtx_*lock",
            "std::sys::*Mutex*::lock*",
            "parking_lot*RawMutex*::lock*",
            "parking_lot*WordLock*::lock*",
        ],
    ),
    (
        Kind::Read,
        &[
            "pthread_rwlock_*rdlock*",
            "std::sys::*RwLock*::read*",
            "parking_lot*RawRwLock*::lock_shared*",
            "parking_lot*RawRwLock*::lock_upgradable*",
        ],
    ),
    (
        Kind::Write,
        &[
            "pthread_rwlock_*wrlock*",
            "std::sys::*RwLock*::write*",
            "parking_lot*RawRwLock*::lock_exclusive*",
            "parking_lot*RawRwLock*::wait_for_readers*",
            "parking_lot*RawRwLock*::upgrade*",
        ],
    ),
    (
        Kind::Semaphore,
        &[
            "sem_wait",
            "sem_timedwait*",
            "sem_clockwait*",
            "new_sem_wait*",
            "std::__*atomic_semaphore::*",
            "std::counting_semaphore*",
        ],
    ),
    (
        Kind::Once,
        &[
            "pthread_once*",
            "cxa_guard_acquire",
            "std::sys::*Once*::call*",
            "parking_lot*Once*::call*",
        ],
    ),
    (
        Kind::Condvar,
        &[
            "pthread_cond_*wait*",
            "cnd_*wait",
            "std::condition_variable*",
            "std::__atomic_futex_unsigned*",
            "std::sys::*Condvar*::wait*",
            "std::sync::*Condvar*::wait*",
            "parking_lot*Condvar*::wait*",
        ],
    ),
    (Kind::Join, &["pthread_*join*", "thrd_join", "std::thread::join"]),
    (
        Kind::Barrier,
        &[
            "pthread_barrier_wait",
            "std::latch::*",
            "std::barrier*",
            "std::__*<*std::latch::*",
            "std::__*tree_barrier<*",
            "std::sync::barrier::*",
        ],
    ),
    (Kind::Park, &["std::thread::*park*", "std::sys::*Parker*", "std::sync::mpmc::*"]),
];

/// Other functions between a program and its wait.
const INTERNALS: [&str; 28] = [
    "syscall*",
    "internal_syscall*",
    "futex*",
    "do_futex_wait",
    "gthread_*",
    "glibcxx_rwlock_*",
    "flock",
    "fcntl*",
    "libc_fcntl*",
    "lockf*",
    "sem*op",
    "std::*mutex*",
    "std::*_lock<*",
    "std::lock_guard<*",
    "std::__condvar*",
    "std::__detail::*",
    "std::*atomic*",
    "std::*future*",
    "std::sys::sync::*",
    "std::sys::*futex*",
    "std::sys::*thread::*::join",
    "std::sync::*",
    "std::thread::*::join",
    "parking_lot*",
    "lock_api::*",
    "core::ops::function::*",
    "core::option::*",
    "core::result::*",
];

/// PostgreSQL's, with unexported functions between them.
const SERVER_INTERNALS: [&str; 14] = [
    "PGSemaphoreLock",
    "LWLockAcquire*",
    "LWLockWaitForVar",
    "LockBuffer",
    "ProcSleep",
    "WaitLatch*",
    "WaitEventSetWait*",
    "WaitOnLock",
    "LockAcquire*",
    "XactLockTableWait",
    "LockTuple",
    "LockRelation*",
    "WALInsertLockAcquire",
    "heap_acquire_tuplock",
];

const LIBRARIES: [&str; 5] = ["libc.so*", "libc-*", "libpthread*", "libstdc++*", "libc++*"];

/// One frame of a stack.
pub struct Call<'a> {
    pub frame: &'a Frame,
    pub location: Location,
}

pub struct Verdict {
    pub kind: Kind,
    /// The position of the first frame that is the program's own.
    pub caller: Option<usize>,
    /// The C library made the system call for a lock of its own, not by way of `syscall`.
    pub by_c_library: bool,
    pub by_parking_lot: bool,
}

fn compile(patterns: &[&str]) -> Vec<WildMatch> {
    patterns.iter().map(|pattern| WildMatch::new(pattern)).collect()
}

fn any(patterns: &[WildMatch], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

/// Without the marks of aliases and of Rust's trait implementations.
fn plain(name: &str) -> &str {
    name.trim_start_matches(['_', '<'])
}

pub struct Classifier {
    kinds: Vec<(Kind, Vec<WildMatch>)>,
    internals: Vec<WildMatch>,
    server_internals: Vec<WildMatch>,
    libraries: Vec<WildMatch>,
    /// For each library, the kinds of the functions that its lock functions end by jumping to.
    continuations: HashMap<u32, HashMap<u64, Kind>>,
}

impl Default for Classifier {
    fn default() -> Self {
        Self {
            kinds: KINDS.iter().map(|(kind, patterns)| (*kind, compile(patterns))).collect(),
            internals: compile(&INTERNALS),
            server_internals: compile(&SERVER_INTERNALS),
            libraries: compile(&LIBRARIES),
            continuations: HashMap::new(),
        }
    }
}

impl Classifier {
    fn kind_by_name(&self, name: &str) -> Option<Kind> {
        self.kinds.iter().find(|(_, patterns)| any(patterns, plain(name))).map(|(kind, _)| *kind)
    }

    fn is_in_library(&self, code: &Code, location: Location) -> bool {
        let Location::File { module, .. } = location else { return false };
        let file = code.modules[module as usize].path.file_name().unwrap_or_default();
        any(&self.libraries, &file.to_string_lossy())
    }

    /// glibc's `sem_wait`, `pthread_join` and others jump to a function that has no name without
    /// debug symbols, and so leave no frame of their own.
    fn kind_by_jump(&mut self, code: &Code, location: Location) -> Option<Kind> {
        let Location::File { module, offset } = location else { return None };
        let Content::Elf(loaded) = &code.modules[module as usize].content else { return None };
        if !self.continuations.contains_key(&module) {
            self.continuations.insert(module, self.find_continuations(loaded));
        }
        let start = ends::extent(loaded, loaded.image.address_of(offset)?)?.start;
        self.continuations[&module].get(&start).copied()
    }

    fn find_continuations(&self, loaded: &Loaded) -> HashMap<u64, Kind> {
        let mut kinds = HashMap::<u64, Option<Kind>>::new();
        for (symbol, range) in loaded.image.symbols.functions() {
            let Some(kind) = self.kind_by_name(&String::from_utf8_lossy(symbol)) else { continue };
            for start in ends::find(loaded, &Links::default(), range)
                .into_iter()
                .flat_map(|ends| ends.followed)
            {
                // A helper of several kinds tells nothing.
                kinds.entry(start).or_insert(Some(kind)).take_if(|known| *known != kind);
            }
        }
        kinds.into_iter().filter_map(|(start, kind)| Some((start, kind?))).collect()
    }

    /// The caller of a PostgreSQL lock. A backend that waits may be running a signal handler.
    pub fn server_caller(&mut self, code: &Code, calls: &[Call<'_>]) -> Option<usize> {
        let in_wait = |call: &Call<'_>| any(&self.server_internals, &call.frame.name);
        let wait = calls.iter().position(in_wait).unwrap_or(0);
        self.classify(code, &calls[wait..]).caller.map(|at| wait + at)
    }

    /// `calls` are leaf first. The innermost lock function decides: a condition variable that takes
    /// its mutex again is waiting for a mutex. Frames beyond the program's own have no say.
    pub fn classify(&mut self, code: &Code, calls: &[Call<'_>]) -> Verdict {
        let (mut kind, mut caller) = (None, None);
        for (at, call) in calls.iter().enumerate() {
            let (name, unnamed) = (&call.frame.name, call.frame.kind == FrameKind::Unnamed);
            let in_library = self.is_in_library(code, call.location);
            let own_kind = if unnamed && in_library {
                self.kind_by_jump(code, call.location)
            } else {
                self.kind_by_name(name)
            };
            kind = kind.or(own_kind);
            let in_server = |call: &Call<'_>| any(&self.server_internals, &call.frame.name);
            let is_internal = in_library
                || own_kind.is_some()
                || any(&self.internals, plain(name))
                || in_server(call)
                || unnamed && calls.get(at + 1).is_some_and(in_server);
            if !is_internal {
                caller = Some(at);
                break;
            }
        }
        let internals = &calls[..caller.unwrap_or(calls.len())];
        Verdict {
            kind: kind.unwrap_or(Kind::Futex),
            caller,
            by_c_library: calls.first().is_some_and(|leaf| leaf.frame.name != "syscall")
                && internals.iter().any(|call| {
                    self.is_in_library(code, call.location)
                        || plain(&call.frame.name).starts_with("pthread_")
                }),
            by_parking_lot: internals
                .iter()
                .any(|call| plain(&call.frame.name).starts_with("parking_lot")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classified(leaf_first: &[&str]) -> (Kind, Option<usize>) {
        let frames: Vec<Frame> =
            leaf_first.iter().map(|&name| Frame::new(name, FrameKind::User)).collect();
        let calls: Vec<Call<'_>> =
            frames.iter().map(|frame| Call { frame, location: Location::Unknown }).collect();
        let verdict = Classifier::default().classify(&Code::default(), &calls);
        (verdict.kind, verdict.caller)
    }

    #[test]
    fn a_signal_handler_is_not_the_caller_of_a_server_lock() {
        let frames =
            ["on_alarm", "__restore_rt", "epoll_wait", "WaitLatch", "ProcSleep", "heap_update"]
                .map(|name| Frame::new(name, FrameKind::User));
        let calls = frames.each_ref().map(|frame| Call { frame, location: Location::Unknown });
        assert_eq!(Classifier::default().server_caller(&Code::default(), &calls), Some(5));
    }

    #[test]
    fn the_innermost_lock_function_decides_unless_the_program_is_nearer() {
        assert_eq!(
            classified(&["__lll_lock_wait", "pthread_cond_wait", "work"]),
            (Kind::Mutex, Some(2))
        );
        assert_eq!(
            classified(&["syscall", "own_lock", "__pthread_once_slow"]),
            (Kind::Futex, Some(1))
        );
        assert_eq!(
            classified(&["syscall", "<std::sys::sync::rwlock::futex::RwLock>::read_contended"]),
            (Kind::Read, None)
        );
    }
}
