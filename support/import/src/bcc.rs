//! The stacks that bcc's and libbpf-tools' profile, offcputime, offwaketime, wakeuptime and stackcount
//! print: indented frames, leaf first, perhaps a line for the process, and a number.

use std::borrow::Cow;

use xprof_core::{Label, LossKind, Marker, Pid, Quantity, StackId, Waker};

use crate::amount::Amount;
use crate::collector::{Collector, subject};
use crate::frames::Printed;
use crate::pending::Pending;
use crate::series::{Series, Unit};
use crate::text::{self, first_word, indentation, is_digits, number};
use crate::{Reader, Unreadable};

const CALLS: &str = "calls";

/// What a tool's first line says of its numbers. Folded output may have it too.
#[derive(Clone, Copy, Default)]
pub enum Banner {
    #[default]
    None,
    OffCpu,
    Samples,
    Calls,
}

impl Banner {
    pub fn of(line: &str) -> Option<Self> {
        let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        if starts(&["Tracing off-CPU time (us)", "Tracing blocked time (us)"]) {
            Some(Self::OffCpu)
        } else if starts(&["Sampling at "]) {
            Some(Self::Samples)
        } else if starts(&["Tracing "]) && line.contains(" functions for ") {
            Some(Self::Calls)
        } else {
            (starts(&["Tracing ", "Sampling "]) && line.ends_with('.') || line == "Detaching...")
                .then_some(Self::None)
        }
    }

    /// Takes `line` if it is a banner, or a warning of lost stacks.
    pub fn read(&mut self, line: &str, into: &mut Collector) -> bool {
        let warning = line.strip_prefix("WARNING: ").map(first_word);
        let lost = warning.filter(|(_, rest)| rest.starts_with("stack traces"));
        if let Some(count) = lost.and_then(|(count, _)| number(count)) {
            into.lose(LossKind::LostEvents, count);
            return true;
        }
        Self::of(line)
            .inspect(|&it| *self = if matches!(it, Self::None) { *self } else { it })
            .is_some()
    }

    pub fn series(self) -> Series {
        let mut series = Series::new("", Quantity::Unstated, Unit::Unstated);
        self.describe(&mut series);
        series
    }

    pub fn describe(self, series: &mut Series) {
        match (self, Unit::of_time("us")) {
            (Self::OffCpu, Some(unit)) => (series.quantity, series.unit) = (Quantity::OffCpu, unit),
            (Self::Samples, _) => (series.quantity, series.unit) = (Quantity::OnCpu, Unit::Samples),
            (Self::Calls, _) => {
                series.quantity = Quantity::Event(CALLS.into());
                series.unit = Unit::Named(CALLS.into());
            }
            _ => {}
        }
    }
}

/// Under Python 3 some tools print a name as `b'name'`.
fn unquoted(text: &str) -> Cow<'_, str> {
    let opening = text.match_indices("b'").find(|(at, _)| *at == 0 || text[..*at].ends_with(' '));
    let parts = opening.and_then(|(at, _)| Some((&text[..at], text[at + 2..].rsplit_once('\'')?)));
    parts.map_or(text.into(), |(before, (name, after))| format!("{before}{name}{after}").into())
}

/// `-  name (pid)`, or stackcount's `name [pid]`.
fn process(text: &str) -> Option<(&str, u32)> {
    let (name, pid) = match text.strip_prefix("- ") {
        Some(rest) => rest.strip_suffix(')')?.rsplit_once('(')?,
        None => text.strip_suffix(']')?.rsplit_once(" [")?,
    };
    Some((name.trim_ascii(), number(pid)?))
}

/// offwaketime's `waker:  name pid` and `target:  name pid`.
fn party<'a>(text: &'a str, role: &str) -> Option<(&'a str, u32)> {
    let (name, pid) = text.strip_prefix(role)?.rsplit_once(' ')?;
    Some((name.trim_ascii(), number(pid)?))
}

/// `name`, or in full `#1 0xffffffff8100 name+0x12 (module+0x345)`.
fn frame(text: &str) -> Printed<'_> {
    let (word, rest) = first_word(text);
    let text = if word.strip_prefix('#').is_some_and(is_digits) { rest } else { text };
    let (word, rest) = first_word(text);
    let is_bare_address =
        word.len() >= 6 && !rest.is_empty() && word.contains(|c: char| c.is_ascii_digit());
    let address = text::address(word).or_else(|| text::hex(word).filter(|_| is_bare_address));
    let text = if address.is_some() { rest } else { text };
    let located = text::parenthesised(text).filter(|(_, path)| path.starts_with(['/', '[']));
    let (symbol, place) = located.map_or((text, None), |(symbol, path)| (symbol, Some(path)));
    let place = place.map(text::without_offset);
    Printed {
        symbol: Some(text::without_offset(symbol).0).filter(|symbol| !symbol.is_empty()),
        module: place.map(|place| place.0),
        offset: place.and_then(|place| place.1),
        address,
        is_inlined: false,
    }
}

fn is_value(line: &str) -> bool {
    indentation(line) > 0 && is_digits(line.trim_ascii())
}

pub fn recognises(lines: &[&str]) -> bool {
    let names_process = |text: &str| {
        process(text).or_else(|| party(text, "target:")).is_some() || text.starts_with("waker:")
    };
    lines.windows(2).any(|pair| names_process(pair[0].trim_ascii()) && is_value(pair[1]))
}

pub fn may_be(lines: &[&str]) -> bool {
    let is_record =
        |pair: &[&str]| indentation(pair[0]) > 0 && !is_value(pair[0]) && is_value(pair[1]);
    let is_like_frame =
        |line: &&&str| [2, 4].contains(&indentation(line)) && !line.ends_with([';', ',', '.']);
    lines.windows(2).any(is_record) && 3 * lines.iter().filter(is_like_frame).count() > lines.len()
}

#[derive(Default)]
pub struct Bcc {
    banner: Banner,
    stack: Pending,
    process: Option<(String, u32)>,
    /// Its stack is None while it is being read.
    waker: Option<(String, u32, Option<StackId>)>,
    /// The record began with its target, as wakeuptime's do. Its one stack is the waker's, and it has no pids.
    has_target_first: bool,
    /// The line on which the record began.
    begun: Option<u64>,
}

impl Bcc {
    fn add(&mut self, value: Amount, into: &mut Collector) {
        let (name, pid) = self.process.take().unwrap_or_default();
        self.stack.drop_tracer_of_wait();
        let is_bare = self.stack.is_empty() && (name.is_empty() || self.has_target_first);
        let stack = if is_bare { into.marked(Marker::NoStack) } else { self.stack.take(into) };
        let mut subject = subject(into.thread(pid, 0, &name), stack, Label::Absent);
        subject.context.waker = self.waker.take().and_then(|(process, pid, stack)| {
            Some(Box::new(Waker::new(process, (pid != 0).then_some(Pid(pid)), stack?)))
        });
        let series = into.series("", || self.banner.series());
        into.add(series, subject, 0, value);
        (self.begun, self.has_target_first) = (None, false);
    }
}

impl Reader for Bcc {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        let text = &*unquoted(line.trim_ascii());
        // stackcount prints the time before each interval, whose counts start anew.
        if text.is_empty() || self.banner.read(line, into) || text::is_time_of_day(line) {
            return Ok(());
        }
        if let Some(value) = Amount::parse(text).filter(|_| is_digits(text)) {
            self.add(value, into);
            return Ok(());
        }
        // A file may have lost the space before its first line.
        if indentation(line) == 0 && (into.line > 1 || text.contains(' ')) {
            return Err(Unreadable);
        }
        let is_first = self.begun.is_none();
        self.begun.get_or_insert(into.line);
        if let Some(name) = text.strip_prefix("target:").filter(|_| is_first) {
            (self.process, self.has_target_first) = (Some((name.trim_ascii().into(), 0)), true);
        } else if let Some(name) = text.strip_prefix("waker:").filter(|_| self.has_target_first) {
            self.stack.end_kernel();
            self.waker = Some((name.trim_ascii().into(), 0, Some(self.stack.take(into))));
        } else if let Some((name, pid)) = process(text).or_else(|| party(text, "target:")) {
            self.process = Some((name.into(), pid));
        } else if let Some((name, pid)) = party(text, "waker:") {
            self.waker = Some((name.into(), pid, None));
        } else if text.split_ascii_whitespace().eq(["--", "--"]) {
            // The waker's stack is printed root first.
            self.stack.reverse();
            let stack = self.stack.take(into);
            self.waker.iter_mut().for_each(|waker| waker.2 = Some(stack));
        } else if text.split_ascii_whitespace().all(|word| word == "--" || word == "-") {
            if self.waker.as_ref().is_none_or(|waker| waker.2.is_some()) {
                self.stack.end_kernel();
            }
        } else if text.starts_with("[Missed ") {
            self.stack.push_marker(Marker::Lost);
            into.check_depth(self.stack.depth());
        } else {
            self.stack.push(frame(text), into);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, into: &mut Collector) {
        self.begun.into_iter().for_each(|line| into.skip(line));
    }
}
