//! The maps that bpftrace prints: `@name[key, key]: value`, where a stack is a key of many lines.

mod prints;

use indexmap::IndexMap;
use prints::{Prints, Value};
use xprof_core::{Label, LossKind, Quantity, Subject};

use crate::aggregation::histograms;
use crate::amount::Amount;
use crate::bcc::Banner;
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

pub fn is_banner(line: &str) -> bool {
    let (verb, rest) = first_word(line);
    let (count, noun) = first_word(rest);
    ["Attaching", "Attached"].contains(&verb) && is_digits(count) && noun.starts_with("probe")
}

pub fn recognises(lines: &[&str]) -> bool {
    let opens = |line: &&str| map_name(line).is_some_and(|(_, rest)| rest.starts_with('['));
    lines.iter().any(opens) && lines.iter().any(|line| line.contains("]:"))
}

/// `name+12`, `[inlined] name@file:3`, or in perf's manner `ffffffff8100 name+12 (module)`.
fn frame(line: &str) -> Printed<'_> {
    let (word, rest) = first_word(line);
    let address = text::hex(word).filter(|_| line.starts_with('\t') && !rest.is_empty());
    let text = if address.is_some() { rest } else { line.trim_ascii() };
    let outlined = text.strip_prefix("[inlined] ").or_else(|| text.strip_suffix(" (inlined)"));
    let (text, is_inlined) = (without_source(outlined.unwrap_or(text)), outlined.is_some());
    let located = text::parenthesised(text).filter(|(_, path)| path.starts_with(['/', '[']));
    let (symbol, module) = located.map_or((text, None), |(symbol, path)| (symbol, Some(path)));
    if let Some(raw) = text::address(symbol).or((symbol == "0").then_some(0)) {
        return Printed { address: Some(raw), module, ..Printed::default() };
    }
    let symbol = Some(text::bare_symbol(symbol));
    Printed { symbol, module, address, is_inlined, ..Printed::default() }
}

/// A path may have an `@` too, but a name hardly one that is followed by a `/`.
fn without_source(text: &str) -> &str {
    let place = text.rsplit_once(':').filter(|it| is_digits(it.1)).map(|it| it.0);
    place.and_then(|it| it.split_once("@/").or_else(|| it.rsplit_once('@'))).map_or(text, |it| it.0)
}

/// The count in a histogram's row, such as `[4, 8)   12 |@@@|`.
fn row_count(line: &str) -> Option<u64> {
    let (before, _) = line.split_once('|').filter(|_| line.starts_with(['[', '(']))?;
    number(before.split_ascii_whitespace().next_back()?)
}

/// A number, or what `stats()` gives: `count 2, average 3, total 6`.
fn value(text: &str) -> Option<Value> {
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
    /// Whether more than the usual space, or other text, parts it from its map's entry before.
    stands_apart: bool,
}

/// An entry whose keys have all been read.
struct Ended {
    map: String,
    has_stack: bool,
    stands_apart: bool,
    /// What bpftrace has sorted it by, or zero if that is not its weight.
    rank: Amount,
}

#[derive(Default)]
pub struct Bpftrace {
    maps: IndexMap<String, Prints>,
    entry: Option<Entry>,
    /// The entry whose histogram is being read, and its events so far.
    histogram: Option<(Ended, Subject, u64)>,
    /// The map whose entry has just ended, and how many blank lines usually follow that.
    last: Option<(String, usize)>,
    blank_lines: usize,
    /// How many blank lines stand between any two lines, as after some ways of copying.
    spacing: usize,
}

/// A name such as `@us` or `@wait_ns` tells the unit, unless the user knows better.
fn new_series(map: &str, into: &Collector) -> Series {
    let named = map[1..].split('_').find_map(Unit::of_time).filter(|_| into.options.unit.is_none());
    Series::new(map, Quantity::Unstated, named.unwrap_or(Unit::Unstated)).aside()
}

impl Bpftrace {
    pub fn new(start: &[&str]) -> Self {
        let is_compact = start.windows(2).any(|pair| !pair[0].is_empty() && !pair[1].is_empty());
        Self { spacing: usize::from(!is_compact), ..Self::default() }
    }

    fn add(
        &mut self,
        entry: Ended,
        subject: Subject,
        value: Value,
        new: Series,
        into: &mut Collector,
    ) {
        let map = self.maps.entry(entry.map).or_insert_with(|| Prints::new(new));
        if entry.has_stack {
            map.series.rank = Rank::Ordinary;
        }
        map.add(subject, value, entry.rank, entry.stands_apart);
        into.check_stacks(map.size());
        into.check_series(self.maps.len());
    }

    fn end_histogram(&mut self, into: &mut Collector) {
        if let Some((entry, subject, count)) = self.histogram.take() {
            // A blank line belongs to a histogram.
            self.last = Some((entry.map.clone(), 2 * self.spacing + 1));
            let (new, events) = (histograms(&entry.map), Amount::whole(count));
            self.add(Ended { rank: events, ..entry }, subject, (count, events), new, into);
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
        let (thread, stack) = entry.stack.take_keyed(std::mem::take(&mut entry.keys), into);
        let subject = subject(thread, stack, Label::Absent);
        let Entry { map, stands_apart, .. } = entry;
        let ended = Ended { map, has_stack: false, stands_apart, rank: Amount::default() };
        if end.is_empty() {
            self.histogram = Some((ended, subject, 0));
            return Ok(());
        }
        let (count, amount) = value(end).ok_or(Unreadable)?;
        let rank = if count == 0 { amount } else { ended.rank };
        let new = new_series(&ended.map, into);
        self.last = Some((ended.map.clone(), self.spacing));
        self.add(Ended { has_stack, rank, ..ended }, subject, (count, amount), new, into);
        Ok(())
    }
}

impl Reader for Bpftrace {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        if line.is_empty() {
            self.blank_lines += 1;
            return Ok(());
        }
        let blank_lines = std::mem::take(&mut self.blank_lines);
        if is_banner(line) || Banner::of(line).is_some() || text::is_time_of_day(line) {
            self.end_histogram(into);
            self.last = None;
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
            let stands_apart = self.last.take().is_none_or(|it| it.0 != map || blank_lines > it.1);
            let (map, line, stack) = (map.into(), into.line, Pending::default());
            self.entry = Some(Entry { map, line, keys: Vec::new(), stack, stands_apart });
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
        self.maps.into_values().for_each(|map| map.finish(into));
    }
}
