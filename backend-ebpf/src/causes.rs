//! What a thread waited for or worked on, taken in while its process is still there to ask.

use xprof_core::{Nanos, Pid, Tid};
use xprof_runtimes::{Instance, Memory, WaitEvent, Waiter};
use xprof_symbols::{Moment, Static};

use crate::abi::{self, cause_record, thread};
use crate::process_memory::ProcessMemory;
use crate::servers::Servers;
use crate::sys::Table;
use crate::unwinder::Unwinder;

/// The twin of PARKED_KEY_DISTANCE in user_lock.h.
const PARKED_KEY_DISTANCE: u64 = 32;
const USER_ADDRESSES: std::ops::Range<u64> = 1 << 12..1 << 56;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cause {
    pub lock: Option<Lock>,
    pub event: Option<WaitEvent>,
    /// What a server's lock is on.
    pub locked: Option<String>,
    pub query: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lock {
    /// Without flags the wait began before the trace, and may be no lock wait at all.
    Kernel {
        flags: Option<u32>,
        lock: KernelLock,
    },
    /// By its position among the timed ones.
    Function(usize),
    Futex(Futex),
    /// A file lock, by its system call and its file's name.
    File(&'static str, String),
    /// One that needs no stack to be named.
    Named(String),
    /// A server's short sleep, which may be for a spinlock.
    Nap,
    /// The GIL, or one of Java's.
    OfRuntime(xprof_runtimes::Lock),
    /// With its semaphore, if it waits on one. Only its stack tells for what.
    Goroutine(Option<Place>),
}

/// As in `cause_record`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelLock {
    pub name: u32,
    pub object: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Futex {
    /// One of the LOCK_FUTEX constants.
    pub form: u32,
    pub value: u32,
    pub word: Option<Place>,
    pub parked_for: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub address: u64,
    pub in_module: Option<Static>,
}

impl Lock {
    /// `place` tells what lies at an address of the process.
    pub fn of(
        record: &cause_record,
        parked_for: u64,
        mut place: impl FnMut(u64) -> Option<Place>,
    ) -> Option<Self> {
        let (lock, flags) =
            (KernelLock { name: record.name.into(), object: record.object }, record.flags.into());
        let file =
            || Some(abi::text(&record.file)).filter(|name| !name.is_empty()).unwrap_or("?".into());
        match record.lock.into() {
            abi::LOCK_NONE => None,
            abi::LOCK_KERNEL => Some(Self::Kernel { flags: Some(flags), lock }),
            abi::LOCK_UNSEEN => Some(Self::Kernel { flags: None, lock }),
            abi::LOCK_FUNCTION => Some(Self::Function(record.object as usize)),
            abi::LOCK_SYSV => Some(Self::Named(format!("semaphore sysv:{}", record.object))),
            abi::LOCK_FLOCK => Some(Self::File("flock", file())),
            abi::LOCK_FCNTL => Some(Self::File("fcntl", file())),
            abi::LOCK_NAP => Some(Self::Nap),
            abi::LOCK_GOROUTINE => Some(Self::Goroutine(place(record.object))),
            // Until its class has a name.
            abi::LOCK_BLOCKER => None,
            abi::LOCK_MONITOR => Some(Self::OfRuntime(xprof_runtimes::Lock::Monitor(None))),
            abi::LOCK_GIL => Some(Self::OfRuntime(xprof_runtimes::Lock::Gil)),
            form => Some(Self::Futex(Futex {
                form,
                value: flags,
                word: place(record.object),
                parked_for: place(parked_for),
            })),
        }
    }
}

pub fn moment_of(record: &cause_record) -> Moment {
    Moment { pid: Pid(record.pid), tid: Tid(record.tid as u32), time: Nanos(record.time) }
}

/// What the probes have left for user space to read: the name of a Java class, or all of a wait that a sweep has found.
fn runtime_lock(
    record: &cause_record,
    instance: Instance,
    process: &ProcessMemory,
) -> Option<xprof_runtimes::Lock> {
    let cause_record { thread_pointer, sp, object, task, lock, .. } = *record;
    let read = move |memory: &Memory<'_>| match (&instance, lock.into()) {
        (Instance::HotSpot(vm), abi::LOCK_MONITOR) => Some(vm.monitor(object, memory)),
        (Instance::HotSpot(vm), abi::LOCK_BLOCKER) => vm.blocker(object, memory),
        _ => Some(instance.awaited(Waiter { thread_pointer, sp, futex: object }, memory)?.lock),
    };
    let is_left = task != 0 || matches!(lock.into(), abi::LOCK_MONITOR | abi::LOCK_BLOCKER);
    is_left.then(|| process.answer([object, 0], read))??
}

impl Cause {
    pub fn read(
        record: &cause_record,
        query: &[u8],
        process: &ProcessMemory,
        unwinder: &mut Unwinder,
        servers: &mut Servers,
        threads: &Table<u64, thread>,
    ) -> Self {
        let moment = moment_of(record);
        let memory = |address, length| process.read(address, length).ok();
        let (mut event, mut query) = servers.state(record, query, process);
        let locked = event.as_ref().and_then(|event| servers.locked(record, event, process));
        let instance = unwinder.runtimes.instance(record.instance);
        let mut of_runtime = instance.and_then(|it| runtime_lock(record, it, process));
        let mut parked_for = record.parked_for;
        if record.task != 0 {
            let key = (record.flags == 1)
                .then(|| memory(record.object.wrapping_sub(PARKED_KEY_DISTANCE), 8));
            parked_for = key.flatten().and_then(|bytes| abi::take(&mut &bytes[..])).unwrap_or(0);
            if let Some(xprof_runtimes::Lock::Parked(lock)) = of_runtime {
                (parked_for, of_runtime) = (lock, None);
            }
            let is_same = |now: thread| now.key.cause == record.id && now.is_still_waiting();
            if record.task != abi::TASK_PORTRAYED.into()
                && !threads.get(&record.task).is_some_and(is_same)
            {
                (event, query, parked_for) = (None, None, 0);
                // The futex's address alone has told the GIL.
                of_runtime.take_if(|it| *it != xprof_runtimes::Lock::Gil);
            }
        }
        let place = |address| {
            USER_ADDRESSES.contains(&address).then(|| {
                unwinder.prepare(moment);
                unwinder.await_mappings(moment.pid);
                Place { address, in_module: unwinder.code.locate_static(moment, address) }
            })
        };
        Self {
            lock: of_runtime.map(Lock::OfRuntime).or_else(|| Lock::of(record, parked_for, place)),
            locked: locked.filter(|_| event.is_some()),
            event,
            query,
        }
    }

    /// The places that may have a symbol.
    pub fn statics(&self) -> impl Iterator<Item = Static> {
        let places = match &self.lock {
            Some(Lock::Futex(futex)) => [futex.word, futex.parked_for],
            Some(Lock::Goroutine(semaphore)) => [*semaphore, None],
            _ => [None; 2],
        };
        places.into_iter().filter_map(|place| place?.in_module)
    }
}
