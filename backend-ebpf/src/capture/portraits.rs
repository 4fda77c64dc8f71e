//! Takes the present stacks of any thread, traced or not. An iterator portrays those that are off their CPUs.
//! One that runs meanwhile takes its own, which are the better ones.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::OwnedFd;

use bytemuck::Zeroable;
use xprof_core::{Failure, Nanos, Tid};
use xprof_host::machine;

use super::EbpfCapture;
use crate::abi::{self, key, portrait};
use crate::sys::Table;

/// A running thread has this long to take its stacks.
const LENGTH: Nanos = Nanos(30_000_000);
const MOST_GLIMPSED: usize = 32;

pub struct Sitting {
    threads: BTreeSet<Tid>,
    events: Vec<OwnedFd>,
    end: Nanos,
}

impl Sitting {
    pub fn is_over(&self, now: Nanos) -> bool {
        now >= self.end
    }

    /// Whether it is over, or all have stacks.
    pub fn is_done(&self, portraits: &Table<u32, portrait>) -> bool {
        let has_stacks = |tid: &Tid| {
            portraits.get(&tid.0).is_none_or(|it| it.key.kernel_stack | it.key.user_stack != 0)
        };
        self.is_over(machine::now()) || self.threads.iter().all(has_stacks)
    }

    pub fn end(self, portraits: &Table<u32, portrait>) -> HashMap<Tid, key> {
        drop(self.events);
        self.threads
            .into_iter()
            .filter_map(|tid| Some((tid, portraits.remove(&tid.0)?.key)))
            .collect()
    }
}

impl EbpfCapture {
    /// `holders` may be running.
    pub(super) fn begin_sitting(&mut self, members: &[Tid], holders: &[Tid]) -> Sitting {
        let (mut threads, mut events) = (BTreeSet::new(), Vec::new());
        for &tid in holders.iter().chain(members) {
            let is_new = threads.len() < abi::MAX_PORTRAITS as usize && threads.insert(tid);
            if is_new
                && self.tables.portraits.insert(&tid.0, Zeroable::zeroed()).is_ok()
                && threads.len() <= MOST_GLIMPSED
                && holders.contains(&tid)
            {
                // It fails if the thread has ended.
                events.extend(self.probes.glimpse(tid).unwrap_or_default());
            }
        }
        if let Err(Failure { cause, .. }) = self.sweep("xprof_portray") {
            self.notice(format!("The holders of locks lack their stacks: xprof {cause}."));
        }
        Sitting { threads, events, end: machine::now() + LENGTH }
    }
}
