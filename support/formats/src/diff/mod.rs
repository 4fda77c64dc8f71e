//! Two profiles side by side.

mod places;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use xprof_core::{Failure, Nanos, Profile, Quantity, Source};

use crate::fold::Lines;
use crate::functions::{Function, functions};
use crate::groups::{Group, Table, Tables, Topic};
use crate::measure::Measure;
use crate::{Format, View, page, side_by_side, spreadsheet, svg};

/// How BEFORE is scaled to be like AFTER.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Normalise {
    Window,
    Total,
    None,
}

/// Exact weights, those of BEFORE as scaled.
#[derive(Clone, Default)]
pub struct Change {
    pub name: String,
    pub before: u64,
    pub after: u64,
}

impl Change {
    pub fn growth(&self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }
}

/// The largest change first.
pub struct Changes {
    pub topic: Topic,
    pub rows: Vec<Change>,
}

pub struct Comparison<'a> {
    pub(crate) names: [&'a str; 2],
    pub(crate) profiles: [&'a Profile; 2],
    pub(crate) measure: Measure,
    pub(crate) total: Change,
    pub(crate) tables: Vec<Changes>,
    pub(crate) lines: Lines<'a>,
    /// The change in each function's weight, with its callees.
    function_totals: Vec<Change>,
    /// How BEFORE has been scaled.
    normalised: Normalise,
    /// What else bears on the result.
    pub(crate) notes: Vec<String>,
    pub(crate) view: View,
    /// By which each side's weights are multiplied and then divided.
    factors: [(u128, u128); 2],
}

/// A quantity that is not stated may be any.
fn shared_source(names: [&str; 2], [before, after]: [&Profile; 2]) -> Result<Source, Failure> {
    let (one, two) = (&before.run.source, &after.run.source);
    let quantity = match (one.quantity(), two.quantity()) {
        (Quantity::Unstated, it) | (it, Quantity::Unstated) => Some(it),
        (one, two) => (one == two).then_some(one),
    };
    let shared = quantity.zip(one.scale().shared_with(&two.scale()));
    shared.map(|(quantity, scale)| Source::Import { quantity, scale }).ok_or_else(|| {
        Failure::new(
            format!(
                "{} holds {one} and {} holds {two}, which cannot be compared",
                names[0], names[1]
            ),
            "compare two runs of one kind; --input-unit declares a unit that a file does not state",
        )
    })
}

impl<'a> Comparison<'a> {
    pub const FORMATS: [Format; 5] =
        [Format::Summary, Format::Folded, Format::Svg, Format::Html, Format::Csv];

    /// Without `normalise`, totals are compared if a side is a whole command, and otherwise rates.
    pub fn new(
        names: [&'a str; 2],
        profiles: [&'a Profile; 2],
        normalise: Option<Normalise>,
        view: &View,
    ) -> Result<Self, Failure> {
        let source = shared_source(names, profiles)?;
        let has_counts = profiles.iter().all(|profile| Measure::of(profile, view).counts);
        let measure = Measure::new(&source, has_counts, view);
        let decimals = |profile: &Profile| match measure.counts {
            true => 0,
            false => measure.scale.decimals() - profile.run.source.scale().decimals(),
        };
        let factors = profiles.map(|profile| (10u128.pow(decimals(profile)), 1));
        let (total, tables, lines, function_totals, notes) = Default::default();
        let [before, after] =
            profiles.map(|it| it.samples.iter().any(|sample| sample.context.waker.is_some()));
        let (view, normalised) =
            (View { hides_wakers: before != after, ..view.clone() }, Normalise::None);
        let mut it = Self {
            names,
            profiles,
            measure,
            total,
            tables,
            lines,
            function_totals,
            normalised,
            notes,
            view,
            factors,
        };
        if before != after {
            let side = if before { "BEFORE" } else { "AFTER" };
            it.notes.push(format!("Only {side} has culprits, so they are left out of the stacks."));
        }
        let has_command = profiles.iter().any(|it| it.run.is_whole_command);
        it.normalise(normalise.unwrap_or(if has_command {
            Normalise::None
        } else {
            Normalise::Window
        }));
        it.total = it.totals();
        (it.lines, it.tables) = side_by_side(|| Lines::of(&profiles, &it.view), || it.tables());
        let functions = profiles.map(|profile| functions(profile, &it.measure));
        let paired = |weight: fn(&Function) -> u64| {
            let side =
                |all: &Vec<Function>| all.iter().map(|it| (it.name.clone(), weight(it))).collect();
            it.paired(Topic::Function, functions.each_ref().map(side))
        };
        let (own, totals) = (paired(|it| it.own), paired(|it| it.total));
        it.tables.push(own);
        it.function_totals = totals.rows;
        Ok(it)
    }

    fn scaled(&self, side: usize, exact: u64) -> u64 {
        let (times, by) = self.factors[side];
        let scaled = u128::from(exact).saturating_mul(times).saturating_add(by / 2) / by;
        scaled.try_into().unwrap_or(u64::MAX)
    }

    fn totals(&self) -> Change {
        let [before, after] = [0, 1].map(|side| {
            let tallies = self.profiles[side].samples.iter().map(|it| &it.tally);
            self.scaled(side, self.measure.sum(tallies))
        });
        Change { name: "the total".into(), before, after }
    }

    /// Where that cannot be done, totals are compared.
    fn normalise(&mut self, normalise: Normalise) {
        let totals = self.totals();
        let (times, by) = match (normalise, self.profiles.map(Profile::window)) {
            (Normalise::Window, [Some(before @ Nanos(1..)), Some(after @ Nanos(1..))]) => {
                (after.0, before.0)
            }
            (Normalise::Total, _) if totals.before > 0 && totals.after > 0 => {
                (totals.after, totals.before)
            }
            _ => return,
        };
        (self.factors[0], self.normalised) =
            ((self.factors[0].0 * u128::from(times), by.into()), normalise);
    }

    fn paired(&self, topic: Topic, sides: [Vec<(String, u64)>; 2]) -> Changes {
        let mut pairs = BTreeMap::<String, [u64; 2]>::new();
        for (side, weights) in sides.into_iter().enumerate() {
            for (name, weight) in weights {
                let sum = &mut pairs.entry(name).or_default()[side];
                *sum = sum.saturating_add(self.scaled(side, weight));
            }
        }
        let pairs = pairs.into_iter().filter(|(_, pair)| *pair != [0, 0]);
        let mut rows: Vec<Change> =
            pairs.map(|(name, [before, after])| Change { name, before, after }).collect();
        rows.sort_by_key(|row| Reverse(row.growth().abs()));
        Changes { topic, rows }
    }

    fn tables(&self) -> Vec<Changes> {
        let measure = &self.measure;
        let [before, after] = self.profiles.map(|profile| {
            let it = Tables { profile, measure };
            [it.by(&self.view.group_by), it.locks(), it.listeners(), it.states(), it.processes()]
        });
        let weight = |group: Group| (group.name, measure.exact(&group.sum));
        let pair = |(before, after): (Table, Table)| {
            let sides = [before.groups, after.groups];
            self.paired(after.topic, sides.map(|it| it.into_iter().map(weight).collect()))
        };
        let mut tables: Vec<Changes> = before.into_iter().zip(after).map(pair).collect();
        // One state or process alone would repeat the total.
        tables.retain(|table| table.rows.len() > usize::from(table.topic.is_general()));
        tables.dedup_by(|a, b| a.topic == b.topic);
        tables.insert(usize::from(!self.view.group_by.is_empty()).min(tables.len()), self.places());
        tables
    }

    /// Of a line of the two profiles, before and after.
    pub(crate) fn weights(&self, lines: &Lines, line: usize) -> [u64; 2] {
        [0, 1].map(|side| self.scaled(side, lines.weight(line, side, &self.measure)))
    }

    /// The lines that have a weight on either side, each with its change but not its text.
    fn stacks(&self) -> impl Iterator<Item = (usize, Change)> {
        let change = |at| {
            let [before, after] = self.weights(&self.lines, at);
            (before > 0 || after > 0).then(|| (at, Change { name: String::new(), before, after }))
        };
        (0..self.lines.len()).filter_map(change)
    }

    /// A change as a percentage of BEFORE's total. Any growth of nothing is infinite.
    pub(crate) fn percent(&self, change: &Change) -> f64 {
        if change.growth() == 0 {
            0.0
        } else {
            100.0 * change.growth() as f64 / self.total.before as f64
        }
    }

    /// What grew by more than `percent` of BEFORE's total, if anything did: the total itself, or
    /// else the row or stack that grew most.
    pub fn growth_above(&self, percent: f64) -> Option<String> {
        let rows = self
            .tables
            .iter()
            .filter(|table| table.topic != Topic::Place)
            .flat_map(|table| table.rows.iter().map(|row| (table.topic.title(), row)));
        let is_above = |(_, change): &(&str, &Change)| self.percent(change) > percent;
        let stack = self.stacks().max_by_key(|it| it.1.growth());
        let stack = stack.map(|(line, change)| Change { name: self.lines.text(line), ..change });
        let worst =
            stack.iter().map(|it| ("stack", it)).chain(rows).max_by_key(|(_, row)| row.growth());
        let (title, change) = Some(("", &self.total)).filter(is_above).or(worst.filter(is_above))?;
        Some(self.growth_in_words(title, change))
    }

    /// `width` is the terminal's.
    pub fn write(
        &self,
        format: Format,
        width: Option<usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match format {
            Format::Folded => self.stacks().try_for_each(|(line, change)| {
                let [before, after] =
                    [change.before, change.after].map(|it| self.measure.weight(it));
                writeln!(out, "{} {before} {after}", self.lines.text(line))
            }),
            Format::Svg => svg::write_differential(self, out),
            Format::Html => page::write_comparison(self, out),
            Format::Csv => spreadsheet::write_rows(self.rows(), out),
            _ => out.write_all(self.summary(&View { width, ..self.view.clone() }).as_bytes()),
        }
    }
}
