//! The first line of a sample. In full it is `comm pid/tid [cpu] misc date time-of-day time: period event: rest`,
//! but any field may be missing, and a thread's name may look like any of them.

use xprof_core::Nanos;

use crate::text::{self, is_digits, number};

/// No more words stand before the event.
const MOST_WORDS: usize = 16;
/// perf pads a period to ten characters, after a space. No id is as wide, and an address is wider.
const PERIOD_WIDTH: usize = 11;
pub const ADDRESS_WIDTH: usize = 17;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a str,
    /// 0 if it is not given.
    pub pid: u32,
    pub tid: u32,
    pub cpu: Option<u32>,
    pub time: Option<Nanos>,
    pub period: Option<u64>,
    pub event: Option<&'a str>,
    pub rest: &'a str,
    /// Whether that starts with an address, padded as perf does, and goes on.
    pub has_address: bool,
}

#[derive(Clone, Copy, Default)]
struct Word<'a> {
    text: &'a str,
    end: usize,
    /// With the space before it.
    width: usize,
}

fn time(word: &str) -> Option<Nanos> {
    text::seconds(word.strip_suffix(':')?)
}

fn event(word: &str) -> Option<&str> {
    word.strip_suffix(':')
        .filter(|name| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'))
}

fn cpu(word: &str) -> Option<u32> {
    let inner = word.strip_prefix('[')?.strip_suffix(']')?;
    number(inner).or((inner == "-01").then_some(u32::MAX))
}

/// A thread that has exited is -1.
fn ids(word: &str) -> Option<(u32, u32)> {
    let id = |text: &str| if text == "-1" { Some(0) } else { number(text) };
    id(word)
        .map(|tid| (0, tid))
        .or_else(|| word.split_once('/').and_then(|(pid, tid)| id(pid).zip(id(tid))))
}

fn is_misc(word: &str) -> bool {
    word.len() <= 3 && word.bytes().all(|byte| b"KUHGgMESp".contains(&byte))
}

fn is_id(word: &Word) -> bool {
    ids(word.text).is_some() || cpu(word.text).is_some() || is_digits(word.text)
}

fn is_address(word: &Word) -> bool {
    word.width >= ADDRESS_WIDTH && word.width <= ADDRESS_WIDTH + 2 && text::hex(word.text).is_some()
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a str) -> Self {
        let mut all = [Word::default(); MOST_WORDS];
        let (mut count, mut end) = (0, 0);
        for slot in &mut all {
            let start = end + text::indentation(&line[end..]);
            let length =
                line[start..].bytes().take_while(|byte| !byte.is_ascii_whitespace()).count();
            if length == 0 {
                break;
            }
            *slot = Word {
                text: &line[start..start + length],
                end: start + length,
                width: start + length - end,
            };
            (count, end) = (count + 1, start + length);
        }
        let words = &all[..count];
        let follows_id = |&at: &usize| match words[..at] {
            [.., id, misc] if is_misc(misc.text) => is_id(&id),
            [.., id] => is_id(&id) || text::is_time_of_day(id.text),
            [] => false,
        };
        let times = (0..count).filter(|&at| time(words[at].text).is_some());
        let events = (0..count).filter(|&at| event(words[at].text).is_some());
        let mut header = Self::default();
        let (mut before, mut after);
        if let Some(at) = times.clone().find(follows_id).or_else(|| times.clone().next()) {
            (before, after, header.time) = (&words[..at], &words[at + 1..], time(words[at].text));
            header.rest = &line[words[at].end..];
            if let [first, others @ ..] = after
                && others.first().is_none_or(|next| {
                    event(next.text).is_some()
                        || first.width <= PERIOD_WIDTH && text::hex(next.text).is_some()
                })
                && let Some(period) = number(first.text)
            {
                (header.period, header.rest, after) = (Some(period), &line[first.end..], others);
            }
        } else {
            let address = (1..count).find(|&at| is_address(&words[at])).unwrap_or(count);
            let last = events.clone().find(|at| at + 1 == address);
            (before, after) =
                words.split_at(events.clone().find(follows_id).or(last).unwrap_or(address));
            header.rest = &line[before.last().map_or(0, |word| word.end)..];
            if after.is_empty() {
                header.rest = "";
            }
            if let [others @ .., last] = before
                && (last.width >= PERIOD_WIDTH
                    || others.last().is_some_and(|it| !is_digits(it.text) && is_id(it)))
                && let Some(period) = number(last.text)
            {
                (header.period, before) = (Some(period), others);
            }
        }
        if let Some((name, word)) = after.first().and_then(|it| Some((event(it.text)?, it))) {
            (header.event, header.rest) = (Some(name), &line[word.end..]);
            after = &after[1..];
        }
        header.has_address = matches!(after, [address, _symbol, ..] if is_address(address));
        header.rest = header.rest.trim_ascii_start();
        header.read_thread(line, before);
        header
    }

    /// From the right, so that what is left is the name.
    fn read_thread(&mut self, line: &'a str, mut words: &[Word]) {
        if let [others @ .., _date, time] = words
            && text::is_time_of_day(time.text)
        {
            words = others;
        }
        if let [others @ .., id, misc] = words
            && is_misc(misc.text)
            && is_id(id)
        {
            words = &words[..=others.len()];
        }
        if let [others @ .., last] = words
            && let Some(cpu) = cpu(last.text)
        {
            (self.cpu, words) = (Some(cpu).filter(|&cpu| cpu != u32::MAX), others);
        }
        if let [others @ .., last] = words
            && let Some(ids) = ids(last.text)
        {
            ((self.pid, self.tid), words) = (ids, others);
        }
        self.name = line[..words.last().map_or(0, |last| last.end)].trim_ascii();
    }

    /// Whether hardly any other text would give it.
    pub fn is_sure(&self) -> bool {
        self.time.is_some()
            || self.has_address
            || self.event.is_some() && (self.tid != 0 || self.cpu.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_under_any_fields() {
        for name in
            ["V", "Web Content", "pool 2", "a;b", "[ET_NET 0]", "7", "sshd: me", "x 1.5:", "K"]
        {
            for (fields, pid, period, has_time, event) in [
                (
                    "   41  9.500000:     250000 cycles:u: ",
                    0,
                    Some(250_000),
                    true,
                    Some("cycles:u"),
                ),
                ("   40/41    [003]  9,500000: cycles: ", 40, None, true, Some("cycles")),
                (
                    "   41 [003] K      9.500000000:          7 a:b: x=1",
                    0,
                    Some(7),
                    true,
                    Some("a:b"),
                ),
                ("   41  9.500000: ", 0, None, true, None),
                ("   41     250000 cycles: ", 0, Some(250_000), false, Some("cycles")),
                ("   41 cycles: ", 0, None, false, Some("cycles")),
                ("   40/41", 40, None, false, None),
            ] {
                // Without a time, such a name is all that looks like one.
                if name.contains("1.5:") && !has_time {
                    continue;
                }
                let line = format!("{name} {fields}");
                let it = Header::parse(line.trim_end());
                let time = has_time.then_some(Nanos(9_500_000_000));
                let found = (it.name, it.pid, it.tid, it.period, it.time, it.event);
                assert_eq!(found, (name, pid, 41, period, time, event), "{line}");
            }
        }
    }
}
