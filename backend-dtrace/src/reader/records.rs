//! The lines that the scripts print, as data. docs/dtrace.md describes them.

use std::str::FromStr;

use xprof_core::{Bucket, Nanos, Pid, Tally, Thread, Tid};

use super::stacks::{Place, Stacks};
use crate::kind::Kind;
use crate::script::one_wait;

/// A script asks for far fewer frames.
const MOST_FRAMES: usize = 10_000;

/// What a wait is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub kind: Kind,
    /// The kernel's word for it, or the name of a lock, a function or a listener.
    pub message: String,
    /// A lock's address, or a port.
    pub object: u64,
}

impl Reason {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, message: String::new(), object: 0 }
    }
}

#[derive(Debug)]
pub struct Ended {
    pub thread: Thread,
    pub reason: Reason,
    pub start: Nanos,
    /// When the thread was woken; the end if it was not.
    pub ready: Nanos,
    pub end: Nanos,
}

/// A listener's connections that were not accepted.
#[derive(Debug)]
pub struct Queue {
    pub listener: Reason,
    pub still_queued: i64,
    pub unaccepted: i64,
    /// With the window's length for each that is still queued, this makes their time.
    pub partial_ns: i64,
    pub peak_depth: u64,
    pub backlog: u64,
}

#[derive(Debug)]
pub enum Record {
    Opened { time: Nanos, unix_time: Nanos },
    Ready,
    Tick(Nanos),
    Closed(Nanos),
    Finished,
    Joined(Pid),
    Gone(Tid, Nanos),
    Running(Thread, Nanos),
    Ran(Thread, Nanos),
    Sample(Thread, Stacks, u64),
    Began(Thread, Reason, Stacks, Nanos),
    Ended(Ended),
    Accept(Ended),
    Waits(Thread, Reason, Stacks, Tally),
    Waker { waker: Thread, woken: Tid, stacks: Stacks, time: Nanos },
    Short(Reason, Tally),
    All(Kind, Nanos),
    AllSamples(u64),
    Queue(Queue),
}

/// The rest of a line.
struct Fields<'a>(&'a str);

impl Fields<'_> {
    fn word(&mut self) -> &str {
        let text = self.0.trim_start();
        let word;
        (word, self.0) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        word
    }

    fn number<T: FromStr>(&mut self) -> Option<T> {
        self.word().parse().ok()
    }

    /// Two numbers in one hexadecimal word, of which the second has `bits`.
    fn pair(&mut self, bits: u32) -> Option<(u64, u64)> {
        let both = u64::from_str_radix(self.word(), 16).ok()?;
        Some((both >> bits, both % (1 << bits)))
    }

    fn time(&mut self) -> Option<Nanos> {
        self.number().map(Nanos)
    }

    /// What `"%S"` prints: C's escapes, and `\0` at the end.
    fn text(&mut self) -> Option<String> {
        let mut rest = self.0.trim_start().strip_prefix('"')?;
        let mut bytes = Vec::new();
        loop {
            let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
            bytes.extend(plain.as_bytes());
            let Some(escape) = special.strip_prefix('\\') else {
                self.0 = &special[1..];
                let length = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
                return Some(String::from_utf8_lossy(&bytes[..length]).into());
            };
            let digits =
                escape.bytes().take(3).take_while(|byte| (b'0'..b'8').contains(byte)).count();
            let letter = escape.bytes().next().filter(u8::is_ascii)?;
            bytes.push(match b"abtnvfr".iter().position(|&known| known == letter) {
                Some(at) => 7 + at as u8,
                None if digits > 0 => u8::from_str_radix(&escape[..digits], 8).ok()?,
                None => letter,
            });
            rest = &escape[digits.max(1)..];
        }
    }

    fn thread(&mut self) -> Option<Thread> {
        let (pid, tid) = self.pair(32).map(|(pid, tid)| (Pid(pid as u32), Tid(tid as u32)))?;
        Some(Thread { pid, tid, process: self.text()?, name: self.text()?, cgroup: None })
    }

    fn kind(&mut self) -> Option<Kind> {
        Kind::numbered(self.number()?)
    }

    fn reason(&mut self) -> Option<Reason> {
        let (object, kind) = self.pair(8)?;
        Some(Reason { kind: Kind::numbered(kind as u8)?, message: self.text()?, object })
    }

    fn ended(&mut self, has_ready: bool) -> Option<Ended> {
        let (thread, reason, start, ready) =
            (self.thread()?, self.reason()?, self.time()?, self.time()?);
        let end = if has_ready { self.time()? } else { ready };
        (start <= ready && ready <= end).then_some(Ended { thread, reason, start, ready, end })
    }
}

/// A record with stacks, as far as it has been read.
struct Partial {
    word: String,
    head: String,
    stacks: Stacks,
    part: Part,
}

enum Part {
    Kernel,
    User,
    /// With what each wait adds to its row.
    Histogram(Tally, u64),
}

#[derive(Default)]
pub struct Parser(Option<Partial>);

/// The line makes no sense where it stands.
pub struct Unreadable;

impl Parser {
    /// `line` is trimmed, and not empty.
    pub fn line(&mut self, line: &str) -> Result<Option<Record>, Unreadable> {
        let Some(marked) = line.strip_prefix('#') else { return self.inner(line).map(|()| None) };
        let (word, rest) = marked.split_once(char::is_whitespace).unwrap_or((marked, ""));
        let unfinished = self.0.take();
        let mut go_on = |partial| {
            self.0 = Some(partial);
            Ok(None)
        };
        let record = match (word, unfinished) {
            ("sample" | "began" | "waits" | "waker", unfinished) => {
                let (word, head, stacks) = (word.into(), rest.into(), Stacks::default());
                go_on(Partial { word, head, stacks, part: Part::Kernel })?;
                return unfinished.map_or(Ok(None), |_| Err(Unreadable));
            }
            ("user", Some(partial)) => return go_on(Partial { part: Part::User, ..partial }),
            ("value", Some(partial)) if partial.word == "waits" => {
                let mut head = Fields(&partial.head);
                let kind = head.thread().and_then(|_| head.reason()).ok_or(Unreadable)?.kind;
                let part = Part::Histogram(Tally::default(), one_wait(kind.is_queue()));
                return go_on(Partial { part, ..partial });
            }
            ("value" | "done", Some(partial)) => stacked(partial, Fields(rest)),
            _ => single(word, Fields(rest)),
        };
        record.map(Some).ok_or(Unreadable)
    }

    fn inner(&mut self, line: &str) -> Result<(), Unreadable> {
        let Partial { stacks, part, .. } = self.0.as_mut().ok_or(Unreadable)?;
        let frames = match part {
            Part::Kernel => &mut stacks.kernel,
            Part::User => &mut stacks.user,
            Part::Histogram(..) if line.starts_with("value") => return Ok(()),
            Part::Histogram(tally, one) => {
                return bucket(line, *one).map(|it| tally.merge(&it)).ok_or(Unreadable);
            }
        };
        (frames.len() < MOST_FRAMES).then(|| frames.push(Place::parse(line))).ok_or(Unreadable)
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
    let histogram = vec![Bucket(from, from + from, count)];
    Some(Tally { count, total_ns, min_ns: mean, max_ns: mean, histogram })
}

fn stacked(Partial { word, head, stacks, part }: Partial, mut value: Fields) -> Option<Record> {
    let mut head = Fields(&head);
    let thread = head.thread()?;
    Some(match (word.as_str(), part) {
        ("sample", Part::User) => Record::Sample(thread, stacks, value.number()?),
        // The first number only keeps one epoch's entry apart from the next.
        ("began", Part::User) => {
            Record::Began(thread, head.reason()?, stacks, value.time().and(value.time())?)
        }
        ("waker", Part::User) => {
            Record::Waker { waker: thread, woken: Tid(head.number()?), stacks, time: value.time()? }
        }
        ("waits", Part::Histogram(tally, _)) => {
            Record::Waits(thread, head.reason()?, stacks, tally)
        }
        _ => return None,
    })
}

fn single(word: &str, mut fields: Fields) -> Option<Record> {
    Some(match word {
        "opened" => Record::Opened { time: fields.time()?, unix_time: fields.time()? },
        "ready" => Record::Ready,
        "tick" => Record::Tick(fields.time()?),
        "closed" => Record::Closed(fields.time()?),
        "finished" => Record::Finished,
        "joined" => Record::Joined(Pid(fields.number()?)),
        "gone" => Record::Gone(Tid(fields.number()?), fields.time()?),
        "running" => Record::Running(fields.thread()?, fields.time()?),
        "ran" => Record::Ran(fields.thread()?, fields.time()?),
        "ended" => Record::Ended(fields.ended(true)?),
        "accept" => Record::Accept(fields.ended(false)?),
        "short" => {
            Record::Short(fields.reason()?, Tally::untimed(fields.number()?, fields.time()?))
        }
        "all" => Record::All(fields.kind()?, fields.time()?),
        "all_samples" => Record::AllSamples(fields.number()?),
        "queue" => Record::Queue(Queue {
            listener: fields.reason()?,
            still_queued: fields.number()?,
            unaccepted: fields.number()?,
            partial_ns: fields.number()?,
            peak_depth: fields.number()?,
            backlog: fields.number()?,
        }),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_anything() {
        let mut fields = Fields(r#" "a \"b\"\n#x\\\303\251\0" "\0" 7"#);
        assert_eq!(fields.text().unwrap(), "a \"b\"\n#x\\é");
        assert_eq!((fields.text().unwrap(), fields.number()), (String::new(), Some(7)));
        for broken in ["\"open", "\"\\", "\"\\é\"", "\"\\777\"", "bare"] {
            assert_eq!(Fields(broken).text(), None, "{broken}");
        }
    }

    #[test]
    fn a_row_holds_count_and_time() {
        let tally = bucket(
            "65536 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@ 2000000150000",
            one_wait(false),
        )
        .unwrap();
        assert_eq!((tally.count, tally.total_ns, tally.max_ns), (2, Nanos(150_000), Nanos(75_000)));
        assert_eq!(tally.histogram, [Bucket(Nanos(65_536), Nanos(131_072), 2)]);
        assert_eq!(bucket("32768 |        0", one_wait(false)), Some(Tally::default()));
    }
}
