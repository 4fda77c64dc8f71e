//! The page's tables and histograms.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::{Value, json};
use xprof_core::Profile;

use super::palette::Palette;
use crate::findings::Findings;
use crate::functions::Function;
use crate::groups::{Group, QUEUE, TIMES, Table, Tables, Topic, doublings};
use crate::measure::Measure;
use crate::{Comparison, Interval, View, intervals, text};

const MOST_ROWS: usize = 2000;
const MOST_HISTOGRAMS: usize = 6;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    title: String,
    columns: Value,
    rows: Value,
    omitted: usize,
    /// -1 for one that is in no row that is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    row_of_sample: Option<Vec<i16>>,
}

/// `columns` are the names and types of those after the name. One with no value is left out.
fn table(
    topic: &Topic,
    columns: &[(&str, &str)],
    rows: Vec<(&str, Vec<Value>)>,
    all_rows: usize,
) -> Shown {
    let used: Vec<usize> =
        (0..columns.len()).filter(|&at| rows.iter().any(|it| !it.1[at].is_null())).collect();
    let row = |(name, values): &(&str, Vec<Value>)| json!({ "name": text::printable(name), "values": used.iter().map(|&at| values[at].clone()).collect::<Value>() });
    Shown {
        title: topic.title().into(),
        columns: used
            .iter()
            .map(|&at| json!({ "name": columns[at].0, "type": columns[at].1 }))
            .collect(),
        rows: rows.iter().map(row).collect(),
        omitted: all_rows - rows.len(),
        row_of_sample: None,
    }
}

fn of_groups(profile: &Profile, measure: &Measure, all @ Table { topic, groups }: &Table) -> Shown {
    let total = if topic.has_shares() { "share" } else { "weight" };
    let mut columns = vec![("total", total), ("count", "count")];
    columns.extend(
        TIMES.map(|name| (name, "time")).into_iter().chain(QUEUE.map(|name| (name, "count"))),
    );
    let values = |group: &Group| {
        let sums = [Some(measure.exact(&group.sum)), Some(group.sum.count).filter(|&it| it > 0)];
        let times = group.times(measure).map(|time| time.map(|it| it.0));
        sums.into_iter().chain(times).chain(all.queue(profile, group)).map(Value::from).collect()
    };
    let captions = Vec::from_iter(groups.iter().take(MOST_ROWS).map(Group::caption));
    let rows =
        captions.iter().zip(groups).map(|(caption, group)| (caption.as_str(), values(group)));
    let mut table = table(topic, &columns, rows.collect(), groups.len());
    if topic.has_shares() {
        let mut row_of_sample = vec![-1; profile.samples.len()];
        for (row, group) in (0..).zip(groups.iter().take(MOST_ROWS)) {
            group.members.iter().for_each(|id| row_of_sample[id.0 as usize] = row);
        }
        table.row_of_sample = Some(row_of_sample);
    }
    table
}

fn of_intervals(all: &[Interval]) -> Shown {
    let zone = intervals::local_time(all[0].span.from, "%Z");
    let names = intervals::starts(all)
        .into_iter()
        .zip(all)
        .map(|(start, it)| format!("{start} {zone}  {}", it.place));
    let names = Vec::from_iter(names.take(MOST_ROWS));
    let rows = names
        .iter()
        .zip(all)
        .map(|(name, it)| (name.as_str(), vec![it.waiting.0.into(), it.running.0.into()]));
    table(
        &Topic::Keys("interval".into()),
        &[("waiting", "bar"), ("running", "bar")],
        rows.collect(),
        all.len(),
    )
}

/// Half of the rows are those with the most of their own, and half those with the most in all.
fn of_functions(functions: &[Function]) -> Shown {
    let (own, rest) = functions.split_at(functions.len().min(MOST_ROWS / 2));
    let mut rest: Vec<&Function> = rest.iter().collect();
    rest.sort_by_key(|function| Reverse(function.total));
    let shown = own.iter().chain(rest).take(MOST_ROWS);
    let rows = shown.map(|it| (&*it.name, vec![it.own.into(), it.total.into()])).collect();
    table(&Topic::Function, &[("own", "share"), ("total", "share")], rows, functions.len())
}

pub fn of_profile(
    Findings { profile, measure, waiting, running, .. }: &Findings,
    palette: &Palette,
    view: &View,
    functions: &[Function],
) -> (Vec<Shown>, Vec<Value>) {
    let mut all = Tables { profile, measure }.all(view);
    let has_names = all.iter().any(|table| matches!(table.topic, Topic::Lock | Topic::Listener));
    all.retain(|table| !(has_names && table.topic == Topic::State));
    all.retain(|table| table.topic != Topic::Process || table.groups.len() > 1);
    let timed = all.iter().filter(|it| {
        matches!(it.topic, Topic::Lock | Topic::HeldLock | Topic::Listener | Topic::State)
    });
    let histograms = timed.flat_map(|table| {
        let groups = table.groups.iter().filter(|group| !group.sum.histogram.is_empty());
        let kinds = groups.map(|group| (group, palette.kind_in(&table.topic, &group.name)));
        let main = kinds.filter(|(_, kind)| table.topic != Topic::Lock || palette.is_main(*kind));
        main.take(MOST_HISTOGRAMS).map(|(group, kind)| {
            let held = if table.topic == Topic::HeldLock { "held: " } else { "" };
            let name = text::printable(&format!("{held}{}", group.name));
            let [.., p50, p99] = group.times(measure);
            json!({ "name": name, "kind": kind, "rows": doublings(&group.sum), "p50": p50, "p99": p99 })
        })
    });
    let mut tables: Vec<Shown> = all.iter().map(|it| of_groups(profile, measure, it)).collect();
    if !functions.is_empty() {
        let general = all.iter().position(|it| it.topic.is_general());
        tables.insert(general.unwrap_or(all.len()), of_functions(functions));
    }
    let mut places = [waiting, running];
    places.sort_by_key(|table| Reverse(measure.sum(table.groups.iter().map(|it| &it.sum))));
    let places = places
        .into_iter()
        .filter(|it| !it.groups.is_empty())
        .map(|it| of_groups(profile, measure, it));
    let intervals = (!view.intervals.is_empty()).then(|| of_intervals(&view.intervals));
    (intervals.into_iter().chain(places).chain(tables).collect(), histograms.collect())
}

pub fn of_comparison(comparison: &Comparison) -> Vec<Shown> {
    let columns = [("change", "change"), ("before", "weight"), ("after", "weight")];
    let tables = comparison.tables.iter().filter(|changes| !changes.rows.is_empty());
    let of_changes = |changes: &crate::diff::Changes| {
        let rows = changes.rows.iter().take(MOST_ROWS).map(|row| {
            (&*row.name, vec![(row.growth() as f64).into(), row.before.into(), row.after.into()])
        });
        table(&changes.topic, &columns, rows.collect(), changes.rows.len())
    };
    tables.map(of_changes).collect()
}
