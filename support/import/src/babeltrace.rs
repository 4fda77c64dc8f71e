//! The text that babeltrace2 makes of an LTTng kernel trace:
//! `[time] (+delta) host event: { name = value, .. }, { .. }`.

use std::collections::VecDeque;

use foldhash::HashMap;
use xprof_core::{LossKind, Nanos, StackId};

use crate::collector::Collector;
use crate::frames::Printed;
use crate::pending::Pending;
use crate::text::{self, first_word, number};
use crate::trace::{Event, Fact, Task, Trace, WHY_NO_LOCK_EVENTS};
use crate::{Reader, Unreadable};

const DAY: Nanos = Nanos(86_400_000_000_000);
/// Without a `tid` context, only a CPU's first switch tells who ran there before it.
const MOST_UNPLACED: usize = 65_536;

/// The time, the event's name and its fields. A time of day may have a date before it.
fn parts(line: &str) -> Option<(Nanos, &str, &str)> {
    let (stamp, rest) = line.strip_prefix('[')?.split_once("] ")?;
    let mut clock = stamp.rsplit(' ').next()?.rsplit(':');
    let mut time = text::seconds(clock.next()?)?;
    for (part, seconds) in clock.zip([60, 3600]) {
        time += Nanos(u64::from(number::<u8>(part)?) * seconds * 1_000_000_000);
    }
    let (head, fields) = rest.split_once(": {")?;
    Some((time, head.rsplit(' ').next()?, fields))
}

pub fn recognises(lines: &[&str]) -> bool {
    lines.iter().any(|line| parts(line).is_some_and(|(.., fields)| fields.ends_with('}')))
}

/// Every `name = value`, however it is nested. An array's items go by the array's name, and an
/// enumeration by its number.
fn fields(mut text: &str) -> Vec<(&str, &str)> {
    let (mut found, mut outer) = (Vec::new(), "");
    while let Some((before, rest)) = text.split_once(" = ") {
        let name = before.rsplit([' ', '{']).next().unwrap_or("");
        let name = if name.starts_with('[') || name == "container" { outer } else { name };
        let mut is_escaped = false;
        let ends = |c: char| {
            let ends = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            ends
        };
        let (value, after) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once(ends).unwrap_or((quoted, "")),
            None => rest.split_at(rest.find([',', ' ']).unwrap_or(rest.len())),
        };
        match value {
            "[" | "(" | "{" if !rest.starts_with('"') => outer = name,
            _ => found.push((name, value)),
        }
        text = after;
    }
    found
}

/// The escapes of control characters stay as they are.
fn unescaped(value: &str) -> String {
    let parts = value
        .split("\\\\")
        .map(|it| it.replace("\\\"", "\"").replace("\\'", "'").replace("\\?", "?"));
    if value.contains('\\') { parts.collect::<Vec<_>>().join("\\") } else { value.into() }
}

#[derive(Default)]
pub struct Babeltrace {
    trace: Trace,
    running: HashMap<u32, Task>,
    /// Events from the first whose thread is not known, and whether each one's is.
    waiting: VecDeque<(Event, StackId, bool)>,
    latest: Nanos,
    /// The days that have passed.
    days: Nanos,
    has_lock_events: bool,
}

impl Babeltrace {
    fn pass_on(&mut self, keep: usize, into: &mut Collector) {
        while self.waiting.len() > keep || self.waiting.front().is_some_and(|it| it.2) {
            let Some((event, stack, _)) = self.waiting.pop_front() else { return };
            self.trace.add(&event, stack, into);
        }
    }

    fn follow(&mut self, cpu: u32, from: &Task, to: &Task) {
        if self.running.insert(cpu, to.clone()).is_none() {
            let unplaced = self.waiting.iter_mut().filter(|it| !it.2 && it.0.cpu == Some(cpu));
            unplaced.for_each(|it| (it.0.task, it.2) = (from.clone(), true));
        }
    }
}

impl Reader for Babeltrace {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        if let Some((_, said)) =
            line.split_once(" discarded ").filter(|_| line.starts_with("WARNING"))
        {
            into.lose(LossKind::LostEvents, number(first_word(said).0).unwrap_or(1));
            return Ok(());
        }
        let Some((time, name, text)) = parts(line).filter(|_| line.ends_with('}')) else {
            return line.is_empty().then_some(()).ok_or(Unreadable);
        };
        if self.latest < DAY && time + Nanos(DAY.0 / 2) < self.latest {
            self.days += DAY;
        }
        self.latest = time;
        let all = fields(text);
        // A context comes first, and an event may have a field of the same name.
        let context_length = text.rfind("}, {").map_or(0, |at| fields(&text[..at]).len());
        let (context, own) = all.split_at(context_length.min(all.len()));
        let find = |fields: &[(&str, &'_ str)], name: &str| {
            fields.iter().find(|field| field.0 == name).map(|field| unescaped(field.1))
        };
        let id =
            |names: [&str; 2]| names.iter().find_map(|name| number::<u32>(&find(context, name)?));
        let fact = Fact::of_fields(name, &|name| find(own, name));
        let cpu = id(["cpu_id"; 2]);
        let mut task = id(["tid", "vtid"]).map(|tid| {
            let name = find(context, "procname").unwrap_or_else(|| format!("[tid {tid}]"));
            Task { name, pid: id(["pid", "vpid"]).unwrap_or(0), tid }
        });
        if let Some((Fact::Switch { from, to, .. }, cpu)) = fact.as_ref().zip(cpu) {
            self.follow(cpu, from, to);
            task.get_or_insert_with(|| from.clone());
        }
        let task = task.or_else(|| self.running.get(&cpu?).cloned());
        let mut stack = Pending::default();
        for array in ["callstack_kernel", "callstack_user"] {
            let addresses =
                context.iter().filter(|it| it.0 == array).filter_map(|it| text::address(it.1));
            for address in addresses.filter(|&address| address != u64::MAX) {
                stack.push(Printed { address: Some(address), ..Printed::default() }, into);
            }
        }
        stack.drop_tracer();
        self.has_lock_events |= crate::trace::is_lock_event(name);
        let is_placed = task.is_some() || cpu.is_none();
        let unknown = || Task { name: format!("[cpu {}]", cpu.unwrap_or(0)), pid: 0, tid: 0 };
        let (name, task, time) =
            (name.into(), task.unwrap_or_else(unknown), Some(time + self.days));
        let event = Event { name, task, cpu, time, period: None, fact };
        self.waiting.push_back((event, stack.take(into), is_placed));
        self.pass_on(MOST_UNPLACED, into);
        Ok(())
    }

    fn finish(mut self: Box<Self>, into: &mut Collector) {
        self.pass_on(0, into);
        self.trace.finish(into);
        if !self.has_lock_events {
            into.profile.notice(format!("The trace has no lock events: {WHY_NO_LOCK_EVENTS}."));
        }
    }
}
