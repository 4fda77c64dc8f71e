//! Joins the parts of a wait that the seams of `--every` have cut.
//!
//! A wait that reaches the end of an interval is taken out of its sample, and stays open. If the next
//! interval follows at once, and begins with a wait of the same thread and label, the two are one wait.

use foldhash::HashMap;
use xprof_core::{
    Label, Nanos, Profile, ProfileBuilder, SingleWait, State, Subject, Tally, ThreadIdentity,
};

use crate::copier::Copier;

/// The wall clock may be adjusted by this much between two intervals that follow at once.
const CLOCK_SLACK: Nanos = Nanos(1_000_000);

/// A wait that has been taken out of its sample.
pub struct Part {
    wait: SingleWait,
    /// The time that went with it. A share of blame stays where it is.
    time: Nanos,
    thread: ThreadIdentity,
}

struct Open {
    subject: Subject,
    /// From the start of the merged window.
    start: Nanos,
    length: Nanos,
    time: Nanos,
    /// Whether the merged profile is to have it as a single wait.
    is_in_timeline: bool,
}

#[derive(Default)]
pub struct Seams {
    open: HashMap<(ThreadIdentity, Label), Open>,
    /// When the latest profile ended, since 1970.
    end: Option<Nanos>,
}

/// Whether the profile's window begins as one that ended at `end` does.
fn follows(profile: &Profile, end: Nanos) -> bool {
    let window = profile.run.window.on_the_clock();
    window.is_some_and(|it| it.from.0.abs_diff(end.0) <= CLOCK_SLACK.0)
}

/// Takes the waits that touch an end of the window out of the profile.
pub fn take_parts(profile: &mut Profile) -> Vec<Part> {
    let Profile { run, samples, threads, timeline, .. } = profile;
    let mut parts = Vec::new();
    timeline.retain(|&wait @ SingleWait(id, start, length)| {
        let sample = &mut samples[id.0 as usize];
        let is_at_edge = start == Nanos::ZERO || start + length == run.window.length_ns;
        let can_be_cut = matches!(sample.label, Label::OffCpu(_) | Label::Lock(_))
            && run.window.on_the_clock().is_some();
        let Some(thread) = sample.thread.filter(|_| is_at_edge && can_be_cut) else { return true };
        if !sample.tally.uncount(length) {
            return true;
        }
        let is_divided =
            sample.context.waker.is_some() || sample.label == Label::OffCpu(State::Runnable);
        let time = if is_divided { Nanos::ZERO } else { length.min(sample.tally.total_ns) };
        sample.tally.total_ns = sample.tally.total_ns - time;
        parts.push(Part { wait, time, thread: threads[thread.0 as usize].identity() });
        false
    });
    parts
}

impl Open {
    fn close(self, builder: &mut ProfileBuilder) {
        let id =
            builder.keep(self.subject, &Tally { total_ns: self.time, ..Tally::of(self.length) });
        if self.is_in_timeline {
            builder.add_to_timeline(SingleWait(id, self.start, self.length));
        }
    }
}

impl Seams {
    /// Adds the `parts` of the copier's profile, whose window begins at `offset` in the merged one.
    pub fn add(&mut self, parts: Vec<Part>, copier: &mut Copier, offset: Nanos) {
        let profile = copier.from;
        if !self.end.is_some_and(|end| follows(profile, end)) {
            self.close_all(copier.to);
        }
        let mut earlier = std::mem::take(&mut self.open);
        for Part { wait: SingleWait(id, start, length), time, thread } in parts {
            let subject = copier.subject(profile.sample(id));
            let key = (thread, subject.label.clone());
            let is_in_timeline = profile.run.detail.timeline || offset + start == Nanos::ZERO;
            let mut open = Open { subject, start: offset + start, length, time, is_in_timeline };
            if let Some(first) = (start == Nanos::ZERO).then(|| earlier.remove(&key)).flatten() {
                (open.length, open.time) = (first.length + length, first.time + time);
                (open.start, open.is_in_timeline) = (first.start, first.is_in_timeline);
            }
            let ended = match start + length == profile.run.window.length_ns {
                true => self.open.insert(key, open),
                false => Some(open),
            };
            ended.into_iter().for_each(|it| it.close(copier.to));
        }
        close_in_order(earlier, copier.to);
        self.end = profile.run.window.on_the_clock().map(|it| it.to);
    }

    /// For the end of the merged window, which may be a seam again.
    pub fn finish(mut self, builder: &mut ProfileBuilder) {
        self.open.values_mut().for_each(|open| open.is_in_timeline = true);
        self.close_all(builder);
    }

    pub fn close_all(&mut self, builder: &mut ProfileBuilder) {
        close_in_order(std::mem::take(&mut self.open), builder);
    }
}

/// The same files then always give the same recording.
fn close_in_order(open: HashMap<(ThreadIdentity, Label), Open>, builder: &mut ProfileBuilder) {
    let mut open = Vec::from_iter(open);
    open.sort_by(|a, b| a.0.cmp(&b.0));
    open.into_iter().for_each(|(_, it)| it.close(builder));
}
