//! A table for a terminal: columns of figures, and after them a name that wraps rather than be cut.

use crate::text;

/// Less room than this beside the figures puts each name on lines of its own.
const LEAST_ROOM: usize = 24;
const INDENT: &str = "  ";

pub struct Grid {
    /// The first is the head. Each has its figures and its name.
    rows: Vec<(Vec<String>, String)>,
}

impl Grid {
    pub fn new(columns: &[&str], name: &str) -> Self {
        Self { rows: vec![(columns.iter().map(|&it| it.into()).collect(), name.into())] }
    }

    pub fn add(&mut self, figures: impl IntoIterator<Item = String>, name: &str) {
        self.rows.push((figures.into_iter().collect(), text::printable(name)));
    }

    /// None if it has only its head.
    pub fn lines(&self, width: usize) -> Vec<String> {
        let widest = |at: usize| self.rows.iter().map(|row| row.0[at].chars().count()).max();
        let widths = Vec::from_iter((0..self.rows[0].0.len()).filter_map(widest));
        let line = |(figures, name): &(Vec<String>, String)| {
            let cells =
                figures.iter().zip(&widths).map(|(it, &width)| format!("{INDENT}{it:>width$}"));
            let start = String::from_iter(cells) + INDENT;
            let used = start.chars().count();
            if used + LEAST_ROOM.min(name.chars().count()) <= width {
                return text::wrapped(&start, name, &" ".repeat(used + INDENT.len()), width);
            }
            let indent = INDENT.repeat(3);
            [vec![start.trim_end().into()], text::wrapped(&indent, name, &indent, width)].concat()
        };
        self.rows.iter().filter(|_| self.rows.len() > 1).flat_map(line).collect()
    }
}
