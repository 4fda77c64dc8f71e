//! What hand-written DTrace and SystemTap scripts print: frames, leaf first, with other keys before
//! or after them, and then a number. Blank lines end no record, since DTrace puts one between two
//! stacks of the same record.

mod dialect;
mod layout;
mod parts;
mod record;
mod words;

use std::hash::Hash;
use std::mem::take;

pub use dialect::Dialect;
use dialect::{histogram_row, is_histogram_head, is_probe_line};
use layout::Layout;
use parts::Parts;
use record::Record;
pub use record::histograms;
use words::{Marking, Value, Words};

use crate::collector::Collector;
use crate::frames::{Printed, Side};
use crate::text::{indentation, is_prompt};
use crate::{Reader, Unreadable};

/// A line whose meaning depends on the next.
enum Held {
    /// A number before any frame: a key if a frame follows at once, else an empty stack's value.
    Number(Value, String),
    /// Text that is not indented: a key if the record's number follows, or by the layout a frame.
    Text(Vec<String>, u64),
}

struct Aggregation {
    dialect: Dialect,
    layout: Layout,
    record: Record,
    parts: Parts,
    held: Option<Held>,
    after_blank: bool,
    has_quoted: bool,
    /// Records under different titles are different series.
    title: Option<String>,
}

pub fn reader(dialect: Dialect, start: &[&str]) -> Box<dyn Reader> {
    let (layout, record) = (Layout::of(dialect, start), Record::default());
    Box::new(Aggregation {
        dialect,
        parts: Parts::new(&layout.values),
        layout,
        record,
        held: None,
        after_blank: false,
        has_quoted: false,
        title: None,
    })
}

impl Aggregation {
    /// Settles what is held as neither key nor part of what follows.
    fn release(&mut self, into: &mut Collector) {
        match self.held.take() {
            Some(Held::Number(value, _)) => {
                take(&mut self.record).add(value, &mut self.parts, into)
            }
            Some(Held::Text(_, line)) => into.skip(line),
            None => {}
        }
    }

    fn close(&mut self, into: &mut Collector) {
        self.release(into);
        take(&mut self.record).close(!self.layout.has_values, &mut self.parts, into);
    }

    fn frame(&mut self, frame: Printed, after_blank: bool, into: &mut Collector) {
        let is_first = self.record.stack.is_empty();
        match self.held.take() {
            Some(Held::Number(_, text)) if !after_blank && self.dialect == Dialect::Dtrace => {
                self.record.keys.push(text);
            }
            Some(Held::Text(keys, _)) if is_first && self.layout.has_leading_keys => {
                self.record.keys.extend(keys);
            }
            other => self.held = other,
        }
        self.release(into);
        let (last, side) = (self.record.stack.last_side(), frame.side());
        let enters_user = last == Some(Side::Kernel) && side != Side::Kernel;
        let is_next_stack = last == Some(Side::User) && side == Side::Kernel
            || after_blank && self.layout.is_compact && !enters_user;
        if !self.layout.has_values && !is_first && is_next_stack {
            self.close(into);
        }
        if after_blank && self.layout.is_compact {
            self.record.stack.end_part();
        }
        self.record.title.clone_from(&self.title);
        self.record.line.get_or_insert(into.line);
        self.record.stack.push(frame, into);
    }

    fn marking(&mut self, marking: Marking, into: &mut Collector) {
        match marking {
            Marking::Opens { series, value, keys } => {
                self.close(into);
                let (line, series) = (Some(into.line), Some(series.into()));
                self.record = Record { line, series, value, keys, ..Record::default() };
            }
            Marking::Closes(value) => {
                self.record.value = value.or(self.record.value.take());
                self.close(into);
            }
            Marking::EndsKernel => self.record.stack.end_kernel(),
            Marking::Nothing => {}
        }
    }

    fn words(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        let words = Words::of(line);
        if !self.layout.has_values {
            self.close(into);
            return Err(Unreadable);
        }
        let is_title = indentation(line) == 0 && line.ends_with(':') && !words.has_state();
        if is_title && self.record.stack.is_empty() && self.record.series.is_none() {
            self.close(into);
            self.title = Some(line.trim_end_matches(':').into());
            return Ok(());
        }
        self.record.title.clone_from(&self.title);
        let is_indented = indentation(line) > 0 && self.dialect == Dialect::Dtrace;
        let is_keys = is_indented || words.has_state() || self.record.series.is_some();
        let Words { keys, value } = words;
        match self.held.take() {
            Some(Held::Text(text, _)) if value.is_some() && !self.record.stack.is_empty() => {
                self.record.keys.extend(text);
            }
            other => self.held = other,
        }
        self.release(into);
        let has_stack = !self.record.stack.is_empty();
        if value.is_none() && !is_keys {
            self.held = Some(Held::Text(keys, into.line));
            return Ok(());
        }
        if !has_stack && !is_keys && !keys.is_empty() {
            return Err(Unreadable);
        }
        self.record.line.get_or_insert(into.line);
        self.record.keys.extend(keys);
        into.check_depth(self.record.keys.len());
        match value {
            Some(value) if has_stack => take(&mut self.record).add(value, &mut self.parts, into),
            Some(value) => {
                let text = line.rsplit([' ', '\t', ',']).next().unwrap_or(line);
                self.held = Some(Held::Number(value, text.into()));
            }
            None => {}
        }
        Ok(())
    }
}

impl Reader for Aggregation {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        let after_blank = std::mem::replace(&mut self.after_blank, line.is_empty());
        if line.is_empty() || self.dialect.hear(line, &mut self.has_quoted, into) {
            return Ok(());
        }
        if let Some(events) = &mut self.record.histogram {
            if let Some(count) = histogram_row(line) {
                *events = events.saturating_add(count);
                return Ok(());
            }
            // SystemTap's mark for rows that it leaves out.
            if line.trim_ascii() == "~" {
                return Ok(());
            }
            self.close(into);
        }
        if is_histogram_head(line) {
            match self.held.take() {
                Some(Held::Number(_, text)) => self.record.keys.push(text),
                Some(Held::Text(keys, _)) => self.record.keys.extend(keys),
                None => {}
            }
            self.record.histogram = Some(0);
        } else if is_probe_line(line) {
            self.close(into);
        } else if is_prompt(line) {
            return Err(Unreadable);
        } else if let Some(marking) = Marking::of(line, self.dialect) {
            self.marking(marking, into);
        } else if let Some(frame) = self.dialect.frame(line) {
            self.frame(frame, after_blank, into);
            line.hash(&mut self.record.printed);
        } else {
            return self.words(line, into);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, into: &mut Collector) {
        let has_no_number = self.record.value.is_none() && self.record.histogram.is_none();
        if self.layout.starts_with_number && has_no_number && !self.record.stack.is_empty() {
            into.refuse(
                "it has a number before its first stack and none after its last, so it is not \
                 clear which belongs to which"
                    .into(),
                "print each number below its stack, or remove the first line if it is a title",
            );
        }
        self.close(into);
    }
}
