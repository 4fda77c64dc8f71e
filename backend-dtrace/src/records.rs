//! The lines that the scripts print, as data. docs/formats.md describes them.

use xprof_core::{Bucket, Nanos, Pid, Tally, Thread, Tid};

use xprof_script_capture::{Ended, Fields, Kind, Queue, Reason, Record, Stacks, Unreadable};

use crate::script::one_wait;

/// A script asks for far fewer frames.
const MOST_FRAMES: usize = 10_000;

fn thread(fields: &mut Fields) -> Option<Thread> {
    let (pid, tid) = fields.pair(32).map(|(pid, tid)| (Pid(pid as u32), Tid(tid as u32)))?;
    Some(Thread { pid, tid, process: fields.text()?, name: fields.text()?, ..Thread::default() })
}

fn reason(fields: &mut Fields) -> Option<Reason> {
    let (object, kind) = fields.pair(8)?;
    Some(Reason { message: fields.text()?, object, ..Reason::plain(Kind::numbered(kind as u8)?) })
}

fn ended(fields: &mut Fields, has_ready: bool) -> Option<Ended> {
    let (thread, reason) = (thread(fields)?, reason(fields)?);
    let (start, ready) = (fields.time()?, fields.time()?);
    let end = if has_ready { fields.time()? } else { ready };
    (start <= ready && ready <= end).then_some(Ended { thread, reason, start, ready, end })
}

/// Only the sum of the connections that were never accepted is known, so they are taken to be of
/// their mean length. Each that is still queued adds the window's length to that sum.
fn queue(fields: &mut Fields, window: Nanos) -> Option<Queue> {
    let listener = reason(fields)?;
    let [queued, count, partial]: [i64; 3] = [fields.number()?, fields.number()?, fields.number()?];
    let total = i128::from(partial) + i128::from(queued) * i128::from(window.0);
    let total_ns = Nanos(u64::try_from(total).unwrap_or(0));
    let unaccepted = u64::try_from(count).ok().filter(|&count| count > 0).map(|count| {
        let mut tally = Tally { count, total_ns, ..Tally::of(Nanos(total_ns.0 / count)) };
        tally.histogram[0].2 = count;
        tally
    });
    Some(Queue {
        listener,
        unaccepted: unaccepted.unwrap_or_default(),
        too_short: Tally::default(),
        peak_depth: fields.number()?,
        backlog: fields.number()?,
    })
}

/// A record whose frames are still as dtrace printed them, leaf first.
pub struct Printed {
    pub thread: Thread,
    pub kernel: Vec<String>,
    pub user: Vec<String>,
    pub event: Event,
}

pub enum Event {
    /// How many samples.
    Samples(u64),
    Began(Reason, Nanos),
    /// Whom the thread woke, and when.
    Woke(Tid, Nanos),
    Waits(Reason, Tally),
}

impl Printed {
    pub fn with(self, stacks: Stacks) -> Record {
        let (thread, stacks) = (self.thread, stacks.into());
        match self.event {
            Event::Samples(count) => Record::Sample(thread, stacks, count),
            Event::Began(reason, start) => Record::Began(thread, reason, stacks, start),
            Event::Woke(woken, time) => Record::Waker { waker: thread, woken, stacks, time },
            Event::Waits(reason, tally) => Record::Waits(thread, reason, stacks, tally),
        }
    }
}

pub enum Parsed {
    Whole(Record),
    Unnamed(Printed),
}

/// A record with stacks, as far as it has been read.
struct Partial {
    word: String,
    head: String,
    kernel: Vec<String>,
    user: Vec<String>,
    part: Part,
}

enum Part {
    Kernel,
    User,
    /// With what each wait adds to its row.
    Histogram(Tally, u64),
}

impl Partial {
    fn finish(self, mut value: Fields) -> Option<Printed> {
        let mut head = Fields(&self.head);
        let thread = thread(&mut head)?;
        let event = match (self.word.as_str(), self.part) {
            ("sample", Part::User) => Event::Samples(value.number()?),
            // The first number only keeps one epoch's entry apart from the next.
            ("began", Part::User) => {
                Event::Began(reason(&mut head)?, value.time().and(value.time())?)
            }
            ("waker", Part::User) => Event::Woke(Tid(head.number()?), value.time()?),
            ("waits", Part::Histogram(tally, _)) => Event::Waits(reason(&mut head)?, tally),
            _ => return None,
        };
        Some(Printed { thread, kernel: self.kernel, user: self.user, event })
    }
}

/// The word after a line's `#`, and the rest.
pub fn marked(line: &str) -> Option<(&str, Fields<'_>)> {
    let marked = line.strip_prefix('#')?;
    let (word, rest) = marked.split_once(char::is_whitespace).unwrap_or((marked, ""));
    Some((word, Fields(rest)))
}

#[derive(Default)]
pub struct Parser {
    partial: Option<Partial>,
    opened: Nanos,
    closed: Nanos,
}

impl Parser {
    /// `line` is trimmed, and not empty.
    pub fn line(&mut self, line: &str) -> Result<Option<Parsed>, Unreadable> {
        let Some((word, rest)) = marked(line) else { return self.inner(line).map(|()| None) };
        let unfinished = self.partial.take();
        let mut go_on = |partial| {
            self.partial = Some(partial);
            Ok(None)
        };
        let parsed = match (word, unfinished) {
            ("sample" | "began" | "waits" | "waker", unfinished) => {
                let (word, head, kernel, user) =
                    (word.into(), rest.0.into(), Vec::new(), Vec::new());
                go_on(Partial { word, head, kernel, user, part: Part::Kernel })?;
                return unfinished.map_or(Ok(None), |_| Err(Unreadable));
            }
            ("user", Some(partial)) => return go_on(Partial { part: Part::User, ..partial }),
            ("value", Some(partial)) if partial.word == "waits" => {
                let mut head = Fields(&partial.head);
                let kind =
                    thread(&mut head).and_then(|_| reason(&mut head)).ok_or(Unreadable)?.kind;
                let part = Part::Histogram(Tally::default(), one_wait(kind.is_queue()));
                return go_on(Partial { part, ..partial });
            }
            ("value" | "done", Some(partial)) => partial.finish(rest).map(Parsed::Unnamed),
            _ => single(word, rest, self.closed - self.opened).map(Parsed::Whole),
        };
        match parsed {
            Some(Parsed::Whole(Record::Opened { time, .. })) => self.opened = time,
            Some(Parsed::Whole(Record::Closed(time))) => self.closed = time,
            _ => {}
        }
        parsed.map(Some).ok_or(Unreadable)
    }

    fn inner(&mut self, line: &str) -> Result<(), Unreadable> {
        let Partial { kernel, user, part, .. } = self.partial.as_mut().ok_or(Unreadable)?;
        let frames = match part {
            Part::Kernel => kernel,
            Part::User => user,
            Part::Histogram(..) if line.starts_with("value") => return Ok(()),
            Part::Histogram(tally, one) => {
                return bucket(line, *one).map(|it| tally.merge(&it)).ok_or(Unreadable);
            }
        };
        (frames.len() < MOST_FRAMES).then(|| frames.push(line.into())).ok_or(Unreadable)
    }
}

/// From a row such as `65536 |@@@@ 2000000150000`. Its waits are taken to be of their mean length.
fn bucket(row: &str, one_wait: u64) -> Option<Tally> {
    let (from, rest) = row.split_once('|')?;
    let packed: u64 = rest.rsplit([' ', '@']).next()?.parse().ok()?;
    let (count, total_ns) = (packed / one_wait, Nanos(packed % one_wait));
    let Some(mean) = total_ns.0.checked_div(count).map(Nanos) else {
        return (packed == 0).then(Tally::default);
    };
    let from = Nanos(from.trim().parse().ok()?);
    let histogram = [Bucket(from, from + from, count)].into();
    Some(Tally { count, total_ns, min_ns: mean, max_ns: mean, histogram })
}

fn single(word: &str, mut fields: Fields, window: Nanos) -> Option<Record> {
    Some(match word {
        "gone" => Record::Gone(Tid(fields.number()?), fields.time()?),
        "running" => Record::Running(thread(&mut fields)?, fields.time()?),
        "ran" => Record::Ran(thread(&mut fields)?, fields.time()?),
        "ended" => Record::Ended(ended(&mut fields, true)?),
        "accept" => Record::Accept(ended(&mut fields, false)?),
        "short" => {
            Record::Short(reason(&mut fields)?, Tally::untimed(fields.number()?, fields.time()?))
        }
        "queue" => Record::Queue(queue(&mut fields, window)?),
        _ => return Record::plain(word, &mut fields),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_holds_count_and_time() {
        let tally = bucket(
            "65536 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@ 2000000150000",
            one_wait(false),
        )
        .unwrap();
        assert_eq!((tally.count, tally.total_ns, tally.max_ns), (2, Nanos(150_000), Nanos(75_000)));
        assert_eq!(tally.histogram[..], [Bucket(Nanos(65_536), Nanos(131_072), 2)]);
        assert_eq!(bucket("32768 |        0", one_wait(false)), Some(Tally::default()));
    }
}
