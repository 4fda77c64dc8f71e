//! The weight under each function, and the part of it that is the function's own.

use std::cmp::Reverse;

use indexmap::IndexMap;
use xprof_core::{Frame, FrameId, FrameKind, Profile, Sample, StackId};

use crate::measure::Measure;
use crate::text;

/// Every wait ends in these, so they tell nothing.
const SCHEDULER: [&str; 5] =
    ["finish_task_switch", "__schedule", "schedule", "sched_switch", "mi_switch"];

pub struct Function {
    pub name: String,
    pub own: u64,
    /// With its callees. Recursion counts once.
    pub total: u64,
}

pub fn is_scheduler(frame: &Frame) -> bool {
    frame.kind == FrameKind::Kernel && SCHEDULER.contains(&&*frame.name)
}

/// The stack that a sample's time counts for. That of a connection is its handler's, where that is known.
pub fn counted_stack(sample: &Sample) -> StackId {
    sample.handler().map_or(sample.stack, |handler| handler.stack)
}

/// Where in that stack a sample's own function is: the leaf. For a wait it is the lock's caller, or
/// else the innermost user function, or else the scheduler's caller.
pub fn own_position(profile: &Profile, sample: &Sample) -> Option<usize> {
    let stack = counted_stack(sample);
    let ids = &profile.stacks[stack.0 as usize];
    if let Some(at) = sample.context.caller.and_then(|it| ids.iter().rposition(|&id| id == it)) {
        return Some(at);
    }
    let frames = || ids.iter().map(|id| &profile.frames[id.0 as usize]);
    let leaf = ids.len().checked_sub(1)?;
    if !sample.label.is_wait() && !frames().next_back().is_some_and(is_scheduler) {
        return Some(leaf);
    }
    let user = frames().rposition(|it| !matches!(it.kind, FrameKind::Kernel | FrameKind::Marker));
    Some(user.or_else(|| frames().rposition(|frame| !is_scheduler(frame))).unwrap_or(leaf))
}

/// A few of a stack's frames from `position` outwards, as `inner < outer`.
pub fn callers(profile: &Profile, stack: &[FrameId], position: usize, most: usize) -> String {
    let frames = stack.iter().take(position + 1).rev().take(most);
    let names: Vec<String> =
        frames.map(|id| text::frame_name(&profile.frames[id.0 as usize])).collect();
    names.join(" < ")
}

/// Those with the most of their own come first.
pub fn functions(profile: &Profile, measure: &Measure) -> Vec<Function> {
    // With the last sample that each was counted in.
    let mut sums = IndexMap::<String, (u64, u64, Option<usize>)>::new();
    let position = |frame| {
        let entry = sums.entry(text::frame_name(frame));
        let at = entry.index();
        entry.or_default();
        at
    };
    let positions: Vec<usize> = profile.frames.iter().map(position).collect();
    for (number, sample) in profile.samples.iter().enumerate() {
        let (weight, own) = (measure.exact(&sample.tally), own_position(profile, sample));
        for (at, id) in profile.stacks[counted_stack(sample).0 as usize].iter().enumerate() {
            let sum = &mut sums[positions[id.0 as usize]];
            if own == Some(at) {
                sum.0 = sum.0.saturating_add(weight);
            }
            if sum.2.replace(number) != Some(number) {
                sum.1 = sum.1.saturating_add(weight);
            }
        }
    }
    let used = sums.into_iter().filter(|(_, sum)| sum.1 > 0);
    let mut all: Vec<Function> =
        used.map(|(name, (own, total, _))| Function { name, own, total }).collect();
    all.sort_by(|a, b| {
        (Reverse((a.own, a.total)), &a.name).cmp(&(Reverse((b.own, b.total)), &b.name))
    });
    all
}
