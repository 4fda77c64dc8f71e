//! Turns a finished capture's ledger into named samples, and its gaps into losses.

use std::collections::{BTreeMap, HashMap};

use xprof_core::{
    FrameId, Label, LossKind, Marker, Nanos, Plan, ProfileBuilder, StackId, Tally, ThreadId, divide,
};
use xprof_symbols::unwind::End;
use xprof_symbols::{Code, Location, names};

use crate::abi;
use crate::kernel_stacks::{KernelFrames, KernelStacks};
use crate::ledger::{Account, Ledger};
use crate::threads::Threads;
use crate::user_stacks::{UserStack, UserStackRef, UserStacks};

pub struct Captured {
    pub ledger: Ledger,
    pub threads: Threads,
    pub kernel_stacks: KernelStacks,
    pub user_stacks: UserStacks,
    pub code: Code,
}

/// A stack, and what is wrong with it if anything is.
type Stack = (StackId, Option<LossKind>);

struct Frames<'a> {
    stacks: &'a UserStacks,
    user: HashMap<Location, Vec<FrameId>>,
    kernel: HashMap<u64, KernelFrames>,
}

/// A thread's measured CPU time, and the samples to divide it among.
#[derive(Default)]
struct Running {
    time: Nanos,
    samples: BTreeMap<Stack, u64>,
}

pub fn assemble(
    captured: Captured,
    plan: &Plan,
    profile: &mut ProfileBuilder,
    hurry: &dyn Fn() -> bool,
) {
    let Captured { ledger, mut threads, kernel_stacks, user_stacks, mut code } = captured;
    let mut accounts: Vec<(Account, Tally)> = ledger.accounts.into_iter().collect();
    accounts.sort_unstable_by_key(|(account, _)| *account);
    let used =
        accounts.iter().filter_map(|(account, _)| user_stack(&user_stacks, account.user_stack));
    let mut used: Vec<u32> = used.flat_map(|stack| stack.frames.iter().copied()).collect();
    used.sort_unstable();
    used.dedup();
    let locations = used.into_iter().map(|at| user_stacks.locations[at as usize]).collect();
    let frames = Frames {
        stacks: &user_stacks,
        user: names::name_all(&mut code, locations, profile, hurry),
        kernel: kernel_stacks.name_all(profile),
    };

    let mut running = BTreeMap::<Option<ThreadId>, Running>::new();
    for (account, tally) in accounts {
        let thread = threads.intern(account.thread, profile);
        if account.state == abi::STATE_CPU_TIME {
            running.entry(thread).or_default().time += tally.total_ns;
            continue;
        }
        let stack = frames.stack(&account, profile);
        if account.state == abi::STATE_ON_CPU {
            *running.entry(thread).or_default().samples.entry(stack).or_default() += tally.count;
        } else {
            add(profile, thread, stack, abi::label(account.state), &tally);
        }
    }
    for (thread, running) in running {
        add_cpu_time(profile, plan, thread, running);
    }
    profile.lose(LossKind::BelowMinimum, ledger.too_short.count, ledger.too_short.total_ns);
}

fn add(
    profile: &mut ProfileBuilder,
    thread: Option<ThreadId>,
    stack: Stack,
    label: Label,
    tally: &Tally,
) {
    let flaw = if label == Label::Unknown { Some(LossKind::MissedSwitch) } else { stack.1 };
    if let Some(kind) = flaw.or(thread.is_none().then_some(LossKind::StackLost)) {
        profile.lose(kind, tally.count, tally.total_ns);
    }
    profile.add(thread, stack.0, label, tally);
}

fn add_cpu_time(
    profile: &mut ProfileBuilder,
    plan: &Plan,
    thread: Option<ThreadId>,
    running: Running,
) {
    let counts: Vec<u64> = running.samples.values().copied().collect();
    let time = match (plan, plan.period()) {
        (Plan::OnCpu { .. }, Some(period)) => Nanos(period.0.saturating_mul(counts.iter().sum())),
        _ => running.time,
    };
    if counts.is_empty() {
        let marker = profile.marker(Marker::Unsampled);
        let stack = (profile.stack(vec![marker]), Some(LossKind::Unsampled));
        add(profile, thread, stack, Label::OnCpu, &Tally::untimed(0, time));
    }
    for ((stack, count), part) in running.samples.into_iter().zip(divide(time, &counts)) {
        add(profile, thread, stack, Label::OnCpu, &Tally::untimed(count, part));
    }
}

fn user_stack(stacks: &UserStacks, reference: UserStackRef) -> Option<&UserStack> {
    let index = match reference {
        UserStackRef::None => None,
        UserStackRef::Known(index) => Some(index),
        UserStackRef::Pending(id) => stacks.arrived(id),
    };
    stacks.stacks.get_index(index? as usize)
}

impl Frames<'_> {
    fn stack(&self, account: &Account, profile: &mut ProfileBuilder) -> Stack {
        let (mut frames, mut flaw) = (Vec::new(), None);
        if let Some(stack) = user_stack(self.stacks, account.user_stack) {
            if let End::Truncated(why) = stack.end {
                frames.push(profile.marker(Marker::Truncated));
                flaw = Some(why);
            }
            let locations =
                stack.frames.iter().rev().map(|&at| &self.stacks.locations[at as usize]);
            frames.extend(locations.filter_map(|location| self.user.get(location)).flatten());
        } else if account.user_stack != UserStackRef::None {
            frames.push(profile.marker(Marker::Lost));
            flaw = Some(LossKind::StackLost);
        }
        match self.kernel.get(&account.kernel_stack) {
            Some(kernel) => {
                frames.extend(&kernel.frames);
                flaw = flaw.or((kernel.truncated).then_some(LossKind::TooDeep));
            }
            None if flaw == Some(LossKind::StackLost) => {}
            None => {
                frames.push(profile.marker(Marker::Lost));
                flaw = Some(LossKind::StackLost);
            }
        }
        (profile.stack(frames), flaw)
    }
}
