//! The summary's table of groups: how often, how long, and how unevenly each one waited.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use xprof_core::{Nanos, Profile, Sample, Tally, percentile};

use crate::{View, text};

const ROWS: usize = 12;
const COLUMNS: [&str; 7] = ["count", "total", "mean", "min", "max", "p50", "p99"];

/// The groups with the most time, and the rest as one. Empty if no sample is in a group.
pub fn table(
    profile: &Profile,
    view: &View,
    title: &str,
    group_of: impl Fn(&Sample) -> Option<String>,
) -> Vec<String> {
    let mut groups = BTreeMap::<String, Vec<&Tally>>::new();
    for sample in &profile.samples {
        if let Some(name) = group_of(sample) {
            groups.entry(name).or_default().push(&sample.tally);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_cached_key(|(_, tallies)| Reverse(view.unit.exact(&sum(tallies))));
    if groups.len() > ROWS + 1 {
        let rest = groups.split_off(ROWS);
        let name = format!("({} others)", rest.len());
        groups.push((name, rest.into_iter().flat_map(|(_, tallies)| tallies).collect()));
    }
    let line = |cells: [String; 7], name: &str| {
        let cells: String = cells.iter().map(|cell| format!(" {cell:>9}")).collect();
        // On a narrow terminal the line wraps rather than lose the name.
        let room = view.width.map(|width| width.saturating_sub(cells.chars().count() + 2).max(40));
        format!("{cells}  {}", text::shortened(name, room))
    };
    let head = (!groups.is_empty()).then(|| line(COLUMNS.map(Into::into), title));
    head.into_iter()
        .chain(groups.iter().map(|(name, tallies)| line(cells(tallies), name)))
        .collect()
}

fn sum(tallies: &[&Tally]) -> Tally {
    let mut sum = Tally::default();
    tallies.iter().for_each(|tally| sum.merge(tally));
    sum
}

fn cells(tallies: &[&Tally]) -> [String; 7] {
    let sum = sum(tallies);
    let timed = |time: Nanos| (!sum.histogram.is_empty()).then_some(time);
    let times = [
        Some(sum.total_ns),
        sum.total_ns.0.checked_div(sum.count).map(Nanos),
        timed(sum.min_ns),
        timed(sum.max_ns),
        percentile(tallies, 50.0),
        percentile(tallies, 99.0),
    ];
    let [total, mean, min, max, p50, p99] =
        times.map(|time| time.map_or("-".into(), |time| time.to_string()));
    [sum.count.to_string(), total, mean, min, max, p50, p99]
}
