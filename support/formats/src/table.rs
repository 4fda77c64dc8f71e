//! The summary's table of groups: how often, how long, and how unevenly each one waited.

use crate::groups::{Group, TIMES, Table};
use crate::measure::Measure;
use crate::{View, text};

const ROWS: usize = 12;

/// The groups with the most time, and the rest as one. Empty if there are no groups.
pub fn lines(Table { topic, mut groups }: Table, measure: &Measure, view: &View) -> Vec<String> {
    if groups.len() > ROWS + 1 {
        let rest = groups.split_off(ROWS);
        groups.push(Group::of_all(format!("({} others)", rest.len()), rest));
    }
    let line = |sums: [String; 2], times: [String; 5], name: &str| {
        let cells: String = sums.iter().chain(&times).map(|cell| format!(" {cell:>9}")).collect();
        let room = text::room_after(&cells, view.width);
        format!("{cells}  {}", text::shortened(name, room))
    };
    let row = |group: &Group| {
        let times = group.times(measure).map(|time| time.map_or("-".into(), |it| it.to_string()));
        line(
            [group.sum.count.to_string(), measure.total(group.sum.total_ns)],
            times,
            &group.caption(),
        )
    };
    let head = || line(["count", "total"].map(Into::into), TIMES.map(Into::into), topic.title());
    (!groups.is_empty()).then(head).into_iter().chain(groups.iter().map(row)).collect()
}
