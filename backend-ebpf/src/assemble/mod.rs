//! Turns a finished capture's ledger into named samples, and its gaps into losses.

mod acceptors;
mod frames;
mod futexes;
pub mod kernel_locks;
mod queues;
pub mod sampling;
mod subjects;

use frames::Frames;
use queues::Queues;
use subjects::{Judge, Omitted};
use xprof_core::{CpuTime, LossKind, Nanos, Plan, ProfileBuilder, Request, SingleWait, Tally};
use xprof_symbols::functions::Function;
use xprof_symbols::names::{self, Names};
use xprof_symbols::{Code, Static};

use crate::abi;
use crate::control::Span;
use crate::glossary::{Account, Glossary};
use crate::kernel_stacks::KernelStacks;
use crate::ledger::Ledger;
use crate::listeners::Listeners;
use crate::threads::Threads;

pub struct Captured<'a> {
    pub ledger: Ledger,
    pub threads: &'a mut Threads,
    pub kernel_stacks: &'a mut KernelStacks,
    pub glossary: &'a Glossary,
    pub listeners: &'a Listeners,
    pub code: &'a mut Code,
    pub functions: &'a [Function],
    pub span: Span,
}

pub fn assemble(
    captured: Captured,
    request: &Request,
    profile: &mut ProfileBuilder,
    hurry: &dyn Fn() -> bool,
) {
    let Captured { ledger, threads, kernel_stacks, glossary, listeners, code, functions, span } =
        captured;
    let is_sampled = request.detail.budget.is_some();
    let accounts = if is_sampled { sampling::fill_in(ledger.accounts) } else { ledger.accounts };
    let mut accounts: Vec<(Account, Tally)> = accounts.into_iter().collect();
    accounts.sort_unstable_by_key(|(account, _)| *account);
    let names = name_used(&accounts, glossary, code, profile, hurry);
    let (kernel, symbols) = kernel_stacks.name_all(&request.plan, profile);
    let mut judge = Judge {
        plan: &request.plan,
        glossary,
        frames: Frames { stacks: &glossary.stacks, names, kernel },
        code,
        symbols,
        functions,
        vocabulary: Default::default(),
        jumps: Default::default(),
    };

    if matches!(request.plan, Plan::AcceptLatency { .. })
        && !listeners.sockets.values().any(|socket| socket.is_wanted)
    {
        profile.notice(
            "The target had no listening socket of the kind asked for; ss -lnp lists them.",
        );
    }
    let mut running = CpuTime::default();
    let (queued, accounts) =
        accounts.into_iter().partition(|entry| abi::is_about_queue(entry.0.state));
    let mut samples =
        Queues { blames: request.detail.blame, listeners, threads, frames: &judge.frames, profile }
            .add(queued);
    for (account, tally) in accounts {
        let thread = threads.intern(account.thread, profile);
        if account.state == abi::STATE_CPU_TIME {
            running.ran(thread, tally.total_ns);
            continue;
        }
        match judge.subject(&account, thread, profile) {
            Ok(subject) if account.state == abi::STATE_ON_CPU => {
                running.sampled(subject, tally.count)
            }
            Ok(subject) => _ = samples.insert(account, (profile.add(subject, &tally), tally.count)),
            Err(Omitted::Idle) => profile.lose(LossKind::Idle, tally.count, tally.total_ns),
            Err(Omitted::NotAsked) => {}
        }
    }
    running.add_to(profile, &request.plan);
    profile.lose(LossKind::BelowMinimum, ledger.too_short.count, ledger.too_short.total_ns);
    let Some(timeline) = ledger.timeline else { return };
    let mut waits: u64 = samples.values().map(|(_, count)| count).sum();
    for wait in timeline.into_waits() {
        if let Some(&(sample, _)) = samples.get(&wait.account.without_site()) {
            profile.add_to_timeline(SingleWait(sample, wait.start - span.start, wait.length));
            waits -= 1;
        }
    }
    profile.lose(LossKind::NotInTimeline, waits, Nanos::ZERO);
}

/// Names the code and the variables that the accounts refer to.
fn name_used(
    accounts: &[(Account, Tally)],
    glossary: &Glossary,
    code: &mut Code,
    profile: &mut ProfileBuilder,
    hurry: &dyn Fn() -> bool,
) -> Names {
    let accounts = accounts.iter().map(|(account, _)| account);
    let wakers =
        accounts.clone().filter_map(|account| Some(glossary.wakers.get(account.waker)?.user_stack));
    let stacks = accounts.clone().map(|account| account.user_stack).chain(wakers);
    let stacks = stacks.filter_map(|stack| glossary.stacks.announced.get(stack));
    let mut used: Vec<u32> = stacks.flat_map(|stack| stack.frames.iter().copied()).collect();
    used.sort_unstable();
    used.dedup();
    let locations = used.into_iter().map(|at| glossary.stacks.locations[at as usize]).collect();
    let causes = accounts.filter_map(|account| glossary.causes.get(account.cause));
    let statics: Vec<Static> = causes.flat_map(|cause| cause.statics()).collect();
    names::name_all(code, locations, &statics, profile, hurry)
}
