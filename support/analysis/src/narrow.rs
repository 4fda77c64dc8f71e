//! A part of a profile.

use std::mem::take;

use xprof_core::{
    Failure, Label, LossKind, Nanos, Profile, ProfileBuilder, Sample, SingleWait, Source, Span,
    StackId, Tally, ThreadId, TimeRange,
};

use crate::copier::Copier;

/// What a filter judges a sample or a hold by.
pub struct Candidate<'a> {
    pub thread: Option<ThreadId>,
    pub stack: StackId,
    /// The stack of the thread that kept a connection waiting. Other wakers' stacks are not searched.
    pub handler: Option<StackId>,
    pub label: &'a Label,
}

/// The samples and holds that are `wanted`, and only the frames and threads that they use.
pub fn filtered(profile: &Profile, wanted: impl Fn(Candidate) -> bool) -> Profile {
    let mut builder = ProfileBuilder::default();
    let mut copier = Copier::new(profile, &mut builder);
    let mut ids = Vec::new();
    for sample in &profile.samples {
        let (thread, stack, label) = (sample.thread, sample.stack, &sample.label);
        let handler = sample.handler().map(|waker| waker.stack);
        ids.push(wanted(Candidate { thread, stack, handler, label }).then(|| {
            let subject = copier.subject(sample);
            copier.to.keep(subject, &sample.tally)
        }));
    }
    for hold in &profile.holds {
        let label = &Label::Lock(hold.lock.clone());
        if wanted(Candidate { thread: Some(hold.thread), stack: hold.stack, handler: None, label })
        {
            let hold = copier.hold(hold);
            copier.to.add_hold(hold);
        }
    }
    copier.copy_standstills();
    copier.copy_usual(|it| {
        wanted(Candidate { thread: it.thread, stack: it.stack, handler: None, label: &it.label })
    });
    for &SingleWait(sample, start, length) in &profile.timeline {
        let kept = ids[sample.0 as usize].into_iter();
        kept.for_each(|id| builder.add_to_timeline(SingleWait(id, start, length)));
    }
    let mut part = builder.finish(profile.run.clone());
    let is_used = |name: &String| {
        part.samples.iter().any(|it| matches!(&it.label, Label::Listener(own) if own == name))
    };
    let listeners = profile.listeners.iter().filter(|it| is_used(&it.name)).cloned().collect();
    (part.listeners, part.losses) = (listeners, profile.losses.clone());
    part.notices.clone_from(&profile.notices);
    part
}

/// What the timeline has within `range`, clipped to it as to a window.
pub fn during(profile: &Profile, range: TimeRange) -> Result<Profile, Failure> {
    if !profile.run.detail.timeline {
        return Err(TimeRange::needs_times());
    }
    let length = range.length_within(profile.run.window.length_ns)?;
    let mut builder = ProfileBuilder::default();
    let mut copier = Copier::new(profile, &mut builder);
    for &SingleWait(id, start, length) in &profile.timeline {
        let sample = profile.sample(id);
        let part = match profile.has_hits(sample) {
            true => range.contains(start).then_some(Span(start - range.from, length)),
            false => range.clip(Span(start, length)),
        };
        part.into_iter().for_each(|part| copier.copy_single(sample, part));
    }
    for hold in &profile.holds {
        let mut hold = copier.hold(hold);
        hold.spans = hold.spans.iter().filter_map(|&span| range.clip(span)).collect();
        hold.tally = Tally::default();
        hold.spans.iter().for_each(|span| hold.tally.merge(&Tally::of(span.1)));
        if !hold.spans.is_empty() {
            copier.to.add_hold(hold);
        }
    }
    copier.copy_standstills();
    let placed: Nanos = profile.timeline.iter().map(|wait| wait.2).sum();
    builder.lose(LossKind::Timeless, 0, profile.total() - placed);
    let losses = profile.losses.iter().filter(|loss| loss.kind != LossKind::NotInTimeline);
    losses.for_each(|loss| builder.lose(loss.kind, loss.count, loss.total_ns));
    profile.notices.iter().for_each(|notice| builder.notice(notice));
    let mut run = profile.run.clone();
    (run.window.length_ns, run.cost, run.is_whole_command) = (length, None, false);
    run.episodes = None;
    run.is_filtered |= profile.losses.iter().any(|loss| loss.kind == LossKind::NotInTimeline);
    if run.window.start_ns > Nanos::ZERO {
        run.window.start_ns += range.from;
    }
    if run.window.start_unix_us > 0 {
        run.window.start_unix_us = run.window.start_unix_us.saturating_add(range.from.0 / 1000);
    }
    Ok(builder.finish(run))
}

/// Without the waits that are shorter than `min`, which become a loss.
pub fn at_least(mut profile: Profile, min: Nanos) -> Result<Profile, Failure> {
    if matches!(&profile.run.source, Source::Plan(plan) if plan.min() >= min) {
        return Ok(profile);
    }
    if profile.is_path() {
        return Err(Failure::new(
            "a critical path has no waits that --min could leave out",
            "trace with xprof why --min",
        ));
    }
    let is_wait = |sample: &Sample| !matches!(sample.label, Label::OnCpu | Label::Unknown);
    let (waits, others): (Vec<SingleWait>, _) =
        take(&mut profile.timeline).into_iter().partition(|it| is_wait(profile.sample(it.0)));
    check_has_all(&profile, &waits, min)?;
    profile.timeline = others;
    profile.losses.retain(|loss| loss.kind != LossKind::NotInTimeline);

    let mut builder = ProfileBuilder::default();
    let mut copier = Copier::new(&profile, &mut builder);
    let (mut ids, mut left_out) = (Vec::new(), Tally::default());
    for sample @ Sample { tally, .. } in &profile.samples {
        let subject = (!is_wait(sample)).then(|| copier.subject(sample));
        ids.push(subject.map(|subject| copier.to.keep(subject, tally)));
        if is_wait(sample) {
            left_out.merge(&Tally::untimed(tally.count, tally.total_ns));
        }
    }
    for SingleWait(id, start, length) in waits.into_iter().filter(|wait| wait.2 >= min) {
        copier.copy_single(profile.sample(id), Span(start, length));
        left_out = Tally::untimed(left_out.count.saturating_sub(1), left_out.total_ns - length);
    }
    copier.copy_rest(|id| ids[id.0 as usize], Nanos::ZERO);
    builder.lose(LossKind::BelowMinimum, left_out.count, left_out.total_ns);
    Ok(builder.finish(profile.run))
}

/// Whether `waits`, which are the timeline's, include every one that lasted `min`.
fn check_has_all(profile: &Profile, waits: &[SingleWait], min: Nanos) -> Result<(), Failure> {
    let fix = "trace with --min, or with --timeline";
    if !profile.run.detail.timeline {
        return Err(Failure::new("it has no single waits, which --min needs", fix));
    }
    if !profile.losses.iter().any(|loss| loss.kind == LossKind::NotInTimeline) {
        return Ok(());
    }
    let shortest = waits.iter().map(|wait| wait.2).min().unwrap_or(Nanos::MAX);
    match profile.run.sampling.is_some_and(|it| it.skipped > 0) {
        true => Err(Failure::new(
            "under --overhead its timeline lacks waits that --min needs",
            "trace with --min",
        )),
        false if shortest < min => Ok(()),
        false => Err(Failure::new(
            format!("its timeline has only the waits above {shortest}"),
            "raise --min above that, or trace with --min",
        )),
    }
}
