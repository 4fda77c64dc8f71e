//! The summary's tables.

use xprof_core::{Nanos, Quantity, SampleId, counted};

use crate::findings::{Class, Findings};
use crate::grid::Grid;
use crate::groups::{Group, TIMES, Table, Tables, Topic};
use crate::{GroupBy, View, intervals, text};

/// A row with a smaller share is shown only with `--top` or `-v`.
pub const LEAST_PERCENT: f64 = 0.5;
/// The same for a whole table.
const LEAST_TABLE_PERCENT: f64 = 2.0;
const BAR_WIDTH: f64 = 10.0;

pub fn percent(percent: f64) -> String {
    format!("{percent:.1}%")
}

struct Printer<'a, 'b> {
    findings: &'a Findings<'b>,
    view: &'a View,
}

/// In the order in which they are shown. Some are empty.
pub fn all(findings: &Findings, view: &View) -> Vec<Vec<String>> {
    let (printer, profile) = (Printer { findings, view }, findings.profile);
    let (tables, quantity) =
        (Tables { profile, measure: &findings.measure }, profile.run.source.quantity());
    let of_plan = match quantity {
        Quantity::LockWait => Some(tables.locks()),
        Quantity::AcceptLatency if profile.listeners.is_empty() => Some(tables.listeners()),
        _ => None,
    };
    let asked = tables.by(&view.group_by);
    let callers = (quantity == Quantity::LockWait && view.is_verbose).then(|| tables.callers());
    let details = [tables.culprits(), printer.objects(&tables), tables.wait_events()];
    let details = callers.into_iter().chain(details).chain(tables.holds());
    let unasked = |table: Table| (table.topic != asked.topic).then(|| printer.groups(&table));

    let has_places = quantity != Quantity::AcceptLatency || profile.run.detail.blame;
    let mut places = [&findings.waiting, &findings.running];
    if findings.weight_of(Class::Running) > findings.weight_of(Class::Waiting) {
        places.reverse();
    }
    let mut all = vec![printer.intervals(), printer.groups(&asked)];
    all.extend(of_plan.and_then(unasked));
    all.extend(places.into_iter().filter(|_| has_places).map(|table| printer.places(table)));
    all.extend(details.filter_map(unasked));
    all.extend(
        (!view.group_by.contains(&GroupBy::Pid) && !profile.is_path()).then(|| printer.processes()),
    );
    all.extend(
        (!matches!(quantity, Quantity::LockWait | Quantity::AcceptLatency))
            .then(|| printer.states(&tables)),
    );
    all
}

impl<'b> Printer<'_, 'b> {
    /// How many of these rows are shown. The rest become one.
    fn shown(&self, weights: impl ExactSizeIterator<Item = u64> + Clone) -> usize {
        let all = Nanos(weights.clone().fold(0, u64::saturating_add));
        let is_shown = |weight: &u64| {
            self.view.shows_small() || Nanos(*weight).percent_of(all) >= LEAST_PERCENT
        };
        let shown = weights.clone().take(self.view.rows()).take_while(is_shown).count();
        if shown + 1 == weights.len() && self.view.top.is_none() { weights.len() } else { shown }
    }

    fn table(
        &self,
        mut grid: Grid,
        groups: &[Group],
        figures: impl Fn(&Group) -> Vec<String>,
    ) -> Vec<String> {
        let weights = groups.iter().map(|it| self.findings.measure.exact(&it.sum));
        let (shown, rest) = groups.split_at(self.shown(weights));
        shown.iter().for_each(|group| grid.add(figures(group), &group.caption()));
        if !rest.is_empty() {
            let others = format!("({})", counted(rest.len() as u64, "other", "others"));
            grid.add(figures(&Group::of_all(String::new(), rest)), &others);
        }
        grid.lines(self.view.columns())
    }

    fn is_slight(&self, groups: &[Group]) -> bool {
        let weight = self.findings.measure.sum(groups.iter().map(|it| &it.sum));
        self.findings.share(weight) < LEAST_TABLE_PERCENT
    }

    fn places(&self, table: &Table) -> Vec<String> {
        let Findings { profile, measure, .. } = self.findings;
        let (amount, name) = match &table.topic {
            _ if profile.run.source.quantity() == Quantity::AcceptLatency => {
                ("waiting", "while the server was in")
            }
            Topic::Waiting => ("waiting", "where, and for what"),
            _ if profile.run.source.scale().is_time() => ("running", "function"),
            _ => ("weight", "function"),
        };
        let figures = |group: &Group| {
            vec![
                measure.total(group.sum.total_ns),
                percent(self.findings.share(measure.exact(&group.sum))),
            ]
        };
        let is_slight = self.is_slight(&table.groups);
        let groups = if is_slight && !self.view.is_verbose { &[] } else { &table.groups[..] };
        self.table(Grid::new(&[amount, "share"], name), groups, figures)
    }

    /// How often, how long, and how unevenly each group waited.
    fn groups(&self, Table { topic, groups }: &Table) -> Vec<String> {
        let measure = &self.findings.measure;
        let is_shown = |name: &str| self.view.is_verbose || ["p50", "p99", "max"].contains(&name);
        let columns = Vec::from_iter(
            ["count", "total"].into_iter().chain(TIMES.into_iter().filter(|it| is_shown(it))),
        );
        let figures = |group: &Group| {
            let times = TIMES.into_iter().zip(group.times(measure)).filter(|it| is_shown(it.0));
            let times = times.map(|(_, time)| time.map_or("-".into(), |it| it.to_string()));
            [group.sum.count.to_string(), measure.total(group.sum.total_ns)]
                .into_iter()
                .chain(times)
                .collect()
        };
        self.table(Grid::new(&columns, topic.title()), groups, figures)
    }

    /// Without the waits that are set aside. Empty if it would only repeat the table of waits.
    fn objects(&self, tables: &Tables<'b, '_>) -> Table<'b> {
        let Table { topic, groups } = tables.objects();
        let is_shown = |id: &SampleId| !self.findings.classes[id.0 as usize].is_set_aside();
        let shown = groups.into_iter().filter(|it| it.members.iter().any(is_shown));
        let is_divided = |row: &Group| {
            !self.is_slight(std::slice::from_ref(row))
                && self.findings.has_many_objects(&row.members)
        };
        let is_telling =
            self.view.is_verbose || self.findings.waiting.groups.iter().any(is_divided);
        Table { topic, groups: shown.filter(|_| is_telling).collect() }
    }

    /// Empty unless there are several. One that only waits for work shows where.
    fn processes(&self) -> Vec<String> {
        let (findings, profile) = (self.findings, self.findings.profile);
        let mut groups = Tables { profile, measure: &findings.measure }.by(&[GroupBy::Pid]).groups;
        groups.retain(|group| group.name != "?");
        let weights = |ids: &[SampleId]| {
            let of = |wanted: fn(Class) -> bool| {
                findings.weight(
                    ids.iter().copied().filter(|id| wanted(findings.classes[id.0 as usize])),
                )
            };
            [of(|it| it == Class::Running), of(|it| it == Class::Waiting), of(Class::is_set_aside)]
        };
        let mut rows = Vec::from_iter(groups.iter().map(|group| (weights(&group.members), group)));
        rows.sort_by_key(|([running, waiting, _], _)| {
            std::cmp::Reverse(running.saturating_add(*waiting))
        });
        let used = Vec::from_iter((0..3).filter(|&at| rows.iter().any(|row| row.0[at] > 0)));
        let columns =
            Vec::from_iter(used.iter().map(|&at| ["running", "waiting", "set aside"][at]));
        let figures =
            |weights: [u64; 3]| used.iter().map(move |&at| findings.measure.shown(weights[at]));
        let mut grid = Grid::new(&columns, "process");
        let (shown, rest) = rows.split_at(rows.len().min(self.view.rows()));
        for &(weights @ [running, waiting, aside], group) in shown.iter().filter(|_| rows.len() > 1)
        {
            let only_waits = Nanos(running.saturating_add(waiting)).percent_of(Nanos(aside))
                < LEAST_PERCENT
                && aside > 0;
            let place = findings.main_place(&group.members).names().next().filter(|_| only_waits);
            let place = place.map(|it| format!(", in {}", text::short_name(it)));
            grid.add(figures(weights), &(group.caption() + &place.unwrap_or_default()));
        }
        if !rest.is_empty() {
            let sum = |at: usize| rest.iter().fold(0u64, |sum, row| sum.saturating_add(row.0[at]));
            grid.add(
                figures([0, 1, 2].map(sum)),
                &format!("({})", counted(rest.len() as u64, "other", "others")),
            );
        }
        grid.lines(self.view.columns())
    }

    /// Of all the time, including what is set aside.
    fn states(&self, tables: &Tables) -> Vec<String> {
        let (profile, measure) = (tables.profile, tables.measure);
        let mut states = tables.states().groups;
        states.sort_by_key(|state| std::cmp::Reverse(state.sum.total_ns));
        let line = |[kind, time, share, count, longest]: [&str; 5]| {
            format!("  {kind:<9} {time:>10} {share:>7} {count:>10} {longest:>10}")
        };
        let is_telling = !states.is_empty() && profile.run.source.quantity() != Quantity::OnCpu;
        let amount = if measure.scale.is_time() { "time" } else { "weight" };
        let rows = states.iter().map(|Group { name, sum, .. }| {
            let share = percent(sum.total_ns.percent_of(profile.total()));
            let is_uncounted = sum.count == 0 && profile.run.source.is_import();
            let count = if is_uncounted { "-".into() } else { sum.count.to_string() };
            let longest =
                if sum.histogram.is_empty() { "-".into() } else { sum.max_ns.to_string() };
            line([name, &measure.total(sum.total_ns), &share, &count, &longest])
        });
        let head = line(["state", amount, "of all", "count", "longest"]);
        [head].into_iter().chain(rows).filter(|_| is_telling).collect()
    }

    /// Each is one line, so that the bars make a chart.
    fn intervals(&self) -> Vec<String> {
        let all = &self.view.intervals;
        let Some(first) = all.first() else { return Vec::new() };
        let starts = intervals::starts(all);
        let (most, start_width) =
            (all.iter().map(|it| it.load()).fold(0.0, f64::max), starts[0].len());
        let line = |start: &str, running: &str, waiting: &str, bar: &str, place: &str| {
            let line =
                format!("  {start:<start_width$} {running:>9} {waiting:>9}  {bar:<10}  {place}");
            text::shortened(line.trim_end(), Some(self.view.columns()))
        };
        let day = intervals::local_time(first.span.from, "from %F, in %Z");
        let rows = all.iter().zip(&starts).map(|(it, start)| {
            let [running, waiting] = [it.running, it.waiting]
                .map(|it| if it > Nanos::ZERO { it.to_string() } else { "-".into() });
            line(
                start,
                &running,
                &waiting,
                &"#".repeat((BAR_WIDTH * it.load() / most).round() as usize),
                &it.place,
            )
        });
        [line("start", "running", "waiting", "", &day)].into_iter().chain(rows).collect()
    }
}
