//! Turns a snapshot's ledger into named samples, and adds them to the profile.

mod acceptors;
mod frames;
mod futexes;
pub mod kernel_locks;
mod queues;
pub mod sampling;
pub mod standstills;
mod subjects;
mod wakers;

use foldhash::HashMap;
use frames::Frames;
use queues::Queues;
use standstills::Standstill;
use subjects::{Judge, Omitted};
use xprof_analysis::Aggregate;
use xprof_analysis::path::Events;
use xprof_core::{LossKind, Plan, ProfileBuilder, SingleWait, Tally, TimeRange, Wait};
use xprof_symbols::names::{BatchNamer, Names};
use xprof_symbols::{Jumps, Modules, Static};
use xprof_waits::locks::Vocabulary;

use crate::glossary::{Account, Glossary};
use crate::kernel_stacks::KernelNames;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::{Ids, abi};

/// A part of a trace that only lacks names. It owns all that it refers to.
pub struct Snapshot {
    pub ledger: Ledger,
    pub glossary: Glossary,
    pub listeners: Listeners,
    pub standstills: Vec<Standstill>,
    pub modules: Modules,
    /// From the window's start, for as long as no earlier wait is still to come.
    pub known: TimeRange,
}

/// What lasts from one snapshot to the next.
pub struct Assembler {
    pub plan: Plan,
    pub blames: bool,
    /// The names of the timed functions.
    pub functions: Vec<String>,
    pub kernel: KernelNames,
    pub user: BatchNamer,
    pub vocabulary: Vocabulary,
}

impl Assembler {
    /// For a critical path it gives the single events, and otherwise adds them to the timeline.
    pub fn add(
        &mut self,
        snapshot: Snapshot,
        all: &mut Aggregate,
        is_last: bool,
        hurry: &dyn Fn() -> bool,
    ) -> Events {
        let Snapshot { ledger, glossary, listeners, standstills, modules, known } = snapshot;
        let mut events =
            Events { gaps: ledger.gaps, complete_until: known.to, ..Events::default() };
        let (mut accounts, glossary) = (sampling::fill_in(ledger.accounts), &glossary);
        accounts.sort_unstable_keys();
        let members = standstills.iter().flat_map(|it| &it.members);
        let portraits = Vec::from_iter(members.map(|member| glossary.peek(&member.portrait)));
        let named = accounts.keys().chain(&portraits);
        let names =
            self.name_user(named.clone(), glossary, &modules, &mut all.profile, is_last, hurry);
        let used = Ids::from_iter(named.flat_map(|account| glossary.plain_ids(account)));
        let kernel =
            self.kernel.name_all(&glossary.kernel_stacks, &used, &self.plan, &mut all.profile);
        let mut judge = Judge {
            plan: &self.plan,
            blames: self.blames,
            glossary,
            frames: Frames::new(&glossary.stacks, &modules, names, kernel),
            modules: &modules,
            symbols: self.kernel.symbols(),
            functions: &self.functions,
            vocabulary: &self.vocabulary,
            jumps: Jumps::default(),
        };
        standstills.iter().for_each(|it| judge.add_standstill(it, &mut all.profile));
        let queued = accounts.extract_if(.., |it, _| abi::is_about_queue(it.state)).collect();
        let (threads, frames) = (&glossary.threads, &judge.frames);
        let mut samples: HashMap<_, _> =
            Queues { blames: self.blames, listeners: &listeners, threads, frames, all }.add(queued);
        for (account, tally) in accounts {
            let thread = threads.intern(account.thread, &mut all.profile);
            let sample = match account.state {
                abi::STATE_CPU_TIME => {
                    all.add_cpu_time(thread, tally.total_ns);
                    continue;
                }
                abi::STATE_ENDED => {
                    thread.into_iter().for_each(|id| all.profile.end_thread(id, tally.total_ns));
                    continue;
                }
                abi::STATE_BORN => continue,
                state => match judge.subject(&account, thread, &mut all.profile) {
                    Ok((subject, flaw)) if self.plan.finds_path() => {
                        let id = all.profile.keep(subject, &Tally::default());
                        events.flaws.extend(flaw.map(|it| (id, it)));
                        id
                    }
                    Ok(subject) if state == abi::STATE_ON_CPU => {
                        all.add_samples(subject, tally.count)
                    }
                    Ok(subject) => all.add_waits(subject, &tally),
                    Err(Omitted::Idle) => {
                        all.profile.lose(LossKind::Idle, tally.count, tally.total_ns);
                        continue;
                    }
                    Err(Omitted::NotAsked | Omitted::Nap) => continue,
                },
            };
            samples.extend((!ledger.waits.is_empty()).then_some((account, sample)));
        }
        all.profile.lose(LossKind::BelowMinimum, ledger.too_short.count, ledger.too_short.total_ns);
        for Wait { length, start, account } in ledger.waits {
            let mut thread = || threads.intern(account.thread, &mut all.profile);
            match samples.get(&account.without_site()) {
                Some(&id) if self.plan.finds_path() => {
                    events.singles.push(SingleWait(id, start, length))
                }
                Some(&account) => all.add_to_timeline(Wait { length, start, account }),
                None if account.state == abi::STATE_BORN => {
                    let maker = glossary
                        .wakers
                        .get(account.waker)
                        .and_then(|it| Some(it.party.as_ref()?.thread.as_ref()?.0));
                    events.births.extend(thread().map(|id| (id, start, maker.unwrap_or_default())));
                }
                None if account.state == abi::STATE_LOCK && self.plan.finds_path() => {
                    events.calls.extend(
                        thread().map(|id| (id, TimeRange { from: start, to: start + length })),
                    );
                }
                None => {}
            }
        }
        events
    }

    /// Names the code and the variables that the accounts refer to.
    fn name_user<'a>(
        &mut self,
        accounts: impl Iterator<Item = &'a Account> + Clone,
        glossary: &Glossary,
        modules: &Modules,
        profile: &mut ProfileBuilder,
        is_last: bool,
        hurry: &dyn Fn() -> bool,
    ) -> Names {
        let mut is_used = vec![false; glossary.stacks.locations.len()];
        let stacks = accounts.clone().flat_map(|account| glossary.user_stacks(account));
        for stack in stacks.filter_map(|stack| glossary.stacks.announced.get(stack)) {
            stack.frames.iter().for_each(|&at| is_used[at as usize] = true);
        }
        let locations = glossary.stacks.locations.iter().zip(is_used);
        let locations = locations.filter_map(|(&location, is_used)| is_used.then_some(location));
        let causes = accounts.filter_map(|account| glossary.causes.get(account.cause));
        let statics: Vec<Static> = causes.flat_map(|cause| cause.statics()).collect();
        self.user.name_all(modules, (locations.collect(), &statics), profile, is_last, hurry)
    }
}
