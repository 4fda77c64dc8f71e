//! A comparison in words and tables.

use xprof_core::counted;

use super::{Change, Comparison, Normalise};
use crate::findings::name;
use crate::grid::Grid;
use crate::groups::Topic;
use crate::spreadsheet::cell;
use crate::{View, summary, text};

/// A smaller change, as a percentage of BEFORE's total, is not worth a sentence.
const NOTABLE_PERCENT: f64 = 1.0;

fn sign(change: &Change) -> &'static str {
    ["-", "", "+"][(change.growth().signum() + 1) as usize]
}

impl Comparison<'_> {
    pub(crate) fn title(&self) -> String {
        let quantity = summary::quantity(self.profiles[1]);
        text::printable(&format!(
            "Change in {quantity} from {} to {}",
            self.names[0], self.names[1]
        ))
    }

    fn shown_growth(&self, change: &Change) -> String {
        format!("{}{}", sign(change), self.measure.shown(change.after.abs_diff(change.before)))
    }

    fn shown_percent(&self, change: &Change) -> String {
        Some(self.percent(change))
            .filter(|it| it.is_finite())
            .map_or("new".into(), |it| format!("{it:+.1}%"))
    }

    /// Says what was compared: totals, rates or shares.
    pub(crate) fn headline(&self) -> String {
        let [before, after] =
            [self.total.before, self.total.after].map(|it| self.measure.shown(it));
        let (percent, [_, later]) = (self.shown_percent(&self.total), self.profiles);
        match self.normalised {
            Normalise::None => format!("The total went from {before} to {after}: {percent}."),
            Normalise::Window => {
                let window = later.run.window.length_ns;
                format!("The rate went from {before} to {after} in each {window}: {percent}.")
            }
            Normalise::Total => format!("Shares are compared: both totals are scaled to {after}."),
        }
    }

    /// On the place that grew most, and the one that shrank most.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let most = self.view.rows();
        let (stacks, has_caller) = self.named_stacks(most);
        let places =
            self.tables.iter().find(|it| it.topic == Topic::Place).map_or(&[][..], |it| &it.rows);
        let is_notable = |row: &&Change| self.percent(row).abs() >= NOTABLE_PERCENT;
        let is_within_places = has_caller && !places.iter().any(|row| is_notable(&row));
        let rows = if is_within_places { &stacks[..] } else { places };
        let first = |sign| rows.iter().filter(is_notable).find(|row| row.growth().signum() == sign);
        let sentence = |row: &Change| {
            self.growth_in_words("", &Change { name: name(&row.name), ..row.clone() }) + "."
        };
        [first(1), first(-1)].into_iter().flatten().map(sentence).collect()
    }

    pub(crate) fn growth_in_words(&self, title: &str, change: &Change) -> String {
        let verb = if change.growth() < 0 { "shrank" } else { "grew" };
        let amount = self.measure.shown(change.after.abs_diff(change.before));
        let share = Some(self.percent(change).abs()).filter(|it| it.is_finite());
        let share = share.map_or("from nothing".into(), |it| format!("{it:.1}% of BEFORE's total"));
        format!("{title} {} {verb} by {amount}, {share}", change.name).trim_start().into()
    }

    /// The notes, and what each side could not see.
    pub(crate) fn all_notes(&self) -> Vec<String> {
        let sides =
            ["BEFORE", "AFTER"].into_iter().zip(self.profiles).flat_map(|(side, profile)| {
                let losses = profile.losses.iter().map(ToString::to_string);
                losses
                    .chain(summary::cost::sampling(profile))
                    .chain(profile.notices.iter().cloned())
                    .map(move |note| format!("{side}: {note}"))
            });
        self.notes.iter().cloned().chain(sides).map(|note| text::printable(&note)).collect()
    }

    /// What is said on stderr beside another format.
    pub fn brief(&self) -> String {
        let notes = self.all_notes().into_iter().map(|note| format!("note: {note}"));
        let lines = [self.headline()].into_iter().chain(self.sentences()).chain(notes);
        summary::finish(vec![lines.collect()], None)
    }

    /// The rows that changed, as many as the view has room for.
    fn table(&self, title: &str, rows: &[Change], view: &View) -> Vec<String> {
        let mut grid = Grid::new(&["change", "of total", "before", "after"], title);
        let changed = Vec::from_iter(rows.iter().filter(|row| row.growth() != 0));
        let (shown, rest) = changed.split_at(changed.len().min(view.rows()));
        for row in shown {
            let [before, after] = [row.before, row.after].map(|it| self.measure.shown(it));
            grid.add([self.shown_growth(row), self.shown_percent(row), before, after], &row.name);
        }
        if !rest.is_empty() {
            grid.add(
                [const { String::new() }; 4],
                &format!("({})", counted(rest.len() as u64, "other", "others")),
            );
        }
        grid.lines(view.columns())
    }

    pub(super) fn summary(&self, view: &View) -> String {
        let title = text::shortened(&self.title(), Some(view.columns()));
        let mut paragraphs = vec![vec![title, self.headline()], self.sentences()];
        let (stacks, has_caller) = self.named_stacks(view.rows());
        for table in self.tables.iter().filter(|it| it.topic != Topic::Function || view.is_verbose)
        {
            paragraphs.push(self.table(table.topic.title(), &table.rows, view));
            if table.topic == Topic::Place && (has_caller || view.is_verbose) {
                paragraphs.push(self.table("stack", &stacks, view));
            }
        }
        paragraphs.push(self.all_notes().into_iter().map(|note| format!("note: {note}")).collect());
        summary::finish(paragraphs, Some(view.columns()))
    }

    pub(super) fn rows(&self) -> Vec<Vec<String>> {
        let head = ["table", "name", "unit", "before", "after", "change", "percent_of_total"];
        let row = |title: &str, name: &str, change: &Change| {
            let [before, after, growth] =
                [change.before, change.after, change.after.abs_diff(change.before)]
                    .map(|it| self.measure.precise(it));
            let growth = if change.growth() < 0 { format!("-{growth}") } else { growth };
            let percent = Some(self.percent(change)).filter(|it| it.is_finite());
            let percent = percent.map_or(String::new(), |it| format!("{it:.2}"));
            vec![title.into(), cell(name), cell(&self.measure.unit), before, after, growth, percent]
        };
        let rows = self
            .tables
            .iter()
            .flat_map(|table| table.rows.iter().map(|it| row(table.topic.title(), &it.name, it)));
        [head.map(String::from).into(), row("all", "", &self.total)]
            .into_iter()
            .chain(rows)
            .collect()
    }
}
