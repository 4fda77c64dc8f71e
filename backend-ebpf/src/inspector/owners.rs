//! Who may end one thread's wait.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io;

use xprof_analysis::Blocked;
use xprof_core::Tid;
use xprof_host::file_locks::{self, FileLock};
use xprof_host::process;
use xprof_runtimes::{Awaited, Lock, Waiter};
use xprof_waits::locks::futex::{Form, Futex};
use xprof_waits::locks::owners::{self, Owner};

use super::sight::{self, Sight};
use super::{Look, Order, ServerWait};
use crate::abi::{self, opener, sighting, wanted};
use crate::process_memory::Pages;
use crate::servers::LONGEST_QUERY;
use crate::teacher::mix;

/// The word that a thread is joined by lies no further than this from its thread pointer.
const THREAD_BLOCK_BYTES: u64 = 2304;

/// Something has to be listed first. It has been added to what the next round asks for.
struct Unlisted;
/// The place of a server's code, which tells it from others; an address; and a length.
type SharedPart = (u64, u64, usize);
type Found = Result<Option<Blocked>, Unlisted>;

pub struct Search<'a> {
    order: &'a Order,
    pub sight: Sight,
    pub openers: HashMap<u64, Vec<opener>>,
    /// These two are for the next round.
    pub processes: HashSet<wanted>,
    pub inodes: HashSet<u64>,
    /// Each with its switches at that time.
    pub examined: HashMap<Tid, u64>,
    pub look: Look,
    /// By pid, what has been read of runtimes since `sight` was taken.
    pub pages: HashMap<u32, Pages>,
    /// Processes whose memory has not answered.
    stuck: RefCell<HashSet<u32>>,
    /// What has been read of each server's shared memory.
    shared: RefCell<HashMap<SharedPart, Option<Vec<u8>>>>,
}

fn is_in_block_of(thread: &sighting, address: u64) -> bool {
    thread.thread_pointer.abs_diff(address) < THREAD_BLOCK_BYTES
}

/// The twin of `read_server_lock` in postgres.h.
fn history_key(code_start: u64, lock: u64) -> u64 {
    mix(code_start, lock) & !(1 << abi::TICKET_BIT) | u64::from(abi::HISTORY_OF_SERVER)
}

impl<'a> Search<'a> {
    pub fn new(order: &'a Order) -> Self {
        let (sight, openers, processes, inodes, examined, look, pages, stuck, shared) =
            Default::default();
        Self { order, sight, openers, processes, inodes, examined, look, pages, stuck, shared }
    }

    /// Gives the threads that its wait leads to. None if it has to be tried again in the next round.
    pub fn examine(&mut self, tid: Tid) -> Option<Vec<Tid>> {
        let Some(&it) = self.sight.threads.get(&tid).filter(|_| !self.examined.contains_key(&tid))
        else {
            return Some(Vec::new());
        };
        let found = self.listed([sight::process(it.pid)]).and_then(|()| match it.awaited {
            abi::AWAITS_FUTEX => self.futex(&it),
            abi::AWAITS_FLOCK | abi::AWAITS_FCNTL => self.file_lock(&it),
            abi::AWAITS_WRITER | abi::AWAITS_READER => self.pipe(&it),
            abi::AWAITS_CHILD => Ok(self.child(&it)),
            abi::AWAITS_KERNEL_LOCK => self.kernel_lock(&it),
            abi::AWAITS_LATCH => self.server_lock(&it),
            _ => Ok(None),
        });
        let wait = found.ok()?.filter(|wait| !wait.behind.is_empty());
        self.examined.insert(tid, it.switches);
        let further = wait.iter().flat_map(|wait| wait.behind.clone()).collect();
        self.look.waits.extend(wait.map(|wait| (tid, wait)));
        Some(further)
    }

    fn listed(&mut self, processes: impl IntoIterator<Item = wanted>) -> Result<(), Unlisted> {
        let lacking =
            Vec::from_iter(processes.into_iter().filter(|it| !self.sight.asked.contains(it)));
        self.processes.extend(&lacking);
        if lacking.is_empty() { Ok(()) } else { Err(Unlisted) }
    }

    fn read(&self, it: &sighting, address: u64, length: usize) -> Option<Vec<u8>> {
        if self.stuck.borrow().contains(&it.pid) {
            return None;
        }
        let read = process::read_memory(Tid(it.tid), address, length);
        if read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
            self.stuck.borrow_mut().insert(it.pid);
        }
        read.ok()
    }

    /// The thread that has the id `inner` in the pid namespace of `it`.
    fn neighbour(&self, it: &sighting, inner: u32) -> Option<&sighting> {
        self.sight.threads.get(self.sight.by_inner_id.get(&(it.pid_namespace, inner))?)
    }

    /// A lock may begin a page, with nothing mapped before it.
    fn words_around(&self, it: &sighting, address: u64) -> Option<[u32; owners::WORDS]> {
        const BEFORE: usize = owners::WORDS_BEFORE * size_of::<u32>();
        let mut words = [0; owners::WORDS];
        let bytes: &mut [u8] = bytemuck::bytes_of_mut(&mut words);
        let whole =
            self.read(it, address.wrapping_sub(BEFORE as u64), bytes.len()).map(|read| (0, read));
        let (start, read) =
            whole.or_else(|| Some((BEFORE, self.read(it, address, bytes.len() - BEFORE)?)))?;
        bytes[start..][..read.len()].copy_from_slice(&read);
        Some(words)
    }

    /// What the thread's futex stands for in its runtime.
    fn in_runtime(&mut self, it: &sighting) -> Option<Awaited> {
        let instance = self.order.instances.get(&(it.instance as u32))?;
        let waiter =
            Waiter { thread_pointer: it.thread_pointer, sp: it.sp, futex: it.arguments[0] };
        let pages = self.pages.remove(&it.pid).unwrap_or_default();
        let fetch = |address, length| self.read(it, address, length);
        let awaited =
            instance.awaited(waiter, &|address, length| pages.read(address, length, &fetch));
        self.pages.insert(it.pid, pages);
        awaited
    }

    /// The waiters for the GIL and for monitors have timeouts only to look at their lock.
    fn runtime_lock(
        &mut self,
        it: &sighting,
        Awaited { lock, holder }: Awaited,
    ) -> Option<Blocked> {
        let mut threads =
            self.sight.by_process.get(&it.pid)?.iter().map(|tid| &self.sight.threads[tid]);
        let holder = threads
            .find(|other| holder.is_some_and(|it| it.is(other.inner_tid, other.thread_pointer)))?;
        // The lock may just have been handed to the waiter.
        (holder.tid != it.tid).then_some(())?;
        self.look.gil_waiters.extend((lock == Lock::Gil).then_some(Tid(it.tid)));
        let may_end = it.arguments[3] != 0 && matches!(lock, Lock::Blocker { .. });
        Some(Blocked { behind: vec![Tid(holder.tid)], is_lock: true, may_end })
    }

    fn futex(&mut self, it: &sighting) -> Found {
        const PRIVATE: u64 = libc::FUTEX_PRIVATE_FLAG as u64;
        let [address, operation, value, timeout] = it.arguments;
        if let Some(awaited) = self.in_runtime(it) {
            return Ok(self.runtime_lock(it, awaited));
        }
        if it.is_asleep == 0
            || value as u32 == 0 && Futex::of_call(operation, value).form != Form::Inheriting
        {
            return Ok(None);
        }
        let behind =
            |tid, is_lock| Blocked { behind: vec![Tid(tid)], is_lock, may_end: timeout != 0 };
        // musl's threads all share one such futex, which is a lock and lies elsewhere.
        let ending =
            self.sight.by_exit_futex.get(&(it.pid, address)).map(|tid| &self.sight.threads[tid]);
        if let Some(joined) = ending.filter(|other| is_in_block_of(other, address)) {
            return Ok(Some(behind(joined.tid, false)));
        }
        let words = self.words_around(it, address);
        Ok(
            match words
                .and_then(|words| owners::of(Futex::of_call(operation, value), address, &words))
            {
                Some(Owner::Holder(inner @ 1..)) => {
                    if operation & PRIVATE == 0 && self.neighbour(it, inner).is_none() {
                        self.listed([wanted { within: it.pid_namespace, number: inner.into() }])?;
                    }
                    let holder = self
                        .neighbour(it, inner)
                        .filter(|other| other.pid == it.pid || operation & PRIVATE == 0);
                    holder.map(|holder| behind(holder.tid, true))
                }
                Some(Owner::Joined(inner)) => (self.neighbour(it, inner))
                    .filter(|other| {
                        other.pid == it.pid && other.tid != it.tid && is_in_block_of(other, address)
                    })
                    .map(|joined| behind(joined.tid, false)),
                _ => None,
            },
        )
    }

    fn openers_of(&mut self, it: &sighting) -> Result<Vec<opener>, Unlisted> {
        self.openers.get(&it.inode).cloned().ok_or_else(|| {
            self.inodes.insert(it.inode);
            Unlisted
        })
    }

    /// All threads of those processes, the oldest process first. Any of them could close or unlock a file.
    fn behind_all(&mut self, openers: &[opener], is_lock: bool, may_end: bool) -> Found {
        let pids = HashSet::<u32>::from_iter(openers.iter().map(|it| it.pid));
        self.listed(pids.iter().filter(|&&pid| pid != 0).map(|&pid| sight::process(pid)))?;
        let threads = pids.iter().map(|pid| self.sight.by_process.get(pid));
        let may_end = may_end || threads.clone().any(|threads| threads.is_none());
        let mut behind = Vec::from_iter(threads.flatten().flatten().copied());
        behind.sort_by_key(|tid| (self.sight.threads[tid].process_start_time, *tid));
        Ok(Some(Blocked { behind, is_lock, may_end }))
    }

    /// The lock that `it` asks for, and whether its range is a guess.
    fn asked_lock(&self, it: &sighting) -> Option<(FileLock, bool)> {
        let [_, command, request, _] = it.arguments;
        let is_exclusive = command as i32 & libc::LOCK_EX != 0;
        let whole =
            FileLock { is_flock: true, is_of_process: false, is_exclusive, bytes: 0..=u64::MAX };
        if it.awaited == abi::AWAITS_FLOCK {
            return Some((whole, false));
        }
        // struct flock.
        let bytes = &mut &self.read(it, request, 24)?[..];
        let ([kind, whence, _, _], [start, length]): ([i16; 4], [i64; 2]) =
            (abi::take(bytes)?, abi::take(bytes)?);
        let is_known = i32::from(whence) == libc::SEEK_SET && start >= 0 && length >= 0;
        let last =
            if length == 0 { u64::MAX } else { (start as u64).saturating_add(length as u64 - 1) };
        let lock = FileLock {
            is_flock: false,
            is_of_process: command as i32 == libc::F_SETLKW,
            is_exclusive: i32::from(kind) == libc::F_WRLCK,
            bytes: if is_known { start as u64..=last } else { whole.bytes },
        };
        Some((lock, !is_known))
    }

    fn file_lock(&mut self, it: &sighting) -> Found {
        let mut holders = self.openers_of(it)?;
        let Some((asked, is_guess)) = self.asked_lock(it) else { return Ok(None) };
        holders.retain(|other| {
            let is_own = |held: &FileLock| {
                held.is_of_process == asked.is_of_process
                    && if held.is_of_process { other.pid == it.pid } else { other.file == it.file }
            };
            file_locks::of(Tid(other.tid), other.fd)
                .iter()
                .any(|held| held.conflicts_with(&asked) && !is_own(held))
        });
        self.behind_all(&holders, true, is_guess)
    }

    /// A process that has both ends may be waiting for its own signal handler or thread.
    fn pipe(&mut self, it: &sighting) -> Found {
        let mode =
            if it.awaited == abi::AWAITS_WRITER { abi::MODE_WRITES } else { abi::MODE_READS };
        let (own, others): (Vec<_>, Vec<_>) = self
            .openers_of(it)?
            .into_iter()
            .filter(|other| other.mode & mode != 0)
            .partition(|other| other.pid == it.pid);
        let has_own_writer = !own.is_empty() && self.sight.by_process[&it.pid].len() > 1;
        self.behind_all(&others, false, has_own_writer)
    }

    fn child(&self, it: &sighting) -> Option<Blocked> {
        let children = self.sight.by_parent.get(&it.pid)?;
        let pid = match it.arguments[0] {
            0 => None,
            inner => Some(self.neighbour(it, inner as u32)?.pid),
        };
        let is_awaited = |tid: &Tid| pid.is_none_or(|pid| self.sight.threads[tid].pid == pid);
        Some(Blocked {
            behind: children.iter().copied().filter(is_awaited).collect(),
            is_lock: false,
            may_end: false,
        })
    }

    fn kernel_lock(&mut self, it: &sighting) -> Found {
        self.listed([sight::process(it.owner_pid)])?;
        // The lock may just have been handed to the waiter.
        let behind = Vec::from_iter((it.owner_tid != it.tid).then_some(Tid(it.owner_tid)));
        Ok(Some(Blocked { behind, is_lock: true, may_end: false }))
    }

    fn server_lock(&mut self, it: &sighting) -> Found {
        let Some(runtime) = self.order.servers.get(&it.server) else { return Ok(None) };
        let own = |address, length| self.read(it, address, length);
        let shared = |address, length| {
            self.shared
                .borrow_mut()
                .entry((it.code_start, address, length))
                .or_insert_with(|| own(address, length))
                .clone()
        };
        let Some(blocked) = runtime.blocked(it.inner_tid, [&own, &shared], it.code_start) else {
            return Ok(None);
        };
        let unseen = Vec::from_iter(
            blocked.blockers.iter().filter(|&&pid| pid != 0 && self.neighbour(it, pid).is_none()),
        );
        self.listed(
            unseen.into_iter().map(|&pid| wanted { within: it.pid_namespace, number: pid.into() }),
        )?;
        let blockers = Vec::from_iter(
            blocked.blockers.iter().filter_map(|&pid| self.neighbour(it, pid).copied()),
        );
        if let Some(first) =
            blockers.first().filter(|first| !self.look.activities.contains_key(&Tid(first.tid)))
        {
            let (memory, most) = (
                |address, length| self.read(first, address, length),
                self.order.wants_statements.then_some(LONGEST_QUERY),
            );
            let activity = runtime.activity(first.inner_tid, &memory, first.code_start, most);
            self.look.activities.extend(activity.map(|activity| (Tid(first.tid), activity)));
        }
        let history = history_key(it.code_start, blocked.lock);
        self.look.server_waits.insert(Tid(it.tid), ServerWait { history, wanted: blocked.wanted });
        let behind = blockers.iter().map(|blocker| Tid(blocker.tid)).collect();
        Ok(Some(Blocked { behind, is_lock: true, may_end: blocked.is_only_queued }))
    }
}
