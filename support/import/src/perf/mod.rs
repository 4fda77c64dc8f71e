//! The output of `perf script`: for each sample a header, and then its frames, leaf first.

mod frame_lines;
mod header;
mod own_frame;

use std::collections::HashSet;

use frame_lines::{FrameLines, frame, is_plain_frame, is_source_line, starts_with_source};
use header::Header;
use xprof_core::{FrameId, LossKind, Marker};

use crate::collector::Collector;
use crate::text::{self, first_word, is_prompt};
use crate::trace::{Event, Fact, Trace};
use crate::{Reader, Unreadable};

pub fn recognises(lines: &[&str]) -> bool {
    let mut headers = lines
        .iter()
        .enumerate()
        .filter(|it| !is_prompt(it.1))
        .map(|(at, it)| (at, Header::parse(it)));
    let is_whole = |(at, header): (usize, Header)| {
        let has_frame =
            lines.get(at + 1).is_some_and(|it| is_plain_frame(it)) || is_plain_frame(header.rest);
        header.time.is_some() && header.event.is_some() && (header.tid != 0 || header.cpu.is_some())
            || header.is_sure() && has_frame
    };
    headers.clone().any(is_whole)
        || 2 * headers.by_ref().filter(|it| it.1.has_address).count() > lines.len()
}

/// Its headers have few fields, or there are none.
pub fn may_be(lines: &[&str]) -> bool {
    let is_frame = |line: &&str| line.starts_with('\t') && line.len() > 16 && frame(line).is_some();
    3 * lines.iter().copied().filter(is_frame).count() > lines.len()
        || lines.iter().any(|line| line.starts_with("# perf version"))
}

/// A sample whose frames are still being read.
struct Open {
    event: Event,
    line: u64,
    /// Whether it is a sample even if no frame follows.
    stands_alone: bool,
    /// The rest of the header's line, which has the frame of a sample without a stack.
    own_frame: String,
}

pub struct Perf {
    trace: Trace,
    /// Otherwise any line that is no frame starts a sample.
    has_sure_headers: bool,
    /// The events that the first sure headers have. A line with one of them is a header too: where there
    /// are no ids, only a thread whose name ends in a number seems to have one.
    events: HashSet<String>,
    open: Option<Open>,
    /// A sample that is over, whose strings serve for the next.
    spare: Option<Open>,
    frames: Vec<FrameId>,
    frame_lines: FrameLines,
    after_blank: bool,
    /// The lines since the last blank one end in a stack, which perf may follow with more of the sample's fields.
    after_stack: bool,
    /// No sample has had a header, so blank lines part them.
    is_headless: bool,
}

impl Perf {
    pub fn new(start: &[&str]) -> Self {
        let headers = start.iter().map(|line| Header::parse(line));
        // The instruction's bytes look like an event after an id.
        let sure = headers.filter(|it| it.is_sure() && it.event != Some("insn"));
        Self {
            events: sure.filter_map(|header| header.event.map(Into::into)).collect(),
            trace: Trace::default(),
            has_sure_headers: recognises(
                &start.iter().copied().filter(|it| !it.is_empty()).collect::<Vec<_>>(),
            ),
            open: None,
            spare: None,
            frames: Vec::new(),
            frame_lines: FrameLines::default(),
            after_blank: false,
            after_stack: false,
            is_headless: false,
        }
    }

    fn push_frame(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        self.frame_lines.push(line, &mut self.frames, into)
    }

    fn close(&mut self, into: &mut Collector) {
        let Some(mut open) = self.open.take() else { return };
        if self.frames.is_empty() && !open.own_frame.is_empty() {
            match own_frame::own_frame(&open.own_frame) {
                Some(frame) => open.stands_alone |= self.push_frame(frame, into).is_ok(),
                None => into.refuse(
                    format!("line {} has several numbers and no symbol, so its ip cannot be told from addr, weight, ins_lat or phys_addr", open.line),
                    "print it with perf script -F +sym, or without those fields",
                ),
            }
        }
        if self.frames.is_empty() && !open.stands_alone {
            return into.skip(open.line);
        }
        self.frames.reverse();
        let is_bare = self.frames.is_empty() && open.event.task.name.is_empty();
        let stack = if is_bare { into.marked(Marker::NoStack) } else { into.stack(&self.frames) };
        self.frames.clear();
        self.trace.add(&open.event, stack, into);
        self.spare = Some(open);
    }

    fn open(&mut self, header: &Header, into: &mut Collector) {
        self.close(into);
        let name = header.event.unwrap_or("");
        let fact = match first_word(header.rest) {
            (record, rest)
                if record.starts_with("PERF_RECORD_") || name.starts_with("PERF_RECORD_") =>
            {
                if record == "PERF_RECORD_LOST" {
                    into.lose(LossKind::LostEvents, text::number(first_word(rest).1).unwrap_or(1));
                    let stack = into.stack(&[]);
                    self.trace.add(&Event::lost(), stack, into);
                }
                if !record.starts_with("PERF_RECORD_SWITCH") || first_word(rest).0 != "IN" {
                    return;
                }
                Some(Fact::Resumed)
            }
            _ => Fact::of_text(name, header.rest),
        };
        let (mut event, mut own_frame) =
            self.spare.take().map(|spare| (spare.event, spare.own_frame)).unwrap_or_default();
        name.clone_into(&mut event.name);
        header.name.clone_into(&mut event.task.name);
        (event.task.pid, event.task.tid, event.cpu) = (header.pid, header.tid, header.cpu);
        (event.time, event.period, event.fact) = (header.time, header.period, fact);
        // After a tracepoint's name come its fields, which may start like an address.
        let is_tracepoint = name.contains(':') && crate::trace::plain_event(name).contains(':');
        if is_tracepoint { "" } else { header.rest }.clone_into(&mut own_frame);
        let stands_alone = header.time.is_some() || is_tracepoint;
        self.open = Some(Open { event, line: into.line, stands_alone, own_frame });
    }
}

impl Reader for Perf {
    fn line(&mut self, line: &str, into: &mut Collector) -> Result<(), Unreadable> {
        let after_blank = std::mem::replace(&mut self.after_blank, line.is_empty());
        self.after_stack &= !after_blank;
        if line.is_empty() {
            return Ok(());
        }
        if line.starts_with('\t') {
            self.after_stack = true;
            if !self.has_sure_headers && (self.open.is_none() || self.is_headless && after_blank) {
                self.is_headless = true;
                self.open(&Header::default(), into);
            }
            return if self.open.is_some() { self.push_frame(line, into) } else { Err(Unreadable) };
        }
        let header = Header::parse(line);
        if (line == "#" || line.starts_with("# ")) && (header.time.is_none() || header.tid == 0) {
            return Ok(());
        }
        let is_frame = header.time.is_none() && is_plain_frame(line);
        if is_frame && self.open.is_some() && (!after_blank || !header.is_sure()) {
            return self.push_frame(line, into);
        }
        let has_known_event = header.event.is_some_and(|event| self.events.contains(event));
        let is_more_fields = header.time.is_none()
            && (self.after_stack && line.starts_with(' ')
                || starts_with_source(line) && !has_known_event);
        let is_source = !header.is_sure() && (is_source_line(line) || line.starts_with('|'));
        if self.open.is_some() && (is_more_fields || is_source) {
            return Ok(());
        }
        self.after_stack = false;
        if header.is_sure() || has_known_event || !self.has_sure_headers && !is_prompt(line) {
            self.is_headless = false;
            self.open(&header, into);
            return Ok(());
        }
        // If it is a damaged header, its frames must not join the sample before.
        if after_blank {
            self.close(into);
        }
        Err(Unreadable)
    }

    fn finish(mut self: Box<Self>, into: &mut Collector) {
        self.close(into);
        self.trace.finish(into);
    }
}
