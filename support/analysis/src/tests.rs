//! Coarsening keeps every total, count and heavy stack.

use std::collections::BTreeSet;

use xprof_core::{
    Context, Flawed, Frame, FrameKind, Label, LossKind, Merged, Nanos, Pid, Plan, Profile, Run,
    Source, State, Subject, Tally, Thread, Tid, Wait,
};

use super::*;

const WALL: Plan = Plan::Wall { hz: 1000, min_ns: Nanos::ZERO };
const SLEEP: Label = Label::OffCpu(State::Sleep);
const PLENTY: usize = usize::MAX;

fn thread(pid: u32, tid: u32, name: &str) -> Thread {
    let (process, name) = ("app".into(), name.into());
    Thread { pid: Pid(pid), tid: Tid(tid), process, name, ..Thread::default() }
}

/// The stack spells `number` in 20 calls of `left` and `right`, below `main`.
fn subject(all: &mut Aggregate, thread: Thread, number: u32, label: Label) -> Flawed {
    let calls = (0..20).map(|bit| ["left", "right"][(number >> bit & 1) as usize]);
    let names = ["main"].into_iter().chain(calls).chain(["nap"]);
    let frames = Vec::from_iter(names.map(|it| all.profile.frame(Frame::new(it, FrameKind::User))));
    let (thread, stack) = (Some(all.profile.thread(thread)), all.profile.stack(&frames));
    (Subject { thread, stack, label, context: Context::default() }, None)
}

fn wait(all: &mut Aggregate, thread: Thread, number: u32, ns: u64) {
    let (subject, length) = (subject(all, thread, number, SLEEP), Nanos(ns));
    let account = all.add_waits(subject, &Tally::of(length));
    all.add_to_timeline(Wait { length, start: Nanos(number.into()), account });
}

fn finish(all: Aggregate) -> Profile {
    let profile = all.finish(Run::new(Source::Plan(WALL), Default::default()), Nanos::ZERO);
    assert_eq!(profile.validate(), Ok(()));
    profile
}

fn loss(profile: &Profile, kind: LossKind) -> (u64, Nanos) {
    let found = profile.losses.iter().find(|loss| loss.kind == kind);
    found.map(|loss| (loss.count, loss.total_ns)).unwrap_or_default()
}

/// Threads and processes, with the merged ones.
fn census(profile: &Profile) -> (u64, u64) {
    let mut merged = Merged::default();
    profile.threads.iter().filter_map(|it| it.merged).for_each(|counts| merged += counts);
    let own = profile.threads.iter().filter(|it| it.merged.is_none());
    let threads = BTreeSet::from_iter(own.clone().map(Thread::identity)).len() as u64;
    let processes = BTreeSet::from_iter(own.map(Thread::process_identity)).len() as u64;
    (threads + merged.threads, processes + merged.processes)
}

#[test]
fn ended_threads_are_merged_by_name_and_each_is_counted_once() {
    let mut all = Aggregate::new(WALL, false);
    wait(&mut all, thread(1, 1, "main"), 0, 1);
    for number in 2..=60_001 {
        // Every other one is a process, which is known under two names.
        let pid = if number % 2 == 0 { 1 } else { number };
        wait(&mut all, thread(pid, number, &format!("worker-{number}")), 1, number.into());
        if pid != 1 {
            wait(&mut all, thread(pid, number, "after-exec"), 2, 1);
        }
        if number % 4000 == 1 {
            all.fit(PLENTY, &|it| it.tid != Tid(1), FrameIds::MayChange);
        }
    }
    let profile = finish(all);
    assert_eq!(census(&profile), (60_001, 30_001));
    assert_eq!(profile.total().0, (1..=60_001).sum::<u64>() + 30_000);
    assert!(profile.threads.len() < 20_000 && profile.losses.is_empty());
    let has = |tid| profile.threads.iter().any(|it| it.tid == Tid(tid));
    assert_eq!([1, 2, 50_002, 60_001].map(has), [true, false, true, true]);
    let merged = profile.threads.iter().filter(|it| it.merged.is_some());
    let merged = BTreeSet::from_iter(merged.map(|it| (it.pid.0, &*it.name)));
    assert_eq!(merged, [(0, "after-exec"), (0, "worker-*"), (1, "worker-*")].into());
}

#[test]
fn rare_stacks_are_cut_and_the_totals_stay_exact() {
    const BUDGET: usize = 200_000;
    let (mut all, main) = (Aggregate::new(WALL, true), || thread(1, 1, "main"));
    wait(&mut all, main(), 0, 1 << 30);
    for number in 1..=20_000 {
        wait(&mut all, main(), number, 10);
        let sampled = subject(&mut all, main(), number, Label::OnCpu);
        let id = sampled.0.thread;
        all.add_samples(sampled, 1);
        all.add_cpu_time(id, Nanos(7));
        if number % 100 == 0 {
            all.fit(BUDGET, &|_| false, FrameIds::MayChange);
            assert!(all.profile.bytes() <= BUDGET);
        }
    }
    let profile = finish(all);
    let sum = |label: Label| {
        let mut sum = Tally::default();
        profile.samples.iter().filter(|it| it.label == label).for_each(|it| sum.merge(&it.tally));
        (sum.count, sum.total_ns.0)
    };
    assert_eq!([sum(SLEEP), sum(Label::OnCpu)], [(20_001, (1 << 30) + 200_000), (20_000, 140_000)]);
    let quality = profile.quality();
    assert!(quality.whole.0 > 1 << 30 && quality.whole < quality.all);
    assert_eq!(loss(&profile, LossKind::Merged).1, quality.all - quality.whole);
    assert!(
        profile
            .samples
            .iter()
            .all(|it| profile.frames_of(it.stack).next_back().unwrap().name == "nap")
    );
    assert_eq!(profile.timeline.len(), 20_001);
}

#[test]
fn endless_lock_names_are_given_up_last() {
    let mut all = Aggregate::new(WALL, false);
    for number in 0..5000 {
        let lock =
            subject(&mut all, thread(1, 1, "main"), 0, Label::Lock(format!("mutex {number}")));
        all.add_waits(lock, &Tally::of(Nanos(number + 1)));
    }
    let profile =
        coarsened(&finish(all), 100_000).finish(Run::new(Source::Plan(WALL), Default::default()));
    let has = |name: &str| profile.samples.iter().any(|it| it.label == Label::Lock(name.into()));
    assert_eq!(["mutex 4999", "mutex 0", "?"].map(has), [true, false, true]);
    assert_eq!((profile.total().0, census(&profile)), ((1..=5000).sum(), (1, 1)));
    assert!(profile.bytes() <= 100_000);
}

#[test]
fn frames_keep_their_ids_for_a_caller_that_remembers_them() {
    let mut all = Aggregate::new(WALL, false);
    let unused = all.profile.frame(Frame::new("unused", FrameKind::User));
    (0..2000).for_each(|number| wait(&mut all, thread(1, 1, "main"), number, 1));
    all.fit(50_000, &|_| false, FrameIds::Stay);
    assert_eq!(all.profile.frame_at(unused).name, "unused");
    assert!(loss(&finish(all), LossKind::Merged).0 > 0);
}

#[test]
fn waits_of_merged_threads_leave_the_timeline_and_are_counted() {
    let mut all = Aggregate::new(WALL, true);
    (1..=1000).for_each(|tid| wait(&mut all, thread(1, tid, "worker"), 0, tid.into()));
    all.fit(200_000, &|_| true, FrameIds::MayChange);
    let profile = finish(all);
    assert_eq!((profile.timeline.len(), loss(&profile, LossKind::NotInTimeline).0), (100, 900));
    assert_eq!(profile.quality().whole, profile.total());
}

#[test]
fn merging_stays_within_its_budget() {
    let part = |from: u32| {
        let mut all = Aggregate::new(WALL, false);
        (from..from + 200).for_each(|number| wait(&mut all, thread(1, 1, "main"), number, 3));
        finish(all)
    };
    let mut merger = Merger::new("first", part(0), 200_000);
    (1..50).for_each(|at| merger.add("next", part(at * 200)).unwrap());
    let profile = merger.finish();
    assert!(profile.bytes() <= 200_000);
    assert_eq!(profile.total(), Nanos(30_000));
}
