//! What the frames of Python, Java and Go say about a wait. Their locks, queues and sleeps all end in the same calls.

use super::futex::{ONE_LOCK_BYTES, Word, lock_name};
use super::{Call, Kind, Verdict};
use crate::layers::is_runtimes_name;
use crate::{python_frame, starts_with_any};

/// A kind of wait, as its runtime calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// Before and after the lock's name.
    words: (&'static str, &'static str),
    pub kind: Kind,
    /// How far into the lock lies what is waited on. None if its address tells the reader nothing.
    inside: Option<u64>,
}

/// What a futex stands for, by the frames above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Wait(Wait),
    Nap,
}

const fn lock(before: &'static str, after: &'static str, inside: u64) -> Wait {
    Wait { words: (before, after), kind: Kind::Mutex, inside: Some(inside) }
}

const fn plain(name: &'static str, kind: Kind) -> Wait {
    Wait { words: (name, ""), kind, inside: None }
}

const GO_MUTEX: Wait = lock("sync.Mutex", "", 4);
const GO_WRITE_LOCK: &str = "sync.(*RWMutex).Lock";
/// By the function that has called the runtime. Go 1.24 moved the mutex to the package `internal/sync`.
const GO_WAITS: [(&str, Wait); 10] = [
    ("sync.(*Mutex).lockSlow", GO_MUTEX),
    ("internal/sync.(*Mutex).lockSlow", GO_MUTEX),
    (GO_WRITE_LOCK, lock("sync.RWMutex", " (write)", 8)),
    ("sync.(*RWMutex).RLock", lock("sync.RWMutex", " (read)", 12)),
    ("internal/poll.(*fdMutex).rwlock", plain("poll.fdMutex", Kind::Mutex)),
    ("sync.(*WaitGroup).Wait", plain("sync.WaitGroup", Kind::Barrier)),
    ("sync.(*Cond).Wait", plain("sync.Cond", Kind::Condvar)),
    ("runtime.chanrecv", plain("chan receive", Kind::Condvar)),
    ("runtime.chansend", plain("chan send", Kind::Condvar)),
    ("runtime.selectgo", plain("select", Kind::Condvar)),
];
/// So many frames lie between a wait and the function that tells its kind, at most.
const NEAR: usize = 6;
/// The thread of Node.js that waits for a debugger.
const NODES_INSPECTOR: &str = "StartIoThreadMain";
/// From Python 3.13 on, a new thread waits in this for its starter, before it has a frame of Python's.
const PYTHONS_EVENT: &str = "PyEvent_Wait";
/// In these a thread of Node.js or Java waits for others to free memory.
const COLLECTING: [&str; 3] =
    ["v8::internal::Heap::CollectGarbage", "MemAllocator::allocate", "JVM_GC$"];
/// A Java thread stops in the first for a safepoint, and waits in the second for one that it has asked for.
const SAFEPOINTS: [&str; 2] = ["SafepointSynchronize::block", "VMThread::execute"];
const EVENT: Wait = plain("event", Kind::Condvar);

impl Wait {
    /// Its label, and its name as an object.
    pub fn names(&self, word: Option<Word>) -> [String; 2] {
        [ONE_LOCK_BYTES, 0].map(|one_lock_bytes| {
            let name = word
                .as_ref()
                .zip(self.inside)
                .map(|(word, inside)| lock_name(word, inside, one_lock_bytes));
            format!("{}{}{}", self.words.0, name.unwrap_or_default(), self.words.1)
        })
    }
}

fn names<'a>(calls: &[Call<'a>]) -> impl Iterator<Item = &'a str> {
    calls.iter().filter_map(|call| call.name)
}

/// The position of the first frame that is the program's own, among Python's or Java's.
pub fn caller(calls: &[Call<'_>]) -> Option<usize> {
    let is_named_by_runtime = |call: &Call| call.file.is_empty() && call.name.is_some();
    let is_own =
        |call: &Call| is_named_by_runtime(call) && !call.name.is_some_and(is_runtimes_name);
    calls.iter().position(is_own).or_else(|| calls.iter().position(is_named_by_runtime))
}

/// What a goroutine waits for, and the position of its caller. None for a sleep, the network or the runtime's own waits.
pub fn of_goroutine(calls: &[Call<'_>]) -> Option<(Wait, Option<usize>)> {
    let near = || names(calls).take(NEAR + 2);
    let wait = near().find_map(|name| GO_WAITS.into_iter().find(|it| it.0 == name))?.1;
    // Writers first queue for a mutex at the start of their lock.
    let is_writer = wait == GO_MUTEX && near().any(|name| name == GO_WRITE_LOCK);
    let is_in = |starts: &[&str], call: &Call| {
        starts.iter().any(|it| call.name.unwrap_or_default().starts_with(it))
    };
    let caller = calls.iter().position(|call| !is_in(&["runtime.", "sync.", "internal/"], call));
    (caller.is_some() || !wait.kind.is_idle()).then_some(())?;
    Some((if is_writer { lock("sync.RWMutex", " (write)", 4) } else { wait }, caller))
}

/// Python builds all its waits on its own kind of lock.
fn in_python(calls: &[Call<'_>], verdict: &Verdict) -> Option<Wait> {
    let first = calls.iter().position(|call| call.name.and_then(python_frame).is_some())?;
    let frames = names(&calls[first..]).filter_map(python_frame).take(3);
    let frames =
        Vec::from_iter(frames.map(|(name, file)| (name.rsplit('.').next().unwrap_or(name), file)));
    let is = |at: usize, file: &str, functions: &[&str]| {
        frames.get(at).is_some_and(|it| it.1.ends_with(file) && functions.contains(&it.0))
    };
    let is_simple_queue = |call: &Call| {
        call.file.starts_with("_queue.") || call.name.is_some_and(|it| it.starts_with("_queue_"))
    };
    let is_for_work = calls[..first].iter().any(is_simple_queue)
        || is(0, "/concurrent/futures/thread.py", &["_worker"])
        || (0..2).any(|at| is(at, "/multiprocessing/queues.py", &["get"]))
        || is(0, "/threading.py", &["wait"]) && is(1, "/queue.py", &["get", "put", "join"]);
    Some(match is(0, "/threading.py", &["wait"]) {
        _ if !matches!(verdict.kind, Kind::Semaphore | Kind::Futex) => return None,
        _ if is_for_work => plain("queue", Kind::Condvar),
        _ if verdict.caller != Some(first) => return None,
        true if is(1, "/threading.py", &["acquire"]) => plain("threading.Semaphore", Kind::Mutex),
        true if is(1, "/threading.py", &["wait"]) => EVENT,
        true => plain("condvar", Kind::Condvar),
        false if is(0, "/threading.py", &["join", "_wait_for_tstate_lock", "_shutdown"]) => {
            plain("join", Kind::Join)
        }
        false => lock("threading.Lock", "", 0),
    })
}

/// For a wait that is neither for a monitor nor for what a thread has parked for.
fn in_jvm(calls: &[Call<'_>], verdict: &Verdict) -> Option<Meaning> {
    calls.get(verdict.caller?).filter(|call| call.file == "libjvm.so")?;
    let Some(generated) = calls.iter().position(|call| call.file.is_empty()) else {
        return Some(Meaning::Wait(plain("jvm", Kind::Park)));
    };
    if names(&calls[..generated]).any(|name| starts_with_any(name, &SAFEPOINTS)) {
        return Some(Meaning::Wait(plain("safepoint", Kind::Mutex)));
    }
    let is_sleep = calls[generated].name?.starts_with("java.lang.Thread.sleep");
    (is_sleep && verdict.kind == Kind::Condvar).then_some(Meaning::Nap)
}

/// None if the futex is what `verdict` says. `calls` are leaf first.
pub fn of_futex(calls: &[Call<'_>], verdict: &Verdict) -> Option<Meaning> {
    let is_inspector = || names(calls).take(NEAR).any(|name| name.ends_with(NODES_INSPECTOR));
    let is_event = || names(calls).any(|name| name.starts_with(PYTHONS_EVENT));
    let is_collecting = || {
        matches!(verdict.kind, Kind::Condvar | Kind::Semaphore)
            && names(calls).any(|name| starts_with_any(name, &COLLECTING))
    };
    let wait = in_python(calls, verdict)
        .or_else(|| is_event().then_some(EVENT))
        .or_else(|| is_inspector().then_some(plain("inspector", Kind::Park)));
    let collector = Meaning::Wait(plain("garbage collector", Kind::Mutex));
    wait.map(Meaning::Wait)
        .or_else(|| in_jvm(calls, verdict))
        .or_else(|| is_collecting().then_some(collector))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::locks::Vocabulary;

    /// A native frame has its file before a space.
    fn calls<'a>(leaf_first: &[&'a str]) -> Vec<Call<'a>> {
        let call = |frame: &&'a str| {
            let (file, name) = frame.split_once(' ').unwrap_or(("", frame));
            Call { name: Some(name), file, kind: None }
        };
        leaf_first.iter().map(call).collect()
    }

    fn shown(wait: Wait) -> String {
        let [label, _] = wait.names(Some((0x100, None)));
        label + if wait.kind.is_idle() { ", idle" } else { "" }
    }

    #[test]
    fn the_frames_above_a_futex_tell_what_it_stands_for() {
        const SEMAPHORE: &str = "libc.so.6 sem_wait";
        const CONDVAR: &str = "libc.so.6 pthread_cond_timedwait";
        const WAIT: &str = "py::Condition.wait:/lib/threading.py";
        for (stack, expected) in [
            (&[SEMAPHORE, "py::wait:/srv/app.py"][..], "threading.Lock 0x100"),
            (&[SEMAPHORE, WAIT, "py::Queue.get:/lib/queue.py"], "queue, idle"),
            (&[SEMAPHORE, WAIT, "py::acquire:/lib/threading.py"], "threading.Semaphore"),
            (&[SEMAPHORE, "python PyEvent_WaitTimed", "python thread_run"], "event, idle"),
            (&[SEMAPHORE, "_queue.so get", "py::serve:/srv/app.py"], "queue, idle"),
            (&[SEMAPHORE, "libdb.so take", "py::serve:/srv/app.py"], "as it seems"),
            (&["libc.so.6 pthread_mutex_lock", "py::serve:/srv/app.py"], "as it seems"),
            (&[SEMAPHORE, "libjvm.so WorkerThread::run", "libc.so.6 start_thread"], "jvm, idle"),
            (&[CONDVAR, "libjvm.so JVM_Sleep", "java.lang.Thread.sleep0", "App.run"], "a nap"),
            (&[CONDVAR, "libjvm.so VMThread::execute", "App.run"], "safepoint"),
            (&[CONDVAR, "libjvm.so VMThread::execute", "libc.so.6 start_thread"], "jvm, idle"),
            (&[SEMAPHORE, "libjvm.so MemAllocator::allocate", "App.run"], "garbage collector"),
            (&[CONDVAR, "node v8::internal::Heap::CollectGarbage"], "garbage collector"),
            (&[SEMAPHORE, "libdb.so take", "App.run", "libjvm.so JavaCalls::call"], "as it seems"),
        ] {
            let calls = calls(stack);
            let found = match of_futex(&calls, &Vocabulary::default().classify(&calls)) {
                Some(Meaning::Wait(wait)) => shown(wait),
                Some(Meaning::Nap) => "a nap".into(),
                None => "as it seems".into(),
            };
            assert_eq!(found, expected, "{stack:?}");
        }
    }

    #[test]
    fn a_goroutines_wait_is_told_by_its_caller() {
        const SLOW: &str = "sync.(*Mutex).lockSlow";
        for (stack, expected) in [
            (&[SLOW, "main.pay"][..], Some("sync.Mutex 0xfc")),
            (&[SLOW, GO_WRITE_LOCK, "main.pay"], Some("sync.RWMutex 0xfc (write)")),
            (&["runtime.chanrecv", "main.serve"], Some("chan receive, idle")),
            (&["runtime.chanrecv", "runtime.gcenable"], None),
            (&["time.Sleep", "main.serve"], None),
        ] {
            assert_eq!(of_goroutine(&calls(stack)).map(|it| shown(it.0)).as_deref(), expected);
        }
    }
}
