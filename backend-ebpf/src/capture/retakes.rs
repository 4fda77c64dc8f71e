//! Takes new stacks for waits that are still going on, if a stall has spoilt their first ones.

use std::io;

use xprof_core::{LossKind, Nanos};
use xprof_host::machine;
use xprof_symbols::unwind::End;

use super::EbpfCapture;
use crate::abi::{self, retake, thread};
use crate::glossary::Glossary;
use crate::{Ids, unwinder};

/// A retake visits every thread of the machine.
const RETAKE_EVERY: Nanos = Nanos(250_000_000);

#[derive(Default)]
pub struct Retakes {
    is_wanted: bool,
    not_before: Nanos,
}

/// None if the thread's wait has good stacks, or cannot get better ones. `parked` stacks are yet to come.
pub fn needed_by(entry: &thread, glossary: &Glossary, parked: &Ids) -> Option<retake> {
    let (key, since) = entry.present_wait();
    // A timed function's stack is that of its entry, not of where the thread is now.
    let is_call = key != entry.key && u32::from(entry.span.lock) == abi::LOCK_FUNCTION;
    let (key, had_retake) = (entry.settled(key, since, since), entry.late.since == since);
    if is_call || !entry.is_still_waiting() || key.user_stack == abi::STACK_SKIPPED.into() {
        return None;
    }
    let is_lost = |id: u64| id != abi::STACK_NONE.into() && !parked.contains(&id);
    let lacks_user = match glossary.stacks.announced.by_id(key.user_stack).map(|stack| stack.end) {
        None => is_lost(key.user_stack),
        Some(End::Whole | End::Truncated(LossKind::TooDeep | LossKind::ForeignProgram)) => false,
        // The mappings may have been missed.
        Some(End::Truncated(why)) => unwinder::may_pass(why) || !had_retake,
    };
    let lacks_kernel =
        is_lost(key.kernel_stack) && glossary.kernel_stacks.by_id(key.kernel_stack).is_none();
    let kernel_stack = if lacks_kernel { 0 } else { key.kernel_stack };
    (lacks_user || lacks_kernel).then_some(retake { since, kernel_stack })
}

impl EbpfCapture {
    /// Call it when the ring has been emptied. It does nothing unless there has been a stall.
    pub(super) fn retake_if_due(&mut self, at_once: bool) -> io::Result<()> {
        let (inbox, now) = (&mut self.inbox, machine::now());
        self.retakes.is_wanted |= inbox.drained.take_pressure()
            | std::mem::take(&mut inbox.has_passing_flaws)
            | std::mem::take(&mut inbox.unwinder.sideband.had_gap);
        if !self.retakes.is_wanted
            || !self.can_revisit()
            || !at_once && now < self.retakes.not_before
        {
            return Ok(());
        }
        let mut waiting = Vec::new();
        self.tables.threads.for_each(|&task, entry| {
            waiting.extend(entry.is_still_waiting().then_some((task, *entry)))
        })?;
        self.inbox.read_backlog(&self.tables.threads);
        let (glossary, parked) = (&self.inbox.glossary, self.inbox.parked_ids());
        let needed = waiting
            .iter()
            .filter_map(|(task, it)| Some((*task, needed_by(it, glossary, &parked)?)));
        let mut has_failed = false;
        for some in Vec::from_iter(needed).chunks(abi::MAX_RETAKES as usize) {
            some.iter().try_for_each(|(task, retake)| self.tables.retakes.insert(task, *retake))?;
            has_failed |= !self.revisit();
            some.iter().for_each(|(task, _)| _ = self.tables.retakes.remove(task));
        }
        let not_before = machine::now() + RETAKE_EVERY.max(Nanos((machine::now() - now).0 * 10));
        self.retakes = Retakes { is_wanted: has_failed, not_before };
        Ok(())
    }
}
