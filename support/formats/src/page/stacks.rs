//! The page's lines of folded text, and the samples from which it weighs them again for a selection.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;
use xprof_core::{Profile, Sample};

use super::palette::Palette;
use crate::findings::{Class, Findings};
use crate::fold::{Lines, labels};
use crate::functions::{counted_stack, own_position};
use crate::measure::Measure;
use crate::{Comparison, View};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stacks<'a> {
    names: IndexSet<&'a str, RandomState>,
    /// For each stack: how many frames it shares with the one before, how many more it has, and those.
    frames: Vec<u32>,
    kinds: Vec<u8>,
    weights: Vec<u64>,
    /// Of a comparison.
    before: Vec<u64>,
    /// For each stack: where the frames that count as functions begin, their number, and which has the
    /// weight as its own. Empty for a comparison.
    functions: Vec<u32>,
    /// How many root frames come from `--group-by`.
    groups: usize,
    /// Whether the time counts for the frames after `--`, as it does for a connection's handler.
    counts_culprits: bool,
    #[serde(skip)]
    previous: Vec<u32>,
    /// The position in `names` of each of the lines' pieces.
    #[serde(skip)]
    by_piece: Vec<u32>,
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
    fn new(view: &View, lines: &'a Lines) -> Self {
        let mut names = IndexSet::default();
        let by_piece = lines.names().map(|name| names.insert_full(name).0 as u32).collect();
        Self { names, by_piece, groups: view.group_by.len(), ..Self::default() }
    }

    pub fn of(
        profile: &Profile,
        view: &View,
        lines: &'a Lines,
        palette: &Palette,
        measure: &Measure,
    ) -> Self {
        let mut stacks = Self::new(view, lines);
        for (line, weight) in with_weight(lines, measure) {
            stacks.add(lines, line, palette, weight);
            let frames = function_frames(profile, lines.first(line).1, stacks.previous.len());
            stacks.functions.extend(frames.map(|it| it as u32));
        }
        stacks
    }

    pub fn of_changes(comparison: &Comparison, lines: &'a Lines, palette: &Palette) -> Self {
        let mut stacks = Self::new(&comparison.view, lines);
        let all = (0..lines.len()).map(|line| (line, comparison.weights(lines, line)));
        for (line, [before, after]) in all.filter(|it| it.1 != [0, 0]) {
            stacks.add(lines, line, palette, after);
            stacks.before.push(before);
        }
        stacks
    }

    fn add(&mut self, lines: &Lines, line: usize, palette: &Palette, weight: u64) {
        let (names, sample) = (lines.pieces(line).map(|it| self.by_piece[it]), lines.first(line).1);
        let shared = names.clone().zip(&self.previous).take_while(|(a, b)| a == *b).count();
        self.frames.extend([shared, names.len() - shared].map(|it| it as u32));
        self.previous.truncate(shared);
        self.previous.extend(names.skip(shared));
        self.frames.extend(&self.previous[shared..]);
        self.kinds.push(palette.kind(&sample.label) as u8);
        self.weights.push(weight);
        self.counts_culprits |= sample.handler().is_some();
    }
}

fn with_weight(lines: &Lines, measure: &Measure) -> impl Iterator<Item = (usize, u64)> {
    (0..lines.len()).map(|line| (line, lines.weight(line, 0, measure))).filter(|it| it.1 > 0)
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
    pub fn of(Findings { profile, measure, classes, .. }: &Findings, lines: &Lines) -> Self {
        let mut stacks = vec![-1; profile.samples.len()];
        for (at, (line, _)) in (0..).zip(with_weight(lines, measure)) {
            lines.members(line).for_each(|(_, sample)| stacks[sample] = at);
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
