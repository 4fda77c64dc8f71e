//! Makes a profile smaller by merging what matters least: ended threads first, and then the rarest
//! stacks. Every total stays exact.

use std::cmp::Reverse;

use xprof_core::{
    Context, Frame, FrameKind, Label, LossKind, Marker, Nanos, Profile, ProfileBuilder, Sample,
    SampleId, Subject, Thread, ThreadId,
};

use crate::copier::{Copier, FrameIds};
use crate::ended::{self, Replacements};

/// One way to rebuild a profile.
#[derive(Clone, Copy)]
pub struct Step {
    /// How many ended threads keep their own entries, and whether the rest keep their names.
    pub kept_threads: usize,
    pub by_name: bool,
    /// How many user frames a rare stack keeps at its leaf. With 0 it loses all frames, and the name of
    /// its lock. None if all stacks stay.
    pub leaf_frames: Option<usize>,
}

const MERGE_THREADS: Step = Step { kept_threads: 100, by_name: true, leaf_frames: None };
/// Each is tried if the one before it has not saved enough.
const CUT_STACKS: [Step; 3] = [
    Step { leaf_frames: Some(6), ..MERGE_THREADS },
    Step { leaf_frames: Some(2), ..MERGE_THREADS },
    Step { kept_threads: 0, by_name: false, leaf_frames: Some(0) },
];

/// The steps towards a profile of `bytes`. A step holds the old profile and the new one at once. So
/// threads are merged by themselves only if what they share, the stacks and frames, would then fit.
pub fn steps(profile: &Profile, bytes: usize) -> Vec<Step> {
    let frames: usize = profile.frames.iter().map(Frame::bytes).sum();
    let shared = frames + profile.stacks.bytes() + profile.stacks.len() * size_of::<Sample>();
    (shared < bytes).then_some(MERGE_THREADS).into_iter().chain(CUT_STACKS).collect()
}

pub const NOTICE: &str = "The profile was too large for xprof's memory budget, so it is coarser: ended \
     threads are merged by name, and rare stacks if that was not enough. The totals are exact.";

/// What became of a sample.
#[derive(Clone, Copy)]
pub struct Fate {
    pub id: SampleId,
    /// Its single waits no longer fit one thread's lane.
    pub lost_its_thread: bool,
    /// Its stack was cut for the first time.
    pub lost_its_callers: bool,
}

pub struct Rebuilt {
    pub builder: ProfileBuilder,
    /// Both are by the old ids.
    pub samples: Vec<Fate>,
    pub threads: Vec<ThreadId>,
}

/// Whether each sample is among the heaviest, which take at most `bytes` with their stacks and frames.
fn heaviest(profile: &Profile, mut bytes: usize) -> Vec<bool> {
    let mut order = Vec::from_iter(0..profile.samples.len() as u32);
    order.sort_unstable_by_key(|&at| (Reverse(profile.samples[at as usize].tally.total_ns), at));
    let (mut is_kept, mut is_paid) = (vec![false; order.len()], vec![false; profile.frames.len()]);
    for at in order {
        let sample = &profile.samples[at as usize];
        let stacks =
            [sample.stack].into_iter().chain(sample.context.waker.iter().map(|it| it.stack));
        let frames = stacks.flat_map(|stack| &profile.stacks[stack.0 as usize]).map(|id| {
            let is_new = !std::mem::replace(&mut is_paid[id.0 as usize], true);
            size_of_val(id) + if is_new { profile.frames[id.0 as usize].bytes() } else { 0 }
        });
        let query = sample.context.query.map_or(0, |id| profile.queries[id.0 as usize].len());
        let Some(left) = bytes.checked_sub(sample.bytes() + query + frames.sum::<usize>()) else {
            break;
        };
        (bytes, is_kept[at as usize]) = (left, true);
    }
    is_kept
}

/// The sample under `[merged]` and its innermost frames, and whether it was not there before.
fn shortened(copier: &mut Copier, sample: &Sample, leaf_frames: usize) -> (Subject, bool) {
    let profile = copier.from;
    let stack = &profile.stacks[sample.stack.0 as usize];
    let frames = || profile.frames_of(sample.stack);
    let was_merged = frames().next().is_some_and(|root| root.name == Marker::Merged.name());
    let user = frames().take_while(|frame| frame.kind != FrameKind::Kernel).count();
    let first = match leaf_frames {
        0 => stack.len(),
        _ => user.saturating_sub(leaf_frames).max(was_merged.into()),
    };
    let mut ids = vec![copier.to.marker(Marker::Merged)];
    ids.extend(stack[first..].iter().map(|&id| copier.frame(id)));
    let Context { queued_before_start, never_accepted, is_idle, is_throttled, .. } = sample.context;
    let subject = Subject {
        thread: sample.thread.map(|id| copier.thread(id)),
        stack: copier.to.stack(&ids),
        label: match &sample.label {
            Label::Lock(_) if leaf_frames == 0 => Label::Lock("?".into()),
            label => label.clone(),
        },
        context: Context {
            wait_event: sample.context.wait_event.clone(),
            via: sample.context.via.clone().filter(|_| leaf_frames > 0),
            queued_before_start,
            never_accepted,
            is_idle,
            is_throttled,
            ..Context::default()
        },
    };
    (subject, !was_merged)
}

impl Step {
    /// Aims at a profile of `bytes`. The caller counts the loss of the stacks that were cut.
    pub fn apply(
        self,
        profile: &Profile,
        has_ended: &dyn Fn(&Thread) -> bool,
        bytes: usize,
        frame_ids: FrameIds,
    ) -> Rebuilt {
        let replacements: Replacements =
            ended::replacements(profile, has_ended, self.kept_threads, self.by_name);
        let is_replaced = Vec::from_iter(replacements.iter().map(Option::is_some));
        let mut builder = ProfileBuilder::default();
        let mut copier = Copier::new(profile, &mut builder);
        if frame_ids == FrameIds::Stay {
            copier.copy_frames();
        }
        let thread = |(id, replacement)| match replacement {
            Some(merged) => copier.replace_thread(id, merged),
            None => copier.thread(id),
        };
        let threads = (0..).map(ThreadId).zip(replacements).map(thread).collect();
        let cut = self.leaf_frames.map(|frames| (frames, heaviest(profile, bytes / 4 * 3)));
        let copy = |(at, sample): (usize, &Sample)| {
            let (subject, lost_its_callers) = match &cut {
                Some((frames, is_kept)) if !is_kept[at] => shortened(&mut copier, sample, *frames),
                _ => (copier.subject(sample), false),
            };
            let lost_its_thread = sample.thread.is_some_and(|id| is_replaced[id.0 as usize]);
            Fate { id: copier.to.keep(subject, &sample.tally), lost_its_thread, lost_its_callers }
        };
        let samples: Vec<Fate> = profile.samples.iter().enumerate().map(copy).collect();
        let in_timeline =
            |id: SampleId| Some(samples[id.0 as usize]).filter(|it| !it.lost_its_thread);
        copier.copy_rest(|id| Some(in_timeline(id)?.id), Nanos::ZERO);
        Rebuilt { builder, samples, threads }
    }
}

impl Rebuilt {
    /// Counts the loss of those samples of `old` that were cut and are `counted`.
    pub fn count_cuts(&mut self, old: &Profile, counted: impl Fn(&Sample) -> bool) {
        for (sample, fate) in old.samples.iter().zip(&self.samples) {
            if fate.lost_its_callers && counted(sample) {
                self.builder.lose(LossKind::Merged, sample.tally.count, sample.tally.total_ns);
            }
        }
    }
}

/// For a finished profile, in which every thread counts as ended.
fn take_step(step: Step, profile: &Profile, bytes: usize) -> ProfileBuilder {
    let mut rebuilt = step.apply(profile, &|_| true, bytes, FrameIds::MayChange);
    rebuilt.count_cuts(profile, |_| true);
    rebuilt.builder.notice(NOTICE);
    rebuilt.builder
}

/// A copy of `profile` that takes about `bytes` at most.
pub fn coarsened(profile: &Profile, bytes: usize) -> ProfileBuilder {
    let steps = steps(profile, bytes);
    let mut builder = take_step(steps[0], profile, bytes);
    for &step in &steps[1..] {
        if builder.bytes() > bytes {
            builder = take_step(step, &builder.finish(profile.run.clone()), bytes);
        }
    }
    builder
}
