//! Hands what has been gathered to the namer, so that memory follows the profile and not the trace's past.
//!
//! A snapshot takes the ledger and the glossary. What is left behind keeps only the ids that the kernel may
//! still use: those that were sent since the last snapshot, and those that its maps hold. The probes then
//! forget what they have sent, and send each id again when it next occurs.

use std::io;

use xprof_core::{Nanos, Plan, TimeRange};
use xprof_host::{machine, memory};
use xprof_symbols::Location;

use super::EbpfCapture;
use crate::announced::Ref;
use crate::assemble::Snapshot;
use crate::glossary::{Account, Glossary};
use crate::ledger::Ledger;
use crate::namer::{Closing, Job};
use crate::{Ids, abi, sys};

/// A snapshot is taken after at most this many new entries, of about `ENTRY_BYTES` each.
const MOST_ENTRIES: usize = 8192;
const ENTRY_BYTES: usize = 256;
/// So many snapshots' worth may be in memory at once: in the ledger, held back, and with the namer.
const SNAPSHOTS_IN_MEMORY: usize = 6;
/// A seam brings a snapshot of its own. Another one this shortly before would only make that late.
const BEFORE_SEAM: Nanos = Nanos(1_000_000_000);

/// A wait is sent by this long after its end, and a call with its thread's next event, which is seldom later.
const IN_FLIGHT: Nanos = Nanos(200_000_000);

/// How things stood after the last snapshot.
#[derive(Default)]
pub struct Marks {
    ledger_entries: usize,
    pub totals_added: u64,
    bytes_of_files: usize,
}

fn entries_in_memory() -> usize {
    (memory::budget().totals() / 2 / SNAPSHOTS_IN_MEMORY / ENTRY_BYTES).max(2048)
}

fn entries_for_snapshot() -> usize {
    entries_in_memory().min(MOST_ENTRIES)
}

/// Whether naming the account now would lose something that a later time may bring.
fn gains_by_waiting(account: &Account, glossary: &Glossary, alive: &Ids) -> bool {
    let stacks = &glossary.stacks;
    let is_generated = |location| matches!(location, Location::Jit { .. });
    // Some runtimes write their perf map only at the end.
    let has_unnamed = |stack| match stacks.announced.get(stack) {
        Some(stack) => stacks.locations_of(stack).any(is_generated),
        None => is_awaited(stack),
    };
    // Under --overhead, a thread's skipped waits are divided among all its stacks.
    account.site != 0 && alive.contains(&account.thread)
        || glossary.user_stacks(account).into_iter().any(has_unnamed)
        || glossary.causes.get(account.cause).is_none() && is_awaited(account.cause)
}

/// For an id without a meaning: whether its record may yet come.
fn is_awaited(reference: Ref) -> bool {
    matches!(reference, Ref::Pending(id) if id > abi::STACK_SKIPPED.into())
}

impl EbpfCapture {
    /// Whether the trace must wait for the namer, which has as much to do as memory allows.
    pub(super) fn is_namer_behind(&self) -> bool {
        let most = memory::budget().totals() / ENTRY_BYTES;
        // Waiting saves memory, but it can make an interval miss its seam.
        let enough = match self.request.every {
            Some(_) => most,
            None => 2 * self.inbox.glossary.size().0 + 4 * entries_for_snapshot(),
        };
        self.namer.backlog() > enough.min(most)
    }

    /// Blame for accept latency is divided over the whole window.
    fn needs_whole_window(&self) -> bool {
        matches!(self.request.plan, Plan::AcceptLatency { .. }) && self.request.detail.blame
    }

    pub(super) fn is_snapshot_due(&self, totals_added: u64) -> bool {
        let ((all, new), marks) = (self.inbox.glossary.size(), &self.marks);
        let in_ledger = self.inbox.ledger.len().saturating_sub(marks.ledger_entries);
        let new_files = xprof_symbols::bytes_of_files().saturating_sub(marks.bytes_of_files);
        // Copying what stays behind takes time, so the more that is, the rarer are snapshots.
        let is_seam_near = self.inbox.interval.end - machine::now() <= BEFORE_SEAM;
        let least = if is_seam_near { entries_in_memory() } else { entries_for_snapshot() };
        let enough = least.max((all - new) / 2);
        let in_maps = (totals_added - marks.totals_added) as usize;
        match self.needs_whole_window() {
            true => in_maps >= entries_for_snapshot(),
            false => {
                new + in_ledger + in_maps >= enough || new_files > memory::budget().files() / 8
            }
        }
    }

    /// Takes the totals of ended threads out of the maps, and hands on the accounts that are ready.
    pub(super) fn take_snapshot(&mut self, totals_added: u64) -> io::Result<()> {
        // A thread with a later id may have begun since the scan.
        let (mut held, newest) = (Ids::default(), self.inbox.unwinder.control.last_id());
        sys::wait_for_running_probes();
        let mut histories = Vec::new();
        self.tables.threads.for_each(|_, thread| {
            held.extend(thread.ids());
            histories.extend(thread.histories());
        })?;
        held.extend(self.histories_of(histories.into_iter()).values().flat_map(abi::history::ids));
        let (alive, is_odd) = (held.clone(), self.inbox.interval.is_odd);
        self.tables.listeners.for_each(|_, listener| held.extend(listener.ids()))?;
        self.inbox.read_backlog(&self.tables.threads);
        let has_ended = |key: &abi::key| {
            let id = abi::thread_id(key.thread);
            abi::is_odd(key.thread) == is_odd && id <= newest && !alive.contains(&id)
        };
        self.move_totals(has_ended, &mut held)?;
        self.inbox.read_backlog(&self.tables.threads);
        self.marks.totals_added = totals_added;
        // After a seam, ids are also in entries that have been set aside. The cut will see to those.
        if self.needs_whole_window() || machine::now() >= self.inbox.interval.end {
            return Ok(());
        }
        let (ledger, glossary) = (&mut self.inbox.ledger, &self.inbox.glossary);
        let is_ready = |account: &Account| !gains_by_waiting(account, glossary, &alive);
        let waiting = ledger.accounts.keys().filter(|it| !is_ready(it)).count()
            + ledger.waits.iter().filter(|wait| !is_ready(&wait.account)).count();
        let must_go = waiting > memory::budget().totals() / 4 / ENTRY_BYTES;
        let ready = ledger.split_off(|account| must_go || is_ready(account));
        self.hand_over(ready, held, None);
        Ok(())
    }

    /// Sends `ledger` to the namer with the glossary, and starts a new glossary with what is `held`.
    pub(super) fn hand_over(&mut self, ledger: Ledger, mut held: Ids, closing: Option<Closing>) {
        let inbox = &mut self.inbox;
        let is_last = closing.as_ref().is_some_and(|closing| closing.is_last);
        held.extend(
            inbox.ledger.accounts.keys().flat_map(|account| inbox.glossary.plain_ids(account)),
        );
        let renewed = if is_last { Glossary::default() } else { inbox.glossary.renewed(&held) };
        let mut old = std::mem::replace(&mut inbox.glossary, renewed);
        inbox.ledger.rekey(|account| inbox.glossary.adopt(&old, account));
        inbox.make_do(&mut old, &self.tables.threads);
        let held_back = inbox.ledger.waits.iter().map(|it| it.start + it.length).min();
        let complete_until = held_back.unwrap_or(Nanos::MAX).min(inbox.handled) - IN_FLIGHT;
        let snapshot = Snapshot {
            known: TimeRange {
                from: self.window.start,
                to: if is_last { Nanos::MAX } else { complete_until },
            },
            standstills: std::mem::take(&mut self.inspections.ready),
            listeners: inbox.listeners.snapshot(closing.is_some()),
            modules: inbox.unwinder.code.modules.clone(),
            glossary: old,
            ledger,
        };
        let threads = if is_last { &snapshot.glossary.threads } else { &inbox.glossary.threads };
        let is_unfinished = |(id, _): &(u64, _)| !is_last || held.contains(id);
        let unfinished =
            threads.announced.iter().filter(is_unfinished).map(|(_, it)| it.0.identity()).collect();
        log::debug!(
            "a snapshot of {} totals and single waits is to be named",
            snapshot.ledger.len()
        );
        self.namer.send(Job { snapshot, unfinished, closing });
        inbox.unwinder.renew(&inbox.glossary);
        inbox.servers.renew();
        self.tables.forget_seen(&inbox.unwinder.control);
        self.marks.ledger_entries = inbox.ledger.len();
        self.marks.bytes_of_files = xprof_symbols::bytes_of_files();
    }
}
