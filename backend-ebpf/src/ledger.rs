//! The time of a capture, gathered from the kernel's maps, its ring and its open waits.

use std::mem::take;

use bytemuck::Zeroable;
use xprof_core::{Bucket, Label, Nanos, Plan, Request, Tally, Tid, TimeRange, Timeline, Wait};

use crate::IndexMap;
use crate::abi::{self, counters, key, single_wait_record, thread, wait_totals};
use crate::announced::Ref;
use crate::control::Span;
use crate::glossary::{Account, Glossary};
use crate::shares::{self, Culprits};

/// No thread has this id.
const NOBODY: u64 = 0;

pub type Accounts = IndexMap<Account, Tally>;

#[derive(Default)]
pub struct Ledger {
    /// Samples have a count, and no time yet.
    pub accounts: Accounts,
    /// Waits that `--min` left out.
    pub too_short: Tally,
    /// The CPU time, since their last switch, of the threads that run at the window's end.
    pub still_running: Nanos,
    /// Single waits and samples, which are in `accounts` too. Without a timeline, only waits that a seam has cut.
    pub waits: Vec<Wait<Account>>,
    /// The lengths of the longest so far, including those that have gone into snapshots. None without a timeline, and for a path.
    pub longest: Option<Timeline<()>>,
    /// For a critical path, which needs every wait.
    pub keeps_all: bool,
    /// The times in which some of those were lost.
    pub gaps: Vec<TimeRange>,
    /// Whether it begins and ends at a seam. `--min` does not judge a wait that one of those cuts.
    seams: [bool; 2],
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
    let histogram = [bucket(index.min(abi::HISTOGRAM_BUCKETS - 1), 1)].into();
    Tally { count: 1, total_ns: length, min_ns: length, max_ns: length, histogram }
}

/// The part of a wait after its wake-up, which the waker did not end.
fn runnable(asleep: Account) -> Account {
    Account { state: abi::STATE_RUNNABLE, waker: Ref::None, ..asleep }
}

/// Only samples are counted one by one; the other amounts in `counts` are nanoseconds.
fn amount(state: u32, events: u64, amount: u64) -> Tally {
    match state {
        abi::STATE_ON_CPU => Tally::untimed(amount, Nanos::ZERO),
        _ => Tally::untimed(events, Nanos(amount)),
    }
}

impl Ledger {
    pub fn new(Request { plan, detail, .. }: &Request) -> Self {
        let keeps_all = plan.finds_path();
        Self {
            longest: (detail.timeline && !keeps_all).then(Default::default),
            keeps_all,
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        // A path's waits are many, and take little to name.
        self.accounts.len() + self.waits.len() / if self.keeps_all { 8 } else { 1 }
    }

    /// Moves the accounts that are `wanted`, with their single waits, into a ledger of their own.
    pub fn split_off(&mut self, wanted: impl Fn(&Account) -> bool) -> Self {
        let (accounts, waits);
        (accounts, self.accounts) =
            take(&mut self.accounts).into_iter().partition(|it| wanted(&it.0));
        (waits, self.waits) = take(&mut self.waits).into_iter().partition(|it| wanted(&it.account));
        Self {
            accounts,
            waits,
            keeps_all: self.keeps_all,
            gaps: take(&mut self.gaps),
            ..Self::default()
        }
    }

    /// Replaces each account. Those that become alike are merged.
    pub fn rekey(&mut self, mut new: impl FnMut(Account) -> Account) {
        take(&mut self.accounts).into_iter().for_each(|(old, tally)| self.add(new(old), &tally));
        self.waits.iter_mut().for_each(|wait| wait.account = new(wait.account));
    }

    fn add(&mut self, account: Account, tally: &Tally) {
        if tally.count > 0 || tally.total_ns > Nanos::ZERO {
            self.accounts.entry(account).or_default().merge(tally);
        }
    }

    /// `given` is the part of it that is booked under other wakers.
    fn add_wait(&mut self, wait: Wait<Account>, given: Nanos, is_cut: bool) {
        if wait.length > Nanos::ZERO {
            self.add(
                wait.account,
                &Tally { total_ns: wait.length - given, ..single_wait(wait.length) },
            );
            self.keep_single(wait, is_cut);
        }
    }

    fn keep_single(&mut self, wait @ Wait { length, start, .. }: Wait<Account>, is_cut: bool) {
        match &mut self.longest {
            Some(longest) if length >= longest.threshold() => {
                longest.add(Wait { length, start, account: () })
            }
            None if is_cut || self.keeps_all => {}
            _ => return,
        }
        self.waits.push(wait);
    }

    pub fn add_waits(&mut self, account: Account, totals: &wait_totals) {
        self.add(account, &tally_of(&totals.asleep));
        self.add(runnable(account), &tally_of(&totals.runnable));
    }

    /// Without a timeline the probes send only the waits that begin at a seam.
    pub fn add_single(&mut self, account: Account, record: &single_wait_record) {
        let part =
            |account, start, length| Wait { length: Nanos(length), start: Nanos(start), account };
        if matches!(account.state, abi::STATE_ON_CPU | abi::STATE_BORN) {
            self.add_count(account, 1);
            return self.waits.push(part(account, record.start, 0));
        }
        self.add_wait(part(account, record.start, record.asleep), Nanos(record.given), true);
        let rest = part(runnable(account), record.woken_at, record.runnable);
        self.add_wait(rest, Nanos::ZERO, record.asleep == 0);
    }

    /// False if it is too short to report. `latency` is None if it is not known.
    pub fn add_connection(
        &mut self,
        account: Account,
        start: Nanos,
        latency: Option<Nanos>,
        min: Nanos,
    ) -> bool {
        match latency {
            Some(length) if length < min => {
                self.too_short.merge(&Tally::untimed(1, length));
                return false;
            }
            Some(length) => {
                self.add(account, &Tally::of(length));
                self.keep_single(Wait { length, start, account }, false);
            }
            None => self.add(account, &Tally::untimed(1, Nanos::ZERO)),
        }
        true
    }

    pub fn add_count(&mut self, account: Account, count: u64) {
        self.add(account, &amount(account.state, 0, count));
    }

    /// What the kernel could only count by state.
    pub fn add_counters(&mut self, counters: &counters, glossary: &mut Glossary) {
        for (state, (&events, &lost)) in
            (0..).zip(counters.lost_events.iter().zip(&counters.lost_amount))
        {
            let key =
                key { thread: NOBODY, user_stack: abi::STACK_LOST.into(), state, ..key::zeroed() };
            self.add(glossary.account(&key), &amount(state, events, lost));
        }
        self.too_short.merge(&Tally::untimed(counters.short_waits, Nanos(counters.short_ns)));
    }

    /// Ends whatever `entries` were doing at the end of `interval`, which starts at a seam or at
    /// zero. Gives the part of the window that the ledger then covers.
    pub fn close_all(
        &mut self,
        entries: &[thread],
        interval: Span,
        window: Span,
        plan: &Plan,
        glossary: &Glossary,
        culprits: &Culprits,
    ) -> Span {
        let span = Span { start: interval.start.max(window.start), ..interval };
        self.seams = [span.start > window.start, span.end < window.end];
        for entry in entries {
            // An entry's CPU time is that of the interval in which it last had an event.
            let cpu_ns = if entry.seam == interval.start.0 { entry.cpu_ns } else { 0 };
            let mut entry = thread { cpu_ns, ..*entry };
            // A wake-up does not set the entry aside, so its waker may be one of the next interval.
            if entry.woken_at > span.end.0 {
                entry.key.waker = 0;
                if u32::from(entry.span.phase) == abi::SPAN_OPEN {
                    entry.span.key.waker = 0;
                }
            }
            if let Some(&holder) = culprits.holders.get(&Tid(entry.tid)) {
                let is_in_span = u32::from(entry.span.phase) == abi::SPAN_OPEN
                    && entry.key.state != abi::STATE_LOCK
                    && !plan.finds_path();
                *(if is_in_span { &mut entry.span.key.waker } else { &mut entry.key.waker }) =
                    holder;
                if entry.deadline != 0 {
                    entry.interrupted.key.waker = holder;
                }
            }
            self.close(&entry, span, plan, glossary, culprits);
        }
        span
    }

    /// Ends, at the window's end, whatever a thread was doing. The twin of `book_wait` in totals.h.
    fn close(
        &mut self,
        thread: &thread,
        window: Span,
        plan: &Plan,
        glossary: &Glossary,
        culprits: &Culprits,
    ) {
        let (since, running) = (Nanos(thread.since), thread.key.state == abi::STATE_ON_CPU);
        if running {
            self.still_running += window.overlap(since, window.end);
        }
        let last_cpu_time = match plan {
            Plan::Wall { .. } | Plan::Why { .. } if running => {
                Some(window.overlap(since, window.end))
            }
            Plan::Wall { .. } | Plan::Why { .. } => Some(Nanos::ZERO),
            Plan::OnCpu { .. } if self.seams[1] => Some(Nanos::ZERO),
            Plan::OnCpu { .. } => Some(Nanos(thread.final_runtime) - Nanos(thread.runtime)),
            _ => None,
        };
        if let Some(last) = last_cpu_time {
            let key =
                key { thread: thread.key.thread, state: abi::STATE_CPU_TIME, ..key::zeroed() };
            self.add_count(glossary.peek(&key), (Nanos(thread.cpu_ns) + last).0);
        }
        let [of_lock, of_span, of_cpu, of_part] = thread
            .histories()
            .map(|key| culprits.histories.get(&key).filter(|_| !plan.finds_path()));
        let mut close = |key: key, from: Nanos, to: Nanos, history: Option<&abi::history>| {
            let account = glossary.peek(&key);
            let wanted = match abi::label(account.state) {
                Label::OffCpu(state) => plan.states().contains(&state),
                _ => account.state == abi::STATE_LOCK,
            };
            let is_cut = self.seams[0] && from <= window.start || self.seams[1] && to >= window.end;
            match window.overlap(from, to) {
                length if !wanted || length == Nanos::ZERO => {}
                length if length < plan.min() && !is_cut => {
                    self.too_short.merge(&Tally::untimed(1, length))
                }
                length => {
                    let (from, is_runnable) =
                        (from.max(window.start), key.state == abi::STATE_RUNNABLE);
                    let throttled = Nanos(if is_runnable { thread.queue.throttled_ns } else { 0 });
                    let shares =
                        shares::divide(history, key.waker, [from, from + length], throttled);
                    let blamed = |waker| glossary.peek(&key { waker, ..key });
                    let wait = Wait { length, start: from, account: blamed(shares[0].0) };
                    self.add_wait(wait, length - shares[0].1, is_cut);
                    shares[1..].iter().for_each(|&(waker, time)| {
                        self.add(blamed(waker), &Tally::untimed(0, time))
                    });
                }
            }
        };
        let span = &thread.span;
        let is_interrupt = thread.tid == 0;
        let span_end = match span.phase.into() {
            abi::SPAN_ENDED => Some(Nanos(span.ended_at)),
            // Nothing would have shown that an interrupt's end was missed.
            abi::SPAN_OPEN if !is_interrupt => Some(window.end),
            _ => None,
        };
        let part = &thread.interrupted;
        let earlier = [
            span_end.map(|end| (span.key, span.since, end.0, of_span)),
            (part.ended_at != 0).then_some((part.key, part.since, part.ended_at, of_part)),
        ];
        for (key, since, end, history) in earlier.into_iter().flatten() {
            close(thread.settled(key, since, end), Nanos(since), Nanos(end), history);
        }
        if !running {
            let asleep = thread.settled(thread.key, since.0, window.end.0);
            let is_split = thread.woken_at != 0 && asleep.state != abi::STATE_LOCK;
            let woken = if is_split { Nanos(thread.woken_at).max(since) } else { window.end };
            let from = since.max(window.start);
            let thawed = from + Nanos(thread.frozen_ns).min(window.overlap(from, woken));
            close(key { state: abi::STATE_STOPPED, ..asleep }, from, thawed, None);
            close(asleep, thawed, woken, of_lock);
            let waker = of_cpu.map_or(0, |history| history.present);
            close(key { state: abi::STATE_RUNNABLE, waker, ..asleep }, woken, window.end, of_cpu);
        }
    }
}

#[cfg(test)]
mod tests {
    use xprof_core::State;

    use super::*;
    use crate::abi::{
        STATE_CPU_TIME as CPU, STATE_ON_CPU, STATE_RUNNABLE as RUNNABLE, STATE_SLEEP as SLEEP,
    };

    /// In a window from 100 to 200.
    fn closed(plan: &Plan, state: u32, since: u64, woken_at: u64) -> Vec<(u32, u64)> {
        let key = key { state, ..key::zeroed() };
        let entry = thread { key, since, woken_at, cpu_ns: 5, ..thread::zeroed() };
        let mut ledger = Ledger::default();
        let window = Span { start: Nanos(100), end: Nanos(200) };
        ledger.close(&entry, window, plan, &Glossary::default(), &Culprits::default());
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
        // An iterator may leave the wake-up of an earlier wait.
        assert_eq!(closed(&wall, RUNNABLE, 170, 160), [(RUNNABLE, 30), (CPU, 5)]);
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
