//! A profile that grows during a trace, and stays within a memory budget.

use std::collections::BTreeMap;
use std::mem::take;

use xprof_core::{
    Context, Flawed, Label, LossKind, Marker, Nanos, Plan, Profile, ProfileBuilder, Run, SampleId,
    SampleTimes, SingleWait, Source, Subject, Tally, Thread, ThreadId, Timeline, Wait, counted,
    divide,
};

use crate::coarsen::{self, Step};
use crate::copier::FrameIds;

/// This many ended threads, those with the most time, keep entries of their own while memory lasts.
const KEPT_THREADS: usize = 10_000;

pub struct Aggregate {
    /// Until `finish`, each on-CPU sample in it stands for one period.
    pub profile: ProfileBuilder,
    plan: Plan,
    /// The time that each thread was measured to run. `finish` divides it among the thread's samples.
    cpu_time: BTreeMap<Option<ThreadId>, Nanos>,
    /// How many hits of an on-CPU sample had a flaw. Their time is known only at the end.
    cpu_flaws: BTreeMap<(SampleId, LossKind), u64>,
    /// Without a timeline, only the waits that a seam has cut are added.
    has_timeline: bool,
    timeline: Timeline<SampleId>,
    sample_times: SampleTimes<SampleId>,
    /// How many waits could be in the timeline.
    waits: u64,
    /// What the last coarsening left, which may be above the budget.
    least_bytes: usize,
}

impl Aggregate {
    pub fn new(plan: Plan, has_timeline: bool) -> Self {
        let (profile, cpu_time, cpu_flaws, timeline, sample_times, waits, least_bytes) =
            Default::default();
        Self {
            profile,
            plan,
            cpu_time,
            cpu_flaws,
            has_timeline,
            timeline,
            sample_times,
            waits,
            least_bytes,
        }
    }

    pub fn add_waits(&mut self, subject: Flawed, tally: &Tally) -> SampleId {
        self.waits = self.waits.saturating_add(tally.count);
        self.profile.add(subject, tally)
    }

    /// One of the events that `add_waits` or `add_samples` has counted. Its start is on the tracer's clock.
    pub fn add_to_timeline(&mut self, wait: Wait<SampleId>) {
        match self.profile.samples()[wait.account.0 as usize].label {
            Label::OnCpu if !self.plan.finds_path() => {
                self.sample_times.add(wait.start, wait.account)
            }
            _ => self.timeline.add(wait),
        }
    }

    pub fn add_cpu_time(&mut self, thread: Option<ThreadId>, time: Nanos) {
        *self.cpu_time.entry(thread).or_default() += time;
    }

    pub fn add_samples(&mut self, (subject, flaw): Flawed, count: u64) -> SampleId {
        let flaw = flaw.or(subject.thread.is_none().then_some(LossKind::StackLost));
        let time = self.plan.period().map_or(0, |period| period.0.saturating_mul(count));
        let id = self.profile.keep(subject, &Tally::untimed(count, Nanos(time)));
        flaw.into_iter().for_each(|flaw| self.add_cpu_flaw(id, flaw, count));
        id
    }

    fn add_cpu_flaw(&mut self, id: SampleId, flaw: LossKind, count: u64) {
        let sum = self.cpu_flaws.entry((id, flaw)).or_default();
        *sum = sum.saturating_add(count);
    }

    /// Merges ended threads if there are many, and coarsens the profile if it takes more than
    /// `most_bytes`. Nothing more may come for a thread that `has_ended`. This changes all ids.
    pub fn fit(
        &mut self,
        most_bytes: usize,
        has_ended: &dyn Fn(&Thread) -> bool,
        frames: FrameIds,
    ) {
        let ended =
            self.profile.threads().filter(|it| it.merged.is_none() && has_ended(it)).count();
        // Rebuilding takes time, so it has to be worth it. A timeline needs each thread's own lane.
        let is_worth_it =
            ended > KEPT_THREADS + (KEPT_THREADS / 2).max(self.profile.samples().len() / 16);
        if is_worth_it && !self.has_timeline {
            let step = Step { kept_threads: KEPT_THREADS, by_name: true, leaf_frames: None };
            let old = self.take_profile();
            self.rebuild(step, &old, has_ended, most_bytes, frames);
        }
        if self.profile.bytes() <= most_bytes.max(self.least_bytes / 2 * 3) {
            return;
        }
        let (mut old, bytes) = (self.take_profile(), most_bytes / 2);
        let mut steps = coarsen::steps(&old, bytes).into_iter().peekable();
        while let Some(step) = steps.next() {
            self.rebuild(step, &old, has_ended, bytes, frames);
            self.least_bytes = self.profile.bytes();
            if self.least_bytes <= bytes || steps.peek().is_none() {
                break;
            }
            old = self.take_profile();
        }
        self.profile.notice(coarsen::NOTICE);
    }

    fn take_profile(&mut self) -> Profile {
        take(&mut self.profile)
            .finish(Run::new(Source::Plan(self.plan.clone()), Default::default()))
    }

    fn rebuild(
        &mut self,
        step: Step,
        old: &Profile,
        has_ended: &dyn Fn(&Thread) -> bool,
        bytes: usize,
        frames: FrameIds,
    ) {
        let mut new = step.apply(old, has_ended, bytes, frames);
        new.count_cuts(old, |sample| sample.label != Label::OnCpu);
        let fate = |id: SampleId| new.samples[id.0 as usize];
        for (thread, time) in take(&mut self.cpu_time) {
            self.add_cpu_time(thread.map(|id| new.threads[id.0 as usize]), time);
        }
        for ((id, flaw), count) in take(&mut self.cpu_flaws) {
            if !fate(id).lost_its_callers {
                self.add_cpu_flaw(fate(id).id, flaw, count);
            }
        }
        for (sample, fate) in old.samples.iter().zip(&new.samples) {
            if fate.lost_its_callers && sample.label == Label::OnCpu {
                self.add_cpu_flaw(fate.id, LossKind::Merged, sample.tally.count);
            }
        }
        let in_lane =
            |&id: &SampleId| Some(fate(id)).filter(|it| !it.lost_its_thread).map(|it| it.id);
        for wait in take(&mut self.timeline).into_waits() {
            in_lane(&wait.account)
                .into_iter()
                .for_each(|account| self.timeline.add(Wait { account, ..wait }));
        }
        self.sample_times.rekey(in_lane);
        self.profile = new.builder;
    }

    /// Where `oncpu` has measured no time, as with a script, each sample goes on standing for one period.
    fn divide_cpu_time(&mut self) {
        let mut samples = BTreeMap::<Option<ThreadId>, (Vec<SampleId>, Vec<u64>)>::new();
        for (id, sample) in (0..).map(SampleId).zip(self.profile.samples()) {
            if sample.label == Label::OnCpu && sample.tally.count > 0 {
                let (ids, counts) = samples.entry(sample.thread).or_default();
                ids.push(id);
                counts.push(sample.tally.count);
            }
        }
        let is_measured = !matches!(self.plan, Plan::OnCpu { .. });
        for (thread, (ids, counts)) in samples {
            let time = self.cpu_time.remove(&thread).or(is_measured.then_some(Nanos::ZERO));
            let parts = time.map(|time| divide(time, &counts)).unwrap_or_default();
            ids.into_iter()
                .zip(parts)
                .for_each(|(id, it)| self.profile.tally_mut(id).total_ns = it);
        }
        for flaws in Vec::from_iter(take(&mut self.cpu_flaws)).chunk_by(|a, b| a.0.0 == b.0.0) {
            let Tally { count, total_ns, .. } = *self.profile.tally_mut(flaws[0].0.0);
            let mut counts = Vec::from_iter(flaws.iter().map(|flaw| flaw.1));
            counts.push(counts.iter().fold(count, |rest, &flawed| rest.saturating_sub(flawed)));
            for (&((_, kind), count), time) in flaws.iter().zip(divide(total_ns, &counts)) {
                self.profile.lose(kind, count, time);
            }
        }
        for (thread, time) in take(&mut self.cpu_time) {
            let marker = self.profile.marker(Marker::Unsampled);
            let (stack, context) = (self.profile.stack(&[marker]), Context::default());
            let subject = Subject { thread, stack, label: Label::OnCpu, context };
            self.profile.add((subject, Some(LossKind::Unsampled)), &Tally::untimed(0, time));
        }
    }

    /// Each sample's CPU time is divided evenly among those of its hits that have times.
    fn place_samples(&mut self, opened: Nanos) {
        let mut times = take(&mut self.sample_times).into_times();
        times.sort_unstable_by_key(|&(time, id)| (id, time));
        for hits in times.chunk_by(|a, b| a.1 == b.1) {
            let total = self.profile.tally_mut(hits[0].1).total_ns;
            for (&(time, id), part) in hits.iter().zip(divide(total, &vec![1; hits.len()])) {
                self.profile.add_to_timeline(SingleWait(id, time - opened, part));
            }
        }
    }

    /// `opened` is the window's start on the tracer's clock.
    pub fn finish(mut self, run: Run, opened: Nanos) -> Profile {
        if !self.plan.finds_path() {
            self.divide_cpu_time();
        }
        self.place_samples(opened);
        if self.has_timeline {
            let left_out = self.waits.saturating_sub(self.timeline.len() as u64);
            self.profile.lose(LossKind::NotInTimeline, left_out, Nanos::ZERO);
        }
        for Wait { length, start, account } in self.timeline.into_waits() {
            self.profile.add_to_timeline(SingleWait(account, start - opened, length));
        }
        let mut profile = self.profile.finish(run);
        let merged: u64 = profile.threads.iter().filter_map(|it| Some(it.merged?.threads)).sum();
        profile.notices.extend((merged > 0).then(|| {
            let threads = counted(merged, "ended thread is", "ended threads are");
            format!("{threads} merged by name. Those with the most time are not.")
        }));
        profile
    }
}
