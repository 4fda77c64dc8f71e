//! A script may print its records in any way. This is what a capture's start shows of that.

use super::dialect::{Dialect, is_complaint, is_histogram_head, is_probe_line};
use super::words::{Marking, Words};
use crate::amount::Amount;
use crate::text::{indentation, is_prompt};

pub struct Layout {
    /// Otherwise stacks were printed as they occurred, and each counts once.
    pub has_values: bool,
    /// Otherwise blank lines may stand anywhere, and so end nothing.
    pub is_compact: bool,
    /// Whether a line before a stack is its key although it is not indented, and no title.
    pub has_leading_keys: bool,
    /// Whether the first stack follows a line that ends in a number, and that is no key.
    pub starts_with_number: bool,
    /// The numbers that end records.
    pub values: Vec<Amount>,
}

impl Layout {
    pub fn of(dialect: Dialect, start: &[&str]) -> Self {
        let is_frame = |line: &str| dialect.frame(line).is_some();
        let is_text = |line: &str| {
            !is_frame(line) && !is_probe_line(line) && !is_complaint(line) && !is_prompt(line)
        };
        let is_value = |line: &str| is_text(line) && Words::of(line).value.is_some();
        let full: Vec<&str> = start.iter().copied().filter(|line| !line.is_empty()).collect();
        let ends_record = |pair: &[&str]| {
            is_frame(pair[0]) && is_value(pair[1])
                || is_text(pair[0]) && is_value(pair[1]) && Words::of(pair[1]).keys.is_empty()
                || is_histogram_head(pair[1])
                || matches!(
                    Marking::of(pair[0], dialect),
                    Some(Marking::Opens { value: Some(_), .. })
                )
        };
        let stacks = full.windows(2).filter(|pair| !is_frame(pair[0]) && is_frame(pair[1]));
        let is_key = |line: &str| is_text(line) && !is_value(line) && indentation(line) == 0;
        let keyed = stacks.clone().filter(|pair| is_key(pair[0])).count();
        let has_values =
            full.windows(2).any(ends_record) || !full.iter().any(|line| is_frame(line));
        let is_number = |line: &str| {
            let is_key = dialect == Dialect::Dtrace && indentation(line) > 0;
            is_value(line) && !is_key && Marking::of(line, dialect).is_none()
        };
        let first = start.iter().position(|line| is_frame(line)).unwrap_or(0);
        let ends = full.windows(2).filter(|pair| ends_record(pair));
        Self {
            values: ends.filter_map(|pair| Some(Words::of(pair[1]).value?.amount)).collect(),
            has_values,
            starts_with_number: has_values
                && start[..first].last().is_some_and(|line| is_number(line)),
            is_compact: start.windows(2).any(|pair| is_frame(pair[0]) && is_frame(pair[1])),
            has_leading_keys: keyed >= 2 && 2 * keyed > stacks.count(),
        }
    }
}
