//! The time of a capture, gathered from the kernel's maps, its ring and its open waits.

use std::collections::HashMap;

use xprof_core::{Bucket, Label, Nanos, Plan, Tally};

use crate::abi::{self, counters, key, thread, wait_totals};
use crate::control::Span;
use crate::user_stacks::{UserStackRef, UserStacks};

/// No thread has this id.
const NOBODY: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account {
    pub thread: u64,
    pub user_stack: UserStackRef,
    pub kernel_stack: u64,
    pub state: u32,
}

#[derive(Default)]
pub struct Ledger {
    /// Samples have a count, and no time yet.
    pub accounts: HashMap<Account, Tally>,
    /// Waits that `--min` left out.
    pub too_short: Tally,
}

fn bucket(index: u32, count: u64) -> Bucket {
    let bound = |index: u32| Nanos(1 << (abi::HISTOGRAM_SHIFT + index - 1));
    let to = if index + 1 == abi::HISTOGRAM_BUCKETS { Nanos::MAX } else { bound(index + 1) };
    Bucket(if index == 0 { Nanos::ZERO } else { bound(index) }, to, count)
}

fn tally_of(tally: &abi::tally) -> Tally {
    let used = (0..).zip(tally.buckets).filter(|&(_, count)| count > 0);
    Tally {
        count: tally.count,
        total_ns: Nanos(tally.total),
        min_ns: Nanos(tally.min),
        max_ns: Nanos(tally.max),
        histogram: used.map(|(index, count)| bucket(index, count.into())).collect(),
    }
}

fn single_wait(length: Nanos) -> Tally {
    let index = u64::BITS - (length.0 >> abi::HISTOGRAM_SHIFT).leading_zeros();
    let histogram = vec![bucket(index.min(abi::HISTOGRAM_BUCKETS - 1), 1)];
    Tally { count: 1, total_ns: length, min_ns: length, max_ns: length, histogram }
}

fn account(key: &key, stacks: &mut UserStacks) -> Account {
    let user_stack = stacks.resolve(key.user_stack);
    Account {
        thread: key.thread,
        user_stack,
        kernel_stack: key.kernel_stack,
        state: key.state as u32,
    }
}

/// Only samples are counted one by one; the other amounts in `counts` are nanoseconds.
fn amount(state: u32, events: u64, amount: u64) -> Tally {
    match state {
        abi::STATE_ON_CPU => Tally::untimed(amount, Nanos::ZERO),
        _ => Tally::untimed(events, Nanos(amount)),
    }
}

impl Ledger {
    fn add(&mut self, account: Account, tally: &Tally) {
        if tally.count > 0 || tally.total_ns > Nanos::ZERO {
            self.accounts.entry(account).or_default().merge(tally);
        }
    }

    pub fn add_waits(&mut self, key: &key, totals: &wait_totals, stacks: &mut UserStacks) {
        let asleep = account(key, stacks);
        self.add(asleep, &tally_of(&totals.asleep));
        self.add(Account { state: abi::STATE_RUNNABLE, ..asleep }, &tally_of(&totals.runnable));
    }

    pub fn add_count(&mut self, key: &key, count: u64, stacks: &mut UserStacks) {
        self.add(account(key, stacks), &amount(key.state as u32, 0, count));
    }

    /// What the kernel could only count by state.
    pub fn add_counters(&mut self, counters: &counters) {
        let user_stack = UserStackRef::Pending(abi::STACK_LOST.into());
        for (state, (&events, &lost)) in
            (0..).zip(counters.lost_events.iter().zip(&counters.lost_amount))
        {
            let account =
                Account { thread: NOBODY, user_stack, kernel_stack: abi::STACK_NONE.into(), state };
            self.add(account, &amount(state, events, lost));
        }
        self.too_short.merge(&Tally::untimed(counters.short_waits, Nanos(counters.short_ns)));
    }

    /// Ends, at the window's end, whatever a thread was doing. The twin of `end_wait` in totals.h.
    pub fn close(&mut self, thread: &thread, window: Span, plan: &Plan, stacks: &mut UserStacks) {
        let (since, running) = (Nanos(thread.since), thread.key.state == abi::STATE_ON_CPU.into());
        if matches!(plan, Plan::Wall { .. }) {
            let key = key {
                state: abi::STATE_CPU_TIME.into(),
                user_stack: 0,
                kernel_stack: 0,
                ..thread.key
            };
            let last = if running { window.overlap(since, window.end) } else { Nanos::ZERO };
            self.add_count(&key, (Nanos(thread.cpu_ns) + last).0, stacks);
        }
        if running {
            return;
        }
        let asleep = account(&thread.key, stacks);
        let woken = if thread.woken_at == 0 { window.end } else { Nanos(thread.woken_at) };
        for (state, length) in [
            (asleep.state, window.overlap(since, woken)),
            (abi::STATE_RUNNABLE, window.overlap(woken, window.end)),
        ] {
            let wanted =
                matches!(abi::label(state), Label::OffCpu(state) if plan.states().contains(&state));
            if !wanted || length == Nanos::ZERO {
                continue;
            }
            if length < plan.min() {
                self.too_short.merge(&Tally::untimed(1, length));
            } else {
                self.add(Account { state, ..asleep }, &single_wait(length));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use xprof_core::State;

    use super::*;
    use crate::abi::{
        STATE_CPU_TIME as CPU, STATE_ON_CPU, STATE_RUNNABLE as RUNNABLE, STATE_SLEEP as SLEEP,
    };

    /// In a window from 100 to 200.
    fn closed(plan: &Plan, state: u32, since: u64, woken_at: u64) -> Vec<(u32, u64)> {
        let key = key { state: state.into(), ..key::zeroed() };
        let entry = thread { key, since, woken_at, cpu_ns: 5, ..thread::zeroed() };
        let mut ledger = Ledger::default();
        let window = Span { start: Nanos(100), end: Nanos(200) };
        ledger.close(&entry, window, plan, &mut UserStacks::default());
        let mut times: Vec<_> =
            ledger.accounts.iter().map(|(a, t)| (a.state, t.total_ns.0)).collect();
        times.sort();
        times
    }

    #[test]
    fn open_waits_are_clipped_and_split() {
        let wall = Plan::Wall { hz: 1, min_ns: Nanos(0) };
        assert_eq!(closed(&wall, SLEEP, 10, 0), [(SLEEP, 100), (CPU, 5)]);
        assert_eq!(closed(&wall, SLEEP, 150, 190), [(RUNNABLE, 10), (SLEEP, 40), (CPU, 5)]);
        assert_eq!(closed(&wall, SLEEP, 10, 20), [(RUNNABLE, 100), (CPU, 5)]);
        assert_eq!(closed(&wall, RUNNABLE, 170, 170), [(RUNNABLE, 30), (CPU, 5)]);
        assert_eq!(closed(&wall, STATE_ON_CPU, 180, 0), [(CPU, 25)]);
        assert_eq!(closed(&wall, SLEEP, 201, 0), [(CPU, 5)]);
    }

    #[test]
    fn open_waits_obey_state_and_min() {
        let offcpu =
            |states: &[State], min| Plan::OffCpu { states: states.to_vec(), min_ns: Nanos(min) };
        assert_eq!(closed(&offcpu(&[State::Runnable], 0), SLEEP, 150, 190), [(RUNNABLE, 10)]);
        assert_eq!(closed(&offcpu(&State::ALL, 40), SLEEP, 150, 190), [(SLEEP, 40)]);
    }

    #[test]
    fn a_wait_lies_inside_its_bucket() {
        for ns in [1, 1023, 1024, 2047, 2048, 1 << 39, 1 << 40, u64::MAX - 1] {
            let Bucket(from, to, _) = single_wait(Nanos(ns)).histogram[0];
            assert!((from..to).contains(&Nanos(ns)), "{ns}");
        }
    }
}
