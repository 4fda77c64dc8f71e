//! The text of tracefs's `trace` file, and of `trace-cmd report`.

use std::collections::VecDeque;

use xprof_core::{LossKind, Nanos};

use crate::collector::Collector;
use crate::frames::Printed;
use crate::pending::Pending;
use crate::text::{self, first_word, number};
use crate::trace::{Event, Fact, Task, Trace};
use crate::{Reader, Unreadable};

/// A stack is an entry of its own, and other threads' entries may come between it and its event.
const MOST_BETWEEN: usize = 4096;

struct Entry<'a> {
    name: &'a str,
    pid: u32,
    tid: u32,
    cpu: u32,
    time: Nanos,
    text: &'a str,
}

/// `name-tid (pid) [cpu] flags time: text`, perhaps without the pid and the flags.
fn entry(line: &str) -> Option<Entry<'_>> {
    line.match_indices(" [").take(4).find_map(|(at, _)| {
        let (cpu, rest) = line[at + 2..].split_once("] ")?;
        let task = line[..at].trim_ascii();
        let (task, pid) = match task.strip_suffix(')').and_then(|it| it.rsplit_once(" (")) {
            Some((task, pid)) => (task.trim_ascii_end(), number(pid.trim_ascii()).unwrap_or(0)),
            None => (task, 0),
        };
        let (name, tid) = task.rsplit_once('-').filter(|(name, _)| !name.ends_with([' ', '/']))?;
        let stamp = |(word, text)| Some((text::seconds(str::strip_suffix(word, ':')?)?, text));
        let (time, text) =
            stamp(first_word(rest)).or_else(|| stamp(first_word(first_word(rest).1)))?;
        Some(Entry { name, pid, tid: number(tid)?, cpu: number(cpu)?, time, text })
    })
}

pub fn recognises(lines: &[&str]) -> bool {
    let data = lines.iter().filter(|it| !it.starts_with(['#', '\t']) && first_word(it).0 != "=>");
    lines.iter().any(|line| line.starts_with("# tracer: "))
        || 2 * data.clone().filter(|line| entry(line).is_some()).count() >= data.count().clamp(1, 8)
}

/// `name`, with an offset, a module or an address after it, or `<address>`.
fn frame(text: &str) -> Printed<'_> {
    let (word, _) = first_word(text);
    let raw = word.strip_prefix('<').and_then(|it| it.strip_suffix('>')).and_then(text::hex);
    match raw.or_else(|| text::address(word)) {
        Some(address) => Printed { address: Some(address), ..Printed::default() },
        None if word.starts_with('/') => {
            let (path, offset) = word.strip_suffix(']').and_then(|it| it.split_once("[+")).unzip();
            let offset = offset.and_then(text::address);
            Printed { module: path.or(Some(word)), offset, address: Some(0), ..Printed::default() }
        }
        None => {
            let symbol =
                Some(if word == "??" { "[unknown]" } else { text::without_offset(word).0 });
            Printed { symbol, module: (word != "??").then_some("kernel"), ..Printed::default() }
        }
    }
}

#[derive(Default)]
pub struct Ftrace {
    trace: Trace,
    waiting: VecDeque<(Event, Pending)>,
    /// The event in `waiting` whose frames are being read; None within that if it was not found.
    receiver: Option<Option<usize>>,
}

impl Ftrace {
    /// Full buffers are overwritten, each CPU's at its own pace. Until the last of them starts, the
    /// trace lacks whole CPUs.
    fn start_again(&mut self, into: &mut Collector) {
        *self = Self::default();
        into.forget_series();
        into.profile.notice("The window starts where every CPU's buffer has events.");
    }

    fn pass_on(&mut self, keep: usize, into: &mut Collector) {
        for (event, mut stack) in self.waiting.drain(..self.waiting.len().saturating_sub(keep)) {
            stack.drop_tracer();
            let stack = stack.take(into);
            self.trace.add(&event, stack, into);
        }
    }
}

/// From `CPU:1 [LOST 12 EVENTS]`, or the header's `entries-in-buffer/entries-written: 8/20`.
fn lost(line: &str) -> Option<u64> {
    if let Some((_, counts)) = line.split_once("entries-written: ") {
        let (kept, written) = first_word(counts).0.split_once('/')?;
        return Some(number::<u64>(written)?.saturating_sub(number(kept)?));
    }
    let (_, said) = line.strip_prefix("CPU:")?.split_once(" [")?;
    Some(said.split(' ').find_map(number).unwrap_or(1))
}

impl Reader for Ftrace {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        if let ("=>", text) = first_word(line) {
            let receiver = self.receiver.ok_or(Unreadable)?;
            receiver.into_iter().for_each(|at| self.waiting[at].1.push(frame(text), into));
            return Ok(());
        }
        let Some(Entry { name, pid, tid, cpu, time, text }) = entry(line) else {
            if line.starts_with("##### CPU ") {
                self.start_again(into);
            }
            let lost = lost(line).inspect(|&count| into.lose(LossKind::LostEvents, count));
            if lost.is_some() && !line.starts_with('#') {
                self.waiting.push_back((Event::lost(), Pending::default()));
                self.receiver = None;
                self.pass_on(MOST_BETWEEN, into);
            }
            let is_header = line.is_empty() || line.starts_with('#') || line.starts_with("cpus=");
            return (is_header || lost.is_some()).then_some(()).ok_or(Unreadable);
        };
        if text.ends_with("stack trace>") || text.ends_with("<stack trace >") {
            let is_own =
                |(it, _): &(Event, _)| it.task.tid == tid && (tid != 0 || it.cpu == Some(cpu));
            self.receiver = Some(self.waiting.iter().rposition(is_own));
            return Ok(());
        }
        self.receiver = None;
        let (event, fields) = first_word(text);
        // The function tracer prints `name <-caller`.
        let event = event.strip_suffix(':').or(fields.starts_with("<-").then_some("function"));
        let event = event.ok_or(Unreadable)?;
        let event = Event {
            name: event.into(),
            task: Task { name: name.into(), pid, tid },
            cpu: Some(cpu),
            time: Some(time),
            period: None,
            fact: Fact::of_text(event, fields),
        };
        self.waiting.push_back((event, Pending::default()));
        self.pass_on(MOST_BETWEEN, into);
        Ok(())
    }

    fn finish(mut self: Box<Self>, into: &mut Collector) {
        self.pass_on(0, into);
        self.trace.finish(into);
    }
}
