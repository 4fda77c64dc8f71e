//! The summary's tables as one CSV table, whose first column says which each row is from.

use std::io::{self, Write};

use xprof_core::{Nanos, Profile};

use crate::findings::Findings;
use crate::functions::functions;
use crate::groups::{QUEUE, TIMES, Tables, Topic};
use crate::measure::Measure;
use crate::{View, culprits, text};

const FIRST: [&str; 7] = ["table", "name", "unit", "total", "percent", "own", "count"];

/// A spreadsheet would run a cell that starts like a formula.
pub fn cell(name: &str) -> String {
    let name = text::printable(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}

/// Short rows are filled to the width of the first.
pub fn write_rows(rows: Vec<Vec<String>>, out: &mut dyn Write) -> io::Result<()> {
    let (width, mut csv) = (rows.first().map_or(0, Vec::len), csv::Writer::from_writer(Vec::new()));
    for mut row in rows {
        row.resize(width, String::new());
        csv.write_record(row)?;
    }
    out.write_all(&csv.into_inner().map_err(|error| error.into_error())?)
}

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let measure = &Measure::of(profile, view);
    let all = Nanos(measure.sum(profile.samples.iter().map(|it| &it.tally)));
    let start = |table: &str, name: &str, total: u64, has_share: bool| {
        let percent = has_share.then(|| format!("{:.2}", Nanos(total).percent_of(all)));
        vec![
            table.into(),
            cell(name),
            cell(&measure.unit),
            measure.precise(total),
            percent.unwrap_or_default(),
        ]
    };
    let number = |number: Option<u64>| number.map_or(String::new(), |it| it.to_string());
    let head = FIRST.map(String::from).into_iter().chain(TIMES.map(|it| format!("{it}_ns")));
    let mut rows = vec![
        head.chain(QUEUE.map(|it| it.replace(' ', "_"))).collect(),
        start("all", "", all.0, true),
    ];
    let findings = Findings::of(profile, measure);
    for table in
        (Tables { profile, measure }).all(view).iter().chain([&findings.waiting, &findings.running])
    {
        let topic = &table.topic;
        for group in &table.groups {
            let name = if matches!(topic, Topic::Titled | Topic::Waiting) {
                group.caption()
            } else {
                group.name.clone()
            };
            let mut row =
                start(topic.title(), &name, measure.exact(&group.sum), topic.has_shares());
            row.extend([String::new(), number(Some(group.sum.count).filter(|&it| it > 0))]);
            row.extend(group.times(measure).map(|time| number(time.map(|it| it.0))));
            row.extend(table.queue(profile, group).map(number));
            rows.push(row);
        }
    }
    for it in &profile.standstills {
        let (table, none) = (if it.is_deadlock { "deadlock" } else { "held up" }, String::new);
        let sentence = cell(&culprits::standstill(&findings.places, it, str::to_owned));
        rows.push(vec![
            table.into(),
            sentence,
            none(),
            none(),
            none(),
            none(),
            it.waiters.to_string(),
        ]);
    }
    for function in functions(profile, measure) {
        let row = start(Topic::Function.title(), &function.name, function.total, true);
        rows.push([row, vec![measure.precise(function.own)]].concat());
    }
    for loss in &profile.losses {
        let time = (measure.is_time() && loss.total_ns > Nanos::ZERO).then_some(loss.total_ns.0);
        let (unit, time) =
            time.map(|it| (measure.unit.clone(), measure.precise(it))).unwrap_or_default();
        let (what, count, none) = (loss.kind.explain().0, loss.count.to_string(), String::new);
        rows.push(vec!["loss".into(), what.into(), unit, time, none(), none(), count]);
    }
    write_rows(rows, out)
}
