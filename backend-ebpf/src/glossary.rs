//! Turns the kernel's keys into accounts, which stay valid after their tickets are spent.

use xprof_core::Pid;

use crate::abi::{key, waker_record};
use crate::announced::{Announced, Ref};
use crate::causes::Cause;
use crate::user_stacks::UserStacks;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account {
    pub thread: u64,
    pub user_stack: Ref,
    pub kernel_stack: u64,
    pub state: u32,
    pub cause: Ref,
    pub waker: Ref,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Waker {
    /// None for an interrupt. The pid is 0 outside xprof's namespace.
    pub process: Option<(Pid, String)>,
    pub user_stack: Ref,
    pub kernel_stack: u64,
}

#[derive(Default)]
pub struct Glossary {
    pub stacks: UserStacks,
    pub causes: Announced<Cause>,
    pub wakers: Announced<Waker>,
}

impl Glossary {
    pub fn add_waker(&mut self, record: &waker_record) {
        let process = (record.in_interrupt == 0)
            .then(|| (Pid(record.pid as u32), crate::abi::text(&record.process)));
        let user_stack = self.stacks.announced.resolve(record.user_stack);
        self.wakers
            .insert(record.id, Waker { process, user_stack, kernel_stack: record.kernel_stack });
    }

    pub fn account(&mut self, key: &key) -> Account {
        Account {
            thread: key.thread,
            user_stack: self.stacks.announced.resolve(key.user_stack),
            kernel_stack: key.kernel_stack,
            state: key.state as u32,
            cause: self.causes.resolve(key.cause),
            waker: self.wakers.resolve(key.waker),
        }
    }
}
