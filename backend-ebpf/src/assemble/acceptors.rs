//! Turns the charges of `bpf/queues/acceptors.h` into weights of blame.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use indexmap::IndexMap;
use xprof_core::{FrameId, Marker, Nanos, ProfileBuilder, Tally, Tid, Waker, divide, shares};

use super::frames::Frames;
use crate::abi;
use crate::glossary::Account;
use crate::threads::Threads;

/// Stands for the process, where connections waited and none of the accepting threads was there.
const NOBODY: &str = "[no known acceptor]";

pub type Blame = IndexMap<Waker, u64>;

/// What one thread was charged with at one socket.
#[derive(Default)]
struct Charged<'a> {
    process: &'a str,
    /// How much waiting there had been before the thread held the socket.
    from: Option<u64>,
    running: u64,
    waits: Vec<(&'a Account, u64)>,
    samples: Vec<(&'a Account, u64)>,
}

impl Charged<'_> {
    /// That for running first.
    fn amounts(&self) -> Vec<u64> {
        [self.running].into_iter().chain(self.waits.iter().map(|wait| wait.1)).collect()
    }

    fn range(&self) -> Range<u64> {
        let from = self.from.unwrap_or(0);
        from..from + self.amounts().iter().sum::<u64>()
    }
}

fn by_thread<'a>(
    charges: &'a [(Account, Tally)],
    threads: &'a Threads,
) -> BTreeMap<Tid, Charged<'a>> {
    let mut all = BTreeMap::<Tid, Charged<'_>>::new();
    for (account, tally) in charges {
        let Some(thread) = threads.get(account.thread) else { continue };
        let (charged, amount) = (all.entry(thread.tid).or_default(), tally.total_ns.0);
        charged.process = &thread.process;
        match account.state {
            abi::STATE_CHARGE_FROM => {
                charged.from = charged.from.into_iter().chain([account.kernel_stack]).min()
            }
            abi::STATE_CHARGE_WAITING => charged.waits.push((account, amount)),
            abi::STATE_CHARGE_SAMPLE => charged.samples.push((account, amount)),
            _ => charged.running += amount,
        }
    }
    all
}

/// The stacks of a socket's `acceptors`, each with its share of the `measured` waiting. If no
/// thread accepted, all that could have are blamed.
pub fn blame(
    charges: &[(Account, Tally)],
    measured: &Tally,
    acceptors: &HashSet<u64>,
    threads: &Threads,
    frames: &Frames<'_>,
    profile: &mut ProfileBuilder,
) -> Blame {
    let mut charged = by_thread(charges, threads);
    // More may have waited than was measured: for other acceptors, or for less than --min.
    let whole =
        charged.values().map(|each| Nanos(each.range().end)).fold(measured.total_ns, Nanos::max);
    let acceptors: HashSet<Tid> =
        acceptors.iter().filter_map(|&id| Some(threads.get(id)?.tid)).collect();
    charged.retain(|tid, _| acceptors.is_empty() || acceptors.contains(tid));
    let shares = shares(&charged.values().map(Charged::range).collect::<Vec<_>>());

    let waker = |process: &str, frames: Vec<FrameId>, profile: &mut ProfileBuilder| {
        Waker::new(process, None, profile.stack(&frames))
    };
    let mut add = |blame: &mut Blame, account: &Account, weight: u64| {
        let stack = frames.join(account.user_stack, account.kernel_stack, profile);
        let process = threads.get(account.thread).map_or("?", |thread| &thread.process);
        *blame.entry(waker(process, stack.frames, profile)).or_default() += weight;
    };
    let mut blame = Blame::new();
    // Threads of one name pool their samples, since a short-lived one may have none.
    let mut running = BTreeMap::<&str, (Nanos, Blame)>::new();
    for (each, &share) in charged.values().zip(&shares) {
        let (parts, (time, samples)) =
            (divide(share, &each.amounts()), running.entry(each.process).or_default());
        *time += parts[0];
        each.waits.iter().zip(&parts[1..]).for_each(|(wait, part)| add(&mut blame, wait.0, part.0));
        each.samples.iter().for_each(|&(account, weight)| add(samples, account, weight));
    }
    for (process, (time, mut samples)) in running {
        if samples.is_empty() {
            samples.insert(waker(process, vec![profile.marker(Marker::Unsampled)], profile), 1);
        }
        let parts = divide(time, &samples.values().copied().collect::<Vec<_>>());
        for (waker, part) in samples.into_keys().zip(parts) {
            *blame.entry(waker).or_default() += part.0;
        }
    }
    let uncovered = whole - shares.into_iter().sum();
    // Each connection's charge can be off by a tick.
    if uncovered.0 > measured.count << abi::TICK_SHIFT {
        blame.insert(waker(NOBODY, Vec::new(), profile), uncovered.0);
    }
    blame.retain(|_, weight| *weight > 0);
    blame
}
