//! The page's lines of folded text, and the samples from which it weighs them again for a selection.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;
use xprof_core::{Profile, Sample};

use super::palette::Palette;
use crate::View;
use crate::diff::StackChange;
use crate::findings::{Class, Findings};
use crate::fold::{Line, labels};
use crate::functions::{counted_stack, own_position};
use crate::measure::Measure;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stacks<'a> {
    names: IndexSet<&'a str, RandomState>,
    /// For each stack: how many frames it shares with the one before, how many more it has, and those.
    frames: Vec<usize>,
    kinds: Vec<usize>,
    weights: Vec<u64>,
    /// Of a comparison.
    before: Vec<u64>,
    /// For each stack: where the frames that count as functions begin, their number, and which has the
    /// weight as its own. Empty for a comparison.
    functions: Vec<usize>,
    /// How many root frames come from `--group-by`.
    groups: usize,
    /// Whether the time counts for the frames after `--`, as it does for a connection's handler.
    counts_culprits: bool,
    #[serde(skip)]
    previous: Vec<&'a str>,
}

/// Where the sample's functions are among the `length` frames of its line. A handler's come leaf first.
fn function_frames(profile: &Profile, sample: &Sample, length: usize) -> [usize; 3] {
    let depth = |stack: xprof_core::StackId| profile.stacks[stack.0 as usize].len();
    let (count, own) = (depth(counted_stack(sample)), own_position(profile, sample).unwrap_or(0));
    if sample.handler().is_some() {
        return [length - 1 - count, count, count.saturating_sub(own + 1)];
    }
    let blame = sample.context.waker.as_ref().map_or(0, |waker| depth(waker.stack) + 2);
    [length.saturating_sub(blame + labels(sample).len() + count), count, own]
}

impl<'a> Stacks<'a> {
    pub fn of(
        profile: &Profile,
        view: &View,
        lines: &'a [Line],
        palette: &Palette,
        measure: &Measure,
    ) -> Self {
        let mut stacks = Self { groups: view.group_by.len(), ..Self::default() };
        for line in lines {
            stacks.add(&line.frames, line.sample, palette, measure.exact(&line.tally));
            stacks.functions.extend(function_frames(profile, line.sample, stacks.previous.len()));
        }
        stacks
    }

    pub fn of_changes(view: &View, lines: &'a [StackChange], palette: &Palette) -> Self {
        let mut stacks = Self { groups: view.group_by.len(), ..Self::default() };
        for StackChange { change, sample, .. } in lines {
            stacks.add(&change.name, sample, palette, change.after);
            stacks.before.push(change.before);
        }
        stacks
    }

    fn add(&mut self, frames: &'a str, sample: &Sample, palette: &Palette, weight: u64) {
        let names: Vec<&str> = frames.split(';').collect();
        let shared = names.iter().zip(&self.previous).take_while(|(a, b)| a == b).count();
        self.frames.extend([shared, names.len() - shared]);
        self.frames.extend(names[shared..].iter().map(|name| self.names.insert_full(name).0));
        self.kinds.push(palette.kind(&sample.label));
        self.weights.push(weight);
        self.counts_culprits |= sample.handler().is_some();
        self.previous = names;
    }
}

/// A column for each field, in the profile's order.
#[derive(Default, Serialize)]
pub struct Samples {
    /// -1 for one without a weight.
    stacks: Vec<i32>,
    weights: Vec<u64>,
    counts: Vec<u64>,
    /// 1 if it is idle, 2 if it is set aside for another reason, and otherwise 0.
    asides: Vec<u8>,
}

impl Samples {
    pub fn of(Findings { profile, measure, classes, .. }: &Findings, lines: &[Line]) -> Self {
        let mut stacks = vec![-1; profile.samples.len()];
        for (at, line) in (0..).zip(lines) {
            line.members.iter().for_each(|id| stacks[id.0 as usize] = at);
        }
        let aside = |class: &Class| match class {
            Class::Running | Class::Waiting => 0,
            Class::Idle => 1,
            Class::Delegated => 2,
        };
        Self {
            stacks,
            weights: profile.samples.iter().map(|it| measure.exact(&it.tally)).collect(),
            counts: profile.samples.iter().map(|it| it.tally.count).collect(),
            asides: classes.iter().map(aside).collect(),
        }
    }
}
