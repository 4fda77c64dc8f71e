//! The functions of lock libraries, by their names.

use super::Kind;

/// Names have lost their leading underscores by the time they are matched. After inlining, C++20's
/// types are left only as template arguments.
pub const KINDS: [(Kind, &[&str]); 9] = [
    (
        Kind::Mutex,
        &[
            "lll_lock_wait*",
            "pthread_mutex_*lock*",
            "mtx_*lock",
            "runtime.lock2",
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
            "cond_wait_*",
            "cnd_*wait",
            "std::condition_variable*",
            "std::__atomic_futex_unsigned*",
            "std::sys::*Condvar*::wait*",
            "std::sync::*Condvar*::wait*",
            "parking_lot*Condvar*::wait*",
        ],
    ),
    (Kind::Join, &["pthread_*join*", "join_common", "thrd_join", "std::thread::join"]),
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
    (
        Kind::Park,
        &["std::thread::*park*", "std::sys::*Parker*", "std::sync::mpmc::*", "runtime.note*sleep*"],
    ),
];

/// Other functions between a program and its wait.
pub const INTERNALS: [&str; 33] = [
    "runtime.futex*",
    "runtime.semasleep",
    "runtime.lock",
    "runtime.lockWithRank",
    "umtx_op*",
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

/// musl's, with their underscores, since a program may well have a `wait` or a `lock` of its own.
pub const MUSL_INTERNALS: [&str; 6] =
    ["__timedwait_cp", "__timedwait", "__wait", "__lock", "__tl_lock", "__tl_sync"];

/// PostgreSQL's, with unexported functions between them.
pub const SERVER_INTERNALS: [&str; 17] = [
    "pg_usleep",
    "perform_spin_delay",
    "s_lock",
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

/// PostgreSQL sleeps in these while it backs off from a spinlock.
pub const SERVER_SPINS: [&str; 2] = ["perform_spin_delay", "s_lock"];

pub const LIBRARIES: [&str; 8] = [
    "ld-musl-*",
    "libc.so*",
    "libc-*",
    "libpthread*",
    "libthr.so*",
    "libsys.so*",
    "libstdc++*",
    "libc++*",
];
