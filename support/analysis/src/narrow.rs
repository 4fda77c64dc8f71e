//! A part of a profile.

use xprof_core::{
    Failure, Label, LossKind, Nanos, Profile, ProfileBuilder, SingleWait, Span, StackId, Tally,
    ThreadId, TimeRange,
};

use crate::copier::Copier;

/// What a filter judges a sample or a hold by.
pub struct Candidate<'a> {
    pub thread: Option<ThreadId>,
    pub stack: StackId,
    pub label: &'a Label,
}

/// The samples and holds that are `wanted`, and only the frames and threads that they use.
pub fn filtered(profile: &Profile, wanted: impl Fn(Candidate) -> bool) -> Profile {
    let mut builder = ProfileBuilder::default();
    let mut copier = Copier::new(profile, &mut builder);
    let mut ids = Vec::new();
    for sample in &profile.samples {
        let (thread, stack, label) = (sample.thread, sample.stack, &sample.label);
        ids.push(wanted(Candidate { thread, stack, label }).then(|| {
            let subject = copier.subject(sample);
            copier.to.keep(subject, &sample.tally)
        }));
    }
    for hold in &profile.holds {
        let label = &Label::Lock(hold.lock.clone());
        if wanted(Candidate { thread: Some(hold.thread), stack: hold.stack, label }) {
            let hold = copier.hold(hold);
            copier.to.add_hold(hold);
        }
    }
    copier.copy_standstills();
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
    for &SingleWait(sample, start, length) in &profile.timeline {
        if let Some(Span(start, length)) = range.clip(Span(start, length)) {
            let subject = copier.subject(&profile.samples[sample.0 as usize]);
            let id = copier.to.keep(subject, &Tally::of(length));
            copier.to.add_to_timeline(SingleWait(id, start, length));
        }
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
    (run.window.length_ns, run.cost) = (length, None);
    if run.window.start_unix_us > 0 {
        run.window.start_unix_us = run.window.start_unix_us.saturating_add(range.from.0 / 1000);
    }
    Ok(builder.finish(run))
}
