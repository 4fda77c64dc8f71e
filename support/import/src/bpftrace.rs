//! The maps that bpftrace prints: `@name[key, key]: value`, where a stack is a key of many lines.

use xprof_core::{Label, LossKind, Quantity, Subject};

use crate::aggregation::histograms;
use crate::amount::Amount;
use crate::collector::{Collector, subject};
use crate::frames::Printed;
use crate::pending::Pending;
use crate::series::{Rank, Series, Unit};
use crate::text::{self, first_word, is_digits, number};
use crate::{Reader, Unreadable};

/// A map's name with its `@`, and what follows it.
fn map_name(line: &str) -> Option<(&str, &str)> {
    let name = line.strip_prefix('@')?;
    let end = name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
    Some(line.split_at(end + 1)).filter(|(_, rest)| rest.starts_with(['[', ':']))
}

pub fn recognises(lines: &[&str]) -> bool {
    let opens = |line: &&str| map_name(line).is_some_and(|(_, rest)| rest.starts_with('['));
    lines.iter().any(opens) && lines.iter().any(|line| line.contains("]:"))
}

/// `name+12`, or in perf's manner `ffffffff8100 name+12 (module)`.
fn frame(line: &str) -> Printed<'_> {
    let (word, rest) = first_word(line);
    let address = text::hex(word).filter(|_| line.starts_with('\t') && !rest.is_empty());
    let text = if address.is_some() { rest } else { line.trim_ascii() };
    let located = text::parenthesised(text).filter(|(_, path)| path.starts_with(['/', '[']));
    let (symbol, module) = located.map_or((text, None), |(symbol, path)| (symbol, Some(path)));
    if let Some(raw) = text::address(symbol).or((symbol == "0").then_some(0)) {
        return Printed { address: Some(raw), module, ..Printed::default() };
    }
    let named = symbol.rsplit_once('+').filter(|(_, offset)| is_digits(offset));
    let symbol = named.map_or(text::without_offset(symbol).0, |(name, _)| name);
    Printed { symbol: Some(symbol), module, address, ..Printed::default() }
}

/// The count in a histogram's row, such as `[4, 8)   12 |@@@|`.
fn row_count(line: &str) -> Option<u64> {
    let (before, _) = line.split_once('|').filter(|_| line.starts_with(['[', '(']))?;
    number(before.split_ascii_whitespace().next_back()?)
}

/// A number, or what `stats()` gives: `count 2, average 3, total 6`.
fn value(text: &str) -> Option<(u64, Amount)> {
    let mut words = text.split([' ', ',', '.', '=', '{', '}']).filter(|word| !word.is_empty());
    let mut after = |name| words.find(|&word| word == name).and_then(|_| words.next());
    match after("count") {
        Some(count) => Some((number(count)?, Amount::parse(after("total")?)?)),
        None => Some((0, Amount::parse(text)?)),
    }
}

struct Entry {
    map: String,
    line: u64,
    keys: Vec<String>,
    stack: Pending,
}

#[derive(Default)]
pub struct Bpftrace {
    entry: Option<Entry>,
    /// The entry whose histogram is being read, and its events so far.
    histogram: Option<(String, Subject, u64)>,
}

/// A name such as `@us` or `@wait_ns` tells the unit, unless the user knows better.
fn new_series(map: &str, into: &Collector) -> Series {
    let named = map[1..].split('_').find_map(Unit::of_time).filter(|_| into.options.unit.is_none());
    Series::new(map, Quantity::Unstated, named.unwrap_or(Unit::Unstated)).aside()
}

impl Bpftrace {
    fn end_histogram(&mut self, into: &mut Collector) {
        if let Some((map, subject, count)) = self.histogram.take() {
            let series = into.series(&map, || histograms(&map));
            into.add(series, subject, count, Amount::whole(count));
        }
    }

    /// `text` has keys other than stacks, and perhaps the entry's end.
    fn keys(&mut self, text: &str, into: &mut Collector) -> Result<(), Unreadable> {
        let (keys, end) =
            text.rsplit_once("]:").map_or((text, None), |(keys, end)| (keys, Some(end)));
        let entry = self.entry.as_mut().ok_or(Unreadable)?;
        let keys =
            keys.split(", ").map(|key| key.trim_matches([' ', ','])).filter(|key| !key.is_empty());
        entry.stack.end_part();
        entry.keys.extend(keys.map(String::from));
        into.check_depth(entry.keys.len());
        let Some((end, mut entry)) =
            end.and_then(|end| Some((end.trim_ascii(), self.entry.take()?)))
        else {
            return Ok(());
        };
        let has_stack = !entry.stack.is_empty();
        let (thread, stack) = entry.stack.take_keyed(entry.keys, into);
        let subject = subject(thread, stack, Label::Absent);
        if end.is_empty() {
            self.histogram = Some((entry.map, subject, 0));
            return Ok(());
        }
        let (count, amount) = value(end).ok_or(Unreadable)?;
        let new = new_series(&entry.map, into);
        let series = into.series(&entry.map, || new);
        if has_stack {
            into.change(series, |series| series.rank = Rank::Ordinary);
        }
        into.add(series, subject, count, amount);
        Ok(())
    }
}

impl Reader for Bpftrace {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        if line.is_empty() || line.starts_with("Attach") && line.contains(" probe") {
            return Ok(());
        }
        if let Some(count) = row_count(line) {
            self.histogram.iter_mut().for_each(|it| it.2 = it.2.saturating_add(count));
            return Ok(());
        }
        self.end_histogram(into);
        if let Some((map, rest)) = map_name(line) {
            self.entry.take().into_iter().for_each(|cut| into.skip(cut.line));
            let Some(keys) = rest.strip_prefix('[') else { return Ok(()) };
            let (map, line) = (map.into(), into.line);
            self.entry = Some(Entry { map, line, keys: Vec::new(), stack: Pending::default() });
            return self.keys(keys, into);
        }
        if let Some(count) =
            line.strip_prefix("Lost ").and_then(|it| number(it.strip_suffix(" events")?))
        {
            into.lose(LossKind::LostEvents, count);
            return Ok(());
        }
        match &mut self.entry {
            Some(_) if line.starts_with([',', ']']) => self.keys(line, into),
            Some(entry) if text::indentation(line) > 0 => {
                entry.stack.push(frame(line), into);
                Ok(())
            }
            _ => Err(Unreadable),
        }
    }

    fn finish(mut self: Box<Self>, into: &mut Collector) {
        self.end_histogram(into);
        self.entry.into_iter().for_each(|cut| into.skip(cut.line));
    }
}
