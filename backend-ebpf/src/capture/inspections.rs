//! Has the inspector look now and then, and at the end, and makes standstills and culprits of what it finds.

use std::collections::HashMap;
use std::time::Duration;

use xprof_analysis::{Chain, chains};
use xprof_core::{Nanos, Tid};
use xprof_host::machine;

use super::EbpfCapture;
use super::budget::PAUSE_FACTOR;
use super::notes::Notes;
use super::portraits::Sitting;
use crate::Ids;
use crate::abi::{self, thread};
use crate::assemble::standstills::{Member, Standstill};
use crate::glossary::Waker;
use crate::inspector::{Inspector, Look, Order};
use crate::shares::Culprits;

const LOOK_EVERY: Nanos = Nanos(250_000_000);
/// Under --blame, a backend's state is known for the waits that two looks have seen.
const LOOK_AT_SERVERS_EVERY: Nanos = Nanos(100_000_000);
/// A holder is named once a wait for it has lasted this long.
const NOTABLE_WAIT: Nanos = Nanos(100_000_000);
/// A look's standstills beyond this many are not portrayed.
const MOST_STANDSTILLS: usize = 16;
const TICK: Duration = Duration::from_millis(5);
/// The ids that user space makes up are tickets that the probes never reach.
const OWN_IDS: u64 = 3 << 62;

pub struct Inspections {
    inspector: Inspector,
    due: Nanos,
    notes: Notes,
    /// The length at which each standstill was last portrayed, by its first member and that one's switches.
    portrayed: HashMap<(Tid, u64), Nanos>,
    /// With the standstills that wait for it.
    sitting: Option<(Sitting, Vec<Standstill>)>,
    /// For the next snapshot.
    pub ready: Vec<Standstill>,
    /// The look at the end of the interval or the window, with the portraits of its holders.
    last: (Look, HashMap<Tid, abi::key>),
}

impl Inspections {
    pub fn new(inspector: Inspector) -> Self {
        let (due, notes, portrayed, sitting, ready, last) = Default::default();
        Self { inspector, due, notes, portrayed, sitting, ready, last }
    }

    pub fn is_busy(&self) -> bool {
        self.inspector.awaited > 0 || self.sitting.is_some()
    }
}

impl EbpfCapture {
    fn order_look(&mut self, examines_all: bool) {
        let (servers, wants_statements) =
            (self.inbox.servers.runtimes(), self.request.detail.queries);
        let is_eager = self.request.detail.blame && !servers.is_empty();
        self.inspections.due =
            machine::now() + if is_eager { LOOK_AT_SERVERS_EVERY } else { LOOK_EVERY };
        let instances = self.inbox.unwinder.runtimes.instances();
        self.inspections.inspector.order(Order {
            examines_all,
            servers,
            instances,
            wants_statements,
        });
    }

    fn receive_look(&mut self, timeout: Duration) -> Option<Look> {
        let look = self.inspections.inspector.receive(timeout)?.unwrap_or_else(|error| {
            self.notice(format!(
                "A deadlock may be missing: xprof could not list the threads: {error}."
            ));
            Look::default()
        });
        let Inspections { due, notes, .. } = &mut self.inspections;
        *due = (*due).max(machine::now() + Nanos(look.cost.0 * PAUSE_FACTOR));
        if self.request.detail.blame {
            notes.update(&look, &self.tables.thread_notes, &mut self.inbox.glossary.activities);
        }
        Some(look)
    }

    /// The first call examines every wait.
    pub(super) fn inspect_if_due(&mut self, now: Nanos) {
        if self.inspections.sitting.as_ref().is_some_and(|(sitting, _)| sitting.is_over(now)) {
            self.end_sitting();
        }
        if self.inspections.inspector.awaited == 0 && now >= self.inspections.due {
            self.order_look(self.inspections.due == Nanos::ZERO);
        } else if self.inspections.sitting.is_none()
            && let Some(look) = self.receive_look(Duration::ZERO)
        {
            self.portray(&look, now, false);
        }
    }

    /// Call it as soon as an interval or the window has ended, while its open waits are still the same.
    pub(super) fn order_last_look(&mut self) {
        self.order_look(true);
    }

    /// Waits for that look, and takes its portraits. Their stacks have yet to settle.
    pub(super) fn take_last_look(&mut self, end: Nanos, patience: Nanos, hurry: &dyn Fn() -> bool) {
        let (deadline, mut look) = (machine::now() + patience, None);
        while self.inspections.inspector.awaited > 0 && machine::now() < deadline && !hurry() {
            look = self.receive_look(TICK);
            self.inbox.read_round(&self.tables.threads);
        }
        self.end_sitting();
        let look = look.filter(|_| self.inspections.inspector.awaited == 0).unwrap_or_default();
        self.portray(&look, end, true);
        while self
            .inspections
            .sitting
            .as_ref()
            .is_some_and(|(sitting, _)| !sitting.is_done(&self.tables.portraits))
        {
            std::thread::sleep(TICK / 5);
        }
        self.inspections.last = (look, self.end_sitting());
    }

    /// How long the thread had been in its wait at `now`, within the window.
    fn waited(&self, look: &Look, tid: Tid, now: Nanos) -> Nanos {
        let (seen, first_seen) = &look.threads[&tid];
        let entry = self.tables.threads.get(&seen.task).filter(|it| it.is_as_seen(seen));
        let since = entry.and_then(|entry| entry.waiting_since()).map_or(*first_seen, Nanos);
        now - since.max(self.window.start).max(self.inbox.interval.seam)
    }

    /// Starts a sitting for the standstills that are new or have doubled, or at the end for all and for each holder.
    fn portray(&mut self, look: &Look, now: Nanos, is_last: bool) {
        let (before, mut standstills) =
            (std::mem::take(&mut self.inspections.portrayed), Vec::new());
        let notable = NOTABLE_WAIT.min(if is_last { now - self.window.start } else { Nanos::MAX });
        for Chain { members, is_deadlock, waiters } in chains(&look.waits) {
            let length =
                waiters.iter().map(|&tid| self.waited(look, tid, now)).max().unwrap_or_default();
            let key = (members[0], look.threads[&members[0]].0.switches);
            let portrayed = before.get(&key).filter(|&&last| length < last + last && !is_last);
            if !is_deadlock && length < notable {
                continue;
            }
            self.inspections.portrayed.insert(key, portrayed.copied().unwrap_or(length));
            let member = |&tid| {
                Member::new(
                    look.party(tid),
                    look.server_waits.get(&tid).map(|it| it.wanted.clone()),
                    look.threads[&tid].0.awaited,
                )
            };
            let (members, waiters) = (members.iter().map(member).collect(), waiters.len() as u64);
            standstills.extend(portrayed.is_none().then_some(Standstill {
                members,
                is_deadlock,
                waiters,
                length,
            }));
        }
        standstills.sort_by_key(|it| std::cmp::Reverse((it.is_deadlock, it.length)));
        standstills.truncate(MOST_STANDSTILLS);
        let blamed = look.waits.keys().filter(|_| is_last && self.request.detail.blame);
        let heads = standstills
            .iter()
            .filter(|it| !it.is_deadlock)
            .filter_map(|it| it.members.last())
            .map(Member::tid);
        let holders = Vec::from_iter(heads.chain(blamed.filter_map(|&tid| look.holder_for(tid))));
        let members =
            Vec::from_iter(standstills.iter().flat_map(|it| &it.members).map(Member::tid));
        for &tid in holders.iter().chain(&members) {
            self.inbox.glossary.threads.titles.learn(look.party(tid).named(), &self.inbox.loaders);
        }
        if !holders.is_empty() || !members.is_empty() {
            self.inspections.sitting = Some((self.begin_sitting(&members, &holders), standstills));
        }
    }

    /// Gives the portraits.
    pub(super) fn end_sitting(&mut self) -> HashMap<Tid, abi::key> {
        let Some((sitting, mut standstills)) = self.inspections.sitting.take() else {
            return HashMap::new();
        };
        let portraits = sitting.end(&self.tables.portraits);
        for member in standstills.iter_mut().flat_map(|it| &mut it.members) {
            member.portrait = portraits.get(&member.tid()).copied().unwrap_or(member.portrait);
        }
        self.inspections.ready.append(&mut standstills);
        self.inbox.read_backlog(&self.tables.threads);
        portraits
    }

    /// None without --blame.
    pub(super) fn histories_of(
        &self,
        keys: impl Iterator<Item = u64>,
    ) -> foldhash::HashMap<u64, abi::history> {
        let keys = Ids::from_iter(keys.filter(|_| self.request.detail.blame));
        keys.into_iter().filter_map(|key| Some((key, self.tables.histories.get(&key)?))).collect()
    }

    /// Gives the open waits their holders, and the processes at the far ends of their pipes and waits for children.
    pub(super) fn culprits(&mut self, entries: &mut [thread]) -> Culprits {
        let (look, portraits) = std::mem::take(&mut self.inspections.last);
        let mut culprits = Culprits {
            histories: self.histories_of(entries.iter().flat_map(thread::histories)),
            ..Culprits::default()
        };
        let glossary = &mut self.inbox.glossary;
        for entry in entries {
            let tid = Tid(entry.tid);
            let Some(wait) =
                look.waits.get(&tid).filter(|_| entry.is_as_seen(&look.threads[&tid].0))
            else {
                continue;
            };
            if let Some(holder) = look.holder_for(tid).filter(|_| self.request.detail.blame) {
                let (id, portrait) = (OWN_IDS | u64::from(holder.0), portraits.get(&holder));
                let [user_stack, kernel_stack] =
                    portrait.map_or([0; 2], |key| [key.user_stack, key.kernel_stack]);
                let (party, user_stack) =
                    (Some(look.party(holder)), glossary.stacks.announced.peek(user_stack));
                glossary
                    .wakers
                    .insert(id, Waker { party, user_stack, kernel_stack, still_holds: true });
                culprits.holders.insert(tid, id);
            }
            let object = glossary
                .object(glossary.objects.peek(entry.key.object))
                .filter(|it| it.is_pipe_or_child());
            let peer = look.party(wait.behind[0]);
            let is_only_one =
                wait.behind.iter().all(|other| look.threads[other].0.pid == peer.pid.0);
            if let Some(object) = object.filter(|it| is_only_one || !it.is_child()) {
                let name =
                    if object.is_child() { glossary.title_of(peer.named()) } else { peer.process };
                entry.key.object = OWN_IDS | u64::from(tid.0);
                glossary.objects.insert(entry.key.object, object.with_peer(name, false));
            }
        }
        culprits
    }
}
