//! Java's threads: the monitor or the lock that one waits for, and who holds it.

use std::ops::Range;
use std::sync::{Arc, PoisonError};

use super::{Vm, classes};
use crate::reader::Struct;
use crate::{Awaited, Holder, Lock, Memory, Waiter};

const MOST_THREADS: usize = 16384;
const OBJECT_CLASS: u32 = 8;
/// A monitor's owner, if the holder has only the object on its own list of locks.
const ANONYMOUS_OWNER: u64 = 1;
const MOST_LISTED_LOCKS: usize = 16;
/// What the locks of java.util.concurrent are built on, with the field for their holder.
const OWNABLE: (&str, &str) =
    ("java.util.concurrent.locks.AbstractOwnableSynchronizer", "exclusiveOwnerThread");
const STAMPED_LOCK: &str = "java.util.concurrent.locks.StampedLock";
/// It is built like a lock, but waits for an event.
const LATCH: &str = "java.util.concurrent.CountDownLatch";

/// A JavaThread.
pub struct Listed {
    address: u64,
    stack: Range<u64>,
}

/// The address in a pointer of ZGC. On x86-64 one of four bits says how far it is shifted.
fn uncoloured(pointer: u64) -> u64 {
    let colour =
        if cfg!(target_arch = "aarch64") { 3 } else { (pointer >> 12).trailing_zeros().min(3) };
    pointer >> (13 + colour)
}

impl Vm {
    fn stack_of(&self, thread: Struct) -> Option<Range<u64>> {
        let base = thread.word(self.layout.stack_base)?;
        Some(base.checked_sub(thread.word(self.layout.stack_size)?)?..base)
    }

    fn list_threads(&self, memory: &Memory<'_>) -> Option<Arc<[Listed]>> {
        let layout = &self.layout;
        let list = Struct::at(memory, layout.threads).follow(0)?;
        let threads: Vec<Struct> = if layout.next_thread != 0 {
            list.list(layout.next_thread, MOST_THREADS).collect()
        } else {
            let (array, count) =
                (list.follow(layout.thread_array)?, list.int(layout.thread_count)?);
            (0..count).take(MOST_THREADS).filter_map(|at| array.follow(8 * at)).collect()
        };
        let listed = |it: Struct| Some(Listed { address: it.address, stack: self.stack_of(it)? });
        Some(threads.into_iter().filter_map(listed).collect())
    }

    /// The last list is searched first, which spares reading all threads for each of them.
    fn find_thread<'a>(
        &self,
        memory: &'a Memory<'a>,
        fits: impl Fn(&Listed, Struct) -> bool,
    ) -> Option<Struct<'a>> {
        let find = |all: &[Listed]| {
            let mut threads = all.iter().map(|it| (it, Struct::at(memory, it.address)));
            threads
                .find(|&(it, thread)| {
                    fits(it, thread) && self.stack_of(thread).as_ref() == Some(&it.stack)
                })
                .map(|it| it.1)
        };
        let last = || self.threads.lock().unwrap_or_else(PoisonError::into_inner);
        let known = last().clone();
        find(&known).or_else(|| {
            let fresh = self.list_threads(memory)?;
            *last() = fresh.clone();
            find(&fresh)
        })
    }

    fn object<'a>(&self, pointer: Struct<'a>) -> Option<Struct<'a>> {
        let address = if self.layout.has_coloured_pointers {
            uncoloured(pointer.address)
        } else {
            pointer.address
        };
        Some(Struct { address, ..pointer }).filter(|_| address != 0)
    }

    /// The object that a field of one of the JVM's structs leads to.
    fn root<'a>(&self, owner: Struct<'a>, field: u32) -> Option<Struct<'a>> {
        let pointer = owner.follow(field)?;
        self.object(if self.layout.major > 11 { pointer.follow(0)? } else { pointer })
    }

    /// Likewise for a field of an object.
    fn field<'a>(&self, object: Struct<'a>, field: u32) -> Option<Struct<'a>> {
        if !self.layout.has_narrow_objects {
            return self.object(object.follow(field)?);
        }
        let narrow = object.int(field).filter(|&it| it != 0)?;
        Some(
            Struct::at(object.memory, self.layout.object_base)
                .after(u64::from(narrow) << self.layout.object_shift),
        )
    }

    /// The address of its class.
    fn class_of(&self, object: Struct) -> Option<u64> {
        let layout = &self.layout;
        let word = object.word(if layout.header_class_shift == 0 { OBJECT_CLASS } else { 0 })?;
        let narrow = u64::from((word >> layout.header_class_shift) as u32);
        Some(if layout.has_narrow_classes {
            layout.class_base.wrapping_add(narrow << layout.class_shift)
        } else {
            word
        })
    }

    /// The monitor of an object of the class at this address.
    pub fn monitor(&self, class: u64, memory: &Memory<'_>) -> Lock {
        Lock::Monitor(classes::name(Struct::at(memory, class), &self.tables))
    }

    /// Likewise, what a thread has parked for. A lock does that for an object of an inner class.
    pub fn blocker(&self, class: u64, memory: &Memory<'_>) -> Option<Lock> {
        let class = Struct::at(memory, class);
        let name = classes::name(class, &self.tables)?;
        let outer =
            name.rsplit_once('$').filter(|it| it.1.ends_with("Sync")).map_or(&name[..], |it| it.0);
        let is_ownable = || classes::ancestor(class, OWNABLE.0, &self.tables).is_some();
        Some(Lock::Blocker {
            class: outer.into(),
            is_lock: outer == STAMPED_LOCK || outer != LATCH && is_ownable(),
        })
    }

    fn has_listed_lock(&self, thread: Struct, object: u64) -> Option<bool> {
        let locks = self.tables.offset("JavaThread::_lock_stack")?;
        let [top, first] = ["LockStack::_top", "LockStack::_base[0]"]
            .map(|it| locks.checked_add(self.tables.offset(it)?));
        let mut places = (first?..thread.int(top?)?).step_by(8).take(MOST_LISTED_LOCKS);
        Some(places.any(|at| thread.word(at) == Some(object)))
    }

    /// Before Java 24 the owner is a thread, or a place on its stack. Later it is a thread's number.
    fn monitor_holder<'a>(&self, monitor: Struct<'a>) -> Option<Struct<'a>> {
        let (tables, memory) = (&self.tables, monitor.memory);
        let mut owner = monitor.follow(tables.offset("ObjectMonitor::_owner")?)?.address;
        if let Some(number) =
            tables.offset("JavaThread::_monitor_owner_id").filter(|_| owner != ANONYMOUS_OWNER)
        {
            return self.find_thread(memory, |_, thread| thread.word(number) == Some(owner));
        }
        if owner == ANONYMOUS_OWNER {
            let object = self.root(monitor, self.layout.monitor_object)?.address;
            match tables.offset("ObjectMonitor::_stack_locker").and_then(|it| monitor.follow(it)) {
                Some(place) => owner = place.address,
                None => {
                    return self.find_thread(memory, |_, it| {
                        self.has_listed_lock(it, object) == Some(true)
                    });
                }
            }
        }
        self.find_thread(memory, |it, _| it.address == owner || it.stack.contains(&owner))
    }

    fn lock_holder<'a>(&self, lock: Struct<'a>, class: u64) -> Option<Struct<'a>> {
        let ownable = classes::ancestor(Struct::at(lock.memory, class), OWNABLE.0, &self.tables)?;
        let owner =
            self.field(lock, classes::field_offset(ownable, OWNABLE.1, &self.tables)?)?.address;
        let object = |thread: Struct| Some(self.root(thread, self.layout.thread_object)?.address);
        self.find_thread(lock.memory, |_, thread| object(thread) == Some(owner))
    }

    fn tid_of(&self, thread: Struct) -> Option<Holder> {
        let system =
            thread.follow(self.tables.offset("JavaThread::_osthread|Thread::_osthread")?)?;
        system.int(self.tables.offset("OSThread::_thread_id")?).map(Holder::Tid)
    }

    pub(crate) fn awaited(&self, waiter: Waiter, memory: &Memory<'_>) -> Option<Awaited> {
        let layout = &self.layout;
        let thread = self.find_thread(memory, |it, _| it.stack.contains(&waiter.sp))?;
        let (lock, holder) = if let Some(monitor) = thread.follow(layout.pending_monitor) {
            let class = self.root(monitor, layout.monitor_object).and_then(|it| self.class_of(it));
            (self.monitor(class.unwrap_or(0), memory), self.monitor_holder(monitor))
        } else {
            let blocker =
                self.field(self.root(thread, layout.thread_object)?, layout.park_blocker)?;
            let class = self.class_of(blocker)?;
            (self.blocker(class, memory)?, self.lock_holder(blocker, class))
        };
        Some(Awaited { lock, holder: holder.and_then(|it| self.tid_of(it)) })
    }
}
