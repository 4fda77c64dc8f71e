//! Turns the kernel's keys into accounts, which stay valid after their tickets are spent.

use foldhash::HashMap;
use xprof_core::{Nanos, Pid, Tid};
use xprof_runtimes::Activity;

use crate::Ids;
use crate::abi::{self, key, object_record, waker_record};
use crate::announced::{Announced, Ref};
use crate::causes::Cause;
use crate::kernel_stacks::RawStack;
use crate::objects::Object;
use crate::threads::Threads;
use crate::titles::Named;
use crate::user_stacks::UserStacks;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account {
    pub thread: u64,
    pub user_stack: Ref,
    pub kernel_stack: u64,
    pub state: u32,
    pub cause: Ref,
    pub waker: Ref,
    pub object: Ref,
    /// Its id, or zero.
    pub listener: u64,
    /// Under `--overhead`, as in the key.
    pub site: u16,
    pub halvings: u16,
}

pub const SKIPPED: Ref = Ref::Pending(abi::STACK_SKIPPED as u64);

impl Account {
    pub fn is_skipped(&self) -> bool {
        self.user_stack == SKIPPED
    }

    pub fn without_site(self) -> Self {
        Self { site: 0, halvings: 0, ..self }
    }
}

/// A process, or one of its threads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Party {
    /// 0 outside xprof's namespace.
    pub pid: Pid,
    pub start: Nanos,
    pub process: String,
    pub thread: Option<(Tid, String)>,
    pub activity: Option<Activity>,
}

impl Party {
    pub fn named(&self) -> Named<'_> {
        Named(self.pid, self.start, &self.process)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Waker {
    /// None for an interrupt.
    pub party: Option<Party>,
    pub user_stack: Ref,
    pub kernel_stack: u64,
    /// It has not let go of the lock. Its stacks are where it was at the end.
    pub still_holds: bool,
}

#[derive(Default)]
pub struct Glossary {
    pub threads: Threads,
    pub stacks: UserStacks,
    pub kernel_stacks: Announced<RawStack>,
    pub causes: Announced<Cause>,
    pub wakers: Announced<Waker>,
    pub objects: Announced<Object>,
    /// What blocking backends were seen to do, by the numbers that the probes have for that.
    pub activities: HashMap<u64, Activity>,
}

impl Glossary {
    pub fn add_waker(&mut self, record: &waker_record) {
        let party = (record.in_interrupt == 0).then(|| Party {
            pid: Pid(record.pid as u32),
            start: Nanos(record.process_start_time),
            process: abi::text(&record.process),
            thread: (record.tid != 0).then(|| (Tid(record.tid as u32), abi::text(&record.name))),
            activity: self.activities.get(&record.doing).cloned(),
        });
        // A thread that lets go of the GIL to wait for it again has one stack for both.
        let (user_stack, kernel_stack) =
            (self.stacks.announced.share(record.user_stack), record.kernel_stack);
        self.wakers
            .insert(record.id, Waker { party, user_stack, kernel_stack, still_holds: false });
    }

    pub fn add_object(&mut self, record: &object_record, text: &[u8]) {
        let abi::peer { name, start_time, pid, is_own, .. } = record.peer;
        let object = match self.object(self.objects.peek(record.base)) {
            None => Object::read(record, text),
            Some(base) => {
                let name = abi::text(bytemuck::bytes_of(&name));
                base.with_peer(
                    self.title_of(Named(Pid(pid), Nanos(start_time), &name)),
                    is_own != 0,
                )
            }
        };
        self.objects.insert(record.id, object);
    }

    /// Its name, if it has no title.
    pub fn title_of(&self, process: Named) -> String {
        Some(self.threads.titles.get(process))
            .filter(|title| !title.is_empty())
            .unwrap_or_else(|| process.2.into())
    }

    /// An id without a record still tells its kind.
    pub fn object(&self, reference: Ref) -> Option<Object> {
        let bare = || if let Ref::Pending(id) = reference { Some(Object::of_id(id)) } else { None };
        self.objects.get(reference).cloned().or_else(bare)
    }

    /// Spends the key's tickets. A waker's stays, since many waits may be blamed on one release.
    pub fn account(&mut self, key: &key) -> Account {
        let account = self.peek(key);
        if key.state >= abi::STATE_PART {
            return account;
        }
        // One stack can be charged at several listeners. Its wait or sample then spends the ticket.
        if !abi::is_charge(key.state) {
            self.stacks.announced.resolve(key.user_stack);
        }
        self.causes.resolve(key.cause);
        account
    }

    pub fn peek(&self, key: &key) -> Account {
        let (cause, listener) =
            if abi::is_about_queue(key.state) { (0, key.cause) } else { (key.cause, 0) };
        Account {
            thread: abi::thread_id(key.thread),
            user_stack: self.stacks.announced.peek(key.user_stack),
            kernel_stack: key.kernel_stack,
            state: key.state % abi::STATE_PART,
            listener,
            site: key.site,
            halvings: key.halvings,
            cause: self.causes.peek(cause),
            waker: self.wakers.peek(key.waker),
            object: self.objects.peek(key.object),
        }
    }

    /// How many entries it has, and how many of those are new since it was renewed.
    pub fn size(&self) -> (usize, usize) {
        let Self { threads, stacks, kernel_stacks, causes, wakers, objects, .. } = self;
        let (threads, stacks) = (&threads.announced, &stacks.announced);
        (
            threads.len()
                + stacks.len()
                + kernel_stacks.len()
                + causes.len()
                + wakers.len()
                + objects.len(),
            threads.growth()
                + stacks.growth()
                + kernel_stacks.growth()
                + causes.growth()
                + wakers.growth()
                + objects.growth(),
        )
    }

    /// The ids of the account's thread and kernel stacks, which it refers to by id alone.
    pub fn plain_ids(&self, account: &Account) -> [u64; 3] {
        let of_waker = self.wakers.get(account.waker).map_or(0, |waker| waker.kernel_stack);
        [account.thread, account.kernel_stack, of_waker]
    }

    /// The account's user stack, and its waker's.
    pub fn user_stacks(&self, account: &Account) -> [Ref; 2] {
        [account.user_stack, self.wakers.get(account.waker).map_or(Ref::None, |it| it.user_stack)]
    }

    /// See [`Announced::renewed`].
    pub fn renewed(&self, held: &Ids) -> Self {
        let mut stacks = self.stacks.renewed(held);
        let wakers = self.wakers.renewed(held, |waker| waker.moved(&self.stacks, &mut stacks));
        let mut kernel_ids = Ids::from_iter(wakers.values().map(|waker| waker.kernel_stack));
        kernel_ids
            .extend(self.kernel_stacks.iter().map(|(id, _)| id).filter(|id| held.contains(id)));
        Self {
            threads: self.threads.renewed(held),
            kernel_stacks: self.kernel_stacks.renewed(&kernel_ids, Clone::clone),
            causes: self.causes.renewed(held, Clone::clone),
            objects: self.objects.renewed(held, Clone::clone),
            activities: self.activities.clone(),
            stacks,
            wakers,
        }
    }

    /// Takes over an account of the glossary that this one was renewed from, with its `plain_ids` held.
    pub fn adopt(&mut self, from: &Self, account: Account) -> Account {
        let Self { stacks, causes, wakers, objects, .. } = self;
        Account {
            user_stack: stacks.adopt(&from.stacks, account.user_stack),
            cause: causes.adopt(&from.causes, account.cause, Clone::clone),
            waker: wakers.adopt(&from.wakers, account.waker, |it| it.moved(&from.stacks, stacks)),
            object: objects.adopt(&from.objects, account.object, Clone::clone),
            ..account
        }
    }
}

impl Waker {
    fn moved(&self, from: &UserStacks, to: &mut UserStacks) -> Self {
        Self { user_stack: to.adopt(from, self.user_stack), ..self.clone() }
    }
}
