//! Folded text: `frame;frame weight`. Names pass through unchanged.

use foldhash::HashMap;
use xprof_core::{
    Context, Frame, FrameId, FrameKind, LINUX_NAME_BYTES, Label, Marker, Quantity, Subject, Waker,
};

use crate::amount::Amount;
use crate::bcc::Banner;
use crate::collector::Collector;
use crate::series::Series;
use crate::text::{self, is_digits};
use crate::{Reader, Unreadable};

/// A first line that fills this much of the start may have been cut off before its weight.
const LONG_LINE: usize = 60_000;

fn split(line: &str) -> Option<(&str, &str, Amount)> {
    let (frames, weight) = line.trim_ascii().rsplit_once([' ', '\t'])?;
    Some((frames.trim_ascii_end(), weight, Amount::parse(weight)?))
}

fn is_stack(line: &str) -> bool {
    split(line).is_some_and(|(frames, ..)| frames.contains(';'))
}

/// A shell's line has a space after a `;`, and a stack hardly ever.
fn is_prompt(line: &str) -> bool {
    text::is_prompt(line) && (line.starts_with("# ") || line.contains("; ") || !is_stack(line))
}

/// A frame by the name that xprof writes for it.
pub fn named_frame(text: &str) -> Frame {
    match text.strip_suffix("_[k]").filter(|name| !name.is_empty()) {
        Some(name) => Frame::new(name, FrameKind::Kernel),
        None if Marker::ALL.iter().any(|it| it.name() == text) => {
            Frame::new(text, FrameKind::Marker)
        }
        None => Frame::new(text, FrameKind::User),
    }
}

pub fn recognises(lines: &[&str]) -> bool {
    let lines = lines.iter().filter(|line| !is_prompt(line));
    let is_cut =
        |line: &str| line.len() > LONG_LINE && line.contains(';') && !line.starts_with('{');
    let has_stack = lines.clone().any(|line| is_stack(line) || is_cut(line));
    let weighed = lines.clone().filter(|line| split(line).is_some() || is_cut(line)).count();
    has_stack && 5 * weighed >= lines.count()
}

/// Every stack has one frame.
pub fn may_be(lines: &[&str]) -> bool {
    // py-spy and rbspy put a place after a function's name.
    let has_place = |name: &str| {
        name.trim_end_matches(')').rsplit_once(':').is_some_and(|it| is_digits(it.1))
            || text::parenthesised(name).is_some_and(|it| it.1.contains('.'))
    };
    let is_name = |(name, ..): (&str, &str, Amount)| {
        !name.contains(' ') || name.len() <= LINUX_NAME_BYTES || has_place(name)
    };
    let mut lines = lines.iter().filter(|line| !is_prompt(line) && Banner::of(line).is_none());
    lines.clone().next().is_some() && lines.all(|line| split(line).is_some_and(is_name))
}

#[derive(Default)]
pub struct Folded {
    /// Titles that end in a number, by their lines' numbers.
    titles: Vec<u64>,
    /// Each line has two weights.
    is_differential: bool,
    banner: Banner,
    frames: HashMap<Box<str>, FrameId>,
    /// What the labels show that the weights are.
    quantity: Option<Quantity>,
    /// The first weight like `1,234`, and its line.
    doubtful: Option<(String, u64)>,
    has_decimal_comma: bool,
}

impl Folded {
    pub fn new(start: &[&str]) -> Self {
        let first = start.iter().position(|line| is_stack(line)).unwrap_or(0);
        let is_spaced = start[first..].get(1).is_some_and(|line| line.is_empty());
        let is_title = |&at: &usize| {
            split(start[at]).is_some_and(|(words, ..)| {
                let stands_apart = start[at + 1].is_empty() && !is_spaced;
                let is_prose = words.contains(' ') && words.len() > LINUX_NAME_BYTES;
                !words.contains(['<', '(']) && (stands_apart || is_prose)
            })
        };
        let stacks: Vec<_> =
            start.iter().filter(|it| is_stack(it)).filter_map(|it| split(it)).collect();
        Self {
            titles: (0..first).filter(is_title).map(|at| at as u64 + 1).collect(),
            is_differential: stacks.len() > 2 && stacks.iter().all(|line| split(line.0).is_some()),
            ..Self::default()
        }
    }

    fn frame(&mut self, text: &str, into: &mut Collector) -> FrameId {
        self.frames.get(text).copied().unwrap_or_else(|| {
            let id = into.frame(named_frame(text));
            self.frames.insert(text.into(), id);
            id
        })
    }

    fn stack<'a>(
        &mut self,
        names: impl Iterator<Item = &'a &'a str>,
        into: &mut Collector,
    ) -> xprof_core::StackId {
        let frames: Vec<FrameId> = names.map(|name| self.frame(name, into)).collect();
        into.stack(&frames)
    }

    /// Only a line with one of xprof's labels is known to start with a process.
    fn subject(&mut self, text: &str, into: &mut Collector) -> Subject {
        let names: Vec<&str> = text.split(';').collect();
        into.check_depth(names.len());
        let ends_own = |&at: &usize| {
            names.get(at + 1).is_none_or(|&next| next == "--" && at + 2 < names.len())
        };
        let labelled =
            (1..names.len()).filter(ends_own).find_map(|at| Some((at, Label::parse(names[at])?)));
        let Some((at, label)) = labelled else {
            if names.last() != Some(&"[unknown]") {
                self.quantity = Some(Quantity::Unstated);
            }
            let (thread, stack) = (into.thread(0, 0, ""), self.stack(names.iter(), into));
            return crate::collector::subject(thread, stack, Label::Absent);
        };
        let (mut own, mut context) = (&names[..at], Context::default());
        let mut last = |is_it: &dyn Fn(&str) -> bool| {
            let (&last, rest) = own.split_last().filter(|it| is_it(it.0) && !it.1.is_empty())?;
            own = rest;
            Some(last)
        };
        context.never_accepted = last(&|it| it == "[never accepted]").is_some();
        context.queued_before_start = last(&|it| it == "[queued before start]").is_some();
        let event = last(&|it| it.starts_with("[wait: ") && it.ends_with(']'));
        context.wait_event = event.map(|it| it["[wait: ".len()..it.len() - 1].into());
        if let Some((process, frames)) = names.get(at + 2..).and_then(<[_]>::split_last) {
            let stack = self.stack(frames.iter().rev(), into);
            context.waker = Some(Box::new(Waker::new(*process, None, stack)));
        }
        let (process, frames) = match own {
            [first, rest @ ..] if !first.is_empty() && !first.starts_with('[') => (*first, rest),
            _ => ("", own),
        };
        self.note(&label);
        let (thread, stack) = (into.thread(0, 0, process), self.stack(frames.iter(), into));
        Subject { thread: Some(thread), stack, label, context }
    }

    fn note(&mut self, label: &Label) {
        use Quantity::{AcceptLatency, LockWait, OffCpu, OnCpu, Unstated, Wall};
        let shown = match label {
            Label::OnCpu => OnCpu,
            Label::Lock(_) => LockWait,
            Label::Listener(_) => AcceptLatency,
            _ => OffCpu,
        };
        self.quantity = Some(match (self.quantity.take(), shown) {
            (None, shown) => shown,
            (Some(known), shown) if known == shown => shown,
            (Some(OnCpu | OffCpu | Wall), OnCpu | OffCpu) => Wall,
            _ => Unstated,
        });
    }

    fn watch_commas(&mut self, weight: &str, line: u64) {
        let Some((whole, rest)) = weight.split_once(',') else { return };
        if rest.len() == 3 && is_digits(whole) && whole.len() <= 3 && !whole.starts_with('0') {
            self.doubtful.get_or_insert_with(|| (weight.into(), line));
        } else {
            self.has_decimal_comma = true;
        }
    }
}

fn new_series() -> Series {
    Banner::default().series()
}

impl Reader for Folded {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        if line.is_empty() || is_prompt(line) || !is_stack(line) && self.banner.read(line, into) {
            return Ok(());
        }
        if self.is_differential {
            let fix = "give the two profiles that it was made from to xprof diff";
            into.refuse(
                "each of its lines has two weights, as a differential graph's do".into(),
                fix,
            );
        }
        let data = split(line).filter(|_| !self.titles.contains(&into.line));
        let (frames, weight, amount) = data.ok_or(Unreadable)?;
        self.watch_commas(weight, into.line);
        let (subject, series) = (self.subject(frames, into), into.series("", new_series));
        into.add(series, subject, 0, amount);
        Ok(())
    }

    fn finish(self: Box<Self>, into: &mut Collector) {
        if let Some((weight, line)) = self.doubtful.as_ref().filter(|_| !self.has_decimal_comma) {
            let cause =
                format!("the comma in {weight}, on line {line}, may mark decimals or thousands");
            into.refuse(cause, "write decimals with a point, and thousands without a mark");
        }
        let series = into.series("", new_series);
        into.change(series, |series| {
            self.banner.describe(series);
            if let Some(quantity) = self.quantity.filter(|it| *it != Quantity::Unstated) {
                series.quantity = quantity;
            }
        });
    }
}
