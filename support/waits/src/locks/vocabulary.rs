//! What the names on a user stack say about a wait: which kind of lock it is, and who asked for it.

use wildmatch::WildMatch;

use super::words::{INTERNALS, KINDS, LIBRARIES, MUSL_INTERNALS, SERVER_INTERNALS, SERVER_SPINS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    /// The first kind whose labels begin as `name` does.
    pub fn of_label(name: &str) -> Option<Self> {
        KINDS.iter().map(|it| it.0).find(|kind| name.split(' ').next() == Some(kind.words().0))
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

/// One frame of a stack.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// None if it has no symbol.
    pub name: Option<&'a str>,
    /// The name of its file, without the folder.
    pub file: &'a str,
    /// What its code tells, where it has no name.
    pub kind: Option<Kind>,
}

pub struct Verdict {
    pub kind: Kind,
    /// The position of the first frame that is the program's own.
    pub caller: Option<usize>,
    /// A C library other than musl made the system call for a lock of its own, not by way of `syscall`.
    pub by_c_library: bool,
    pub by_musl: bool,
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

impl Call<'_> {
    fn plain_name(&self) -> &str {
        plain(self.name.unwrap_or_default())
    }

    pub fn is_server_spin(&self) -> bool {
        self.name.is_some_and(|name| SERVER_SPINS.contains(&name))
    }

    /// Other C libraries have a version after `libc.so`. The functions are for a static program.
    fn is_musls(&self) -> bool {
        self.file == "libc.so"
            || self.file.starts_with("ld-musl-")
            || self.name.is_some_and(|name| MUSL_INTERNALS.contains(&name))
    }
}

pub struct Vocabulary {
    kinds: Vec<(Kind, Vec<WildMatch>)>,
    internals: Vec<WildMatch>,
    server_internals: Vec<WildMatch>,
    libraries: Vec<WildMatch>,
}

impl Default for Vocabulary {
    fn default() -> Self {
        Self {
            kinds: KINDS.iter().map(|(kind, patterns)| (*kind, compile(patterns))).collect(),
            internals: compile(&INTERNALS),
            server_internals: compile(&SERVER_INTERNALS),
            libraries: compile(&LIBRARIES),
        }
    }
}

impl Vocabulary {
    pub fn kind_of(&self, name: &str) -> Option<Kind> {
        self.kinds.iter().find(|(_, patterns)| any(patterns, plain(name))).map(|(kind, _)| *kind)
    }

    /// Whether the file is a C or C++ library.
    pub fn is_library(&self, file: &str) -> bool {
        any(&self.libraries, file)
    }

    /// Whether the function is one of those in which PostgreSQL waits.
    pub fn is_server_internal(&self, name: &str) -> bool {
        any(&self.server_internals, name)
    }

    fn is_in_server(&self, call: &Call<'_>) -> bool {
        call.name.is_some_and(|name| self.is_server_internal(name))
    }

    /// The caller of a PostgreSQL lock. A backend that waits may be running a signal handler.
    pub fn server_caller(&self, calls: &[Call<'_>]) -> Option<usize> {
        let wait = calls.iter().position(|call| self.is_in_server(call)).unwrap_or(0);
        self.classify(&calls[wait..]).caller.map(|at| wait + at)
    }

    /// `calls` are leaf first. The innermost lock function decides: a condition variable that takes
    /// its mutex again is waiting for a mutex. Frames beyond the program's own have no say.
    pub fn classify(&self, calls: &[Call<'_>]) -> Verdict {
        let (mut kind, mut caller) = (None, None);
        for (at, call) in calls.iter().enumerate() {
            let own_kind = call.name.map_or(call.kind, |name| self.kind_of(name));
            kind = kind.or(own_kind);
            let is_internal = self.is_library(call.file)
                || own_kind.is_some()
                || call.is_musls()
                || any(&self.internals, call.plain_name())
                || self.is_in_server(call)
                || call.name.is_none() && calls.get(at + 1).is_some_and(|up| self.is_in_server(up));
            if !is_internal {
                caller = Some(at);
                break;
            }
        }
        let internals = &calls[..caller.unwrap_or(calls.len())];
        let is_own_call = calls.first().is_some_and(|leaf| leaf.name != Some("syscall"));
        let by_musl = is_own_call && internals.iter().any(Call::is_musls);
        Verdict {
            kind: kind.unwrap_or(Kind::Futex),
            caller,
            by_musl,
            by_c_library: is_own_call
                && !by_musl
                && internals.iter().any(|call| {
                    self.is_library(call.file) || call.plain_name().starts_with("pthread_")
                }),
            by_parking_lot: internals
                .iter()
                .any(|call| call.plain_name().starts_with("parking_lot")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls<'a>(leaf_first: &[&'a str]) -> Vec<Call<'a>> {
        leaf_first.iter().map(|&name| Call { name: Some(name), file: "", kind: None }).collect()
    }

    fn classified(leaf_first: &[&str]) -> (Kind, Option<usize>) {
        let verdict = Vocabulary::default().classify(&calls(leaf_first));
        (verdict.kind, verdict.caller)
    }

    #[test]
    fn a_signal_handler_is_not_the_caller_of_a_server_lock() {
        let names =
            ["on_alarm", "__restore_rt", "epoll_wait", "WaitLatch", "ProcSleep", "heap_update"];
        assert_eq!(Vocabulary::default().server_caller(&calls(&names)), Some(5));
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
