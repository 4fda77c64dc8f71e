//! The opening sentences: what dominates, in which function, for what, and because of whom.

use std::cmp::Reverse;

use foldhash::HashMap;
use xprof_core::{Label, Nanos, Quantity, Sample, SampleId, Standstill, counted};
use xprof_waits::layers::Layer;

use super::reasons::{self, ALL_PERCENT};
use super::{Class, Findings, Place};
use crate::groups::{Group, Tables};
use crate::measure::grouped;
use crate::{culprits, text};

/// A name in a sentence stands between two of these. No name contains one.
pub const NAME: char = '\x01';
const LONGEST_NAME: usize = 160;
/// Beside deadlocks.
const MOST_FINDINGS: usize = 3;
/// A finding after the first needs this share of the time that is not set aside.
const NOTABLE_PERCENT: f64 = 10.0;
/// A function stands for a process's running with this share of it, by itself or with its callees.
const HOT_PERCENT: f64 = 25.0;
/// A target that runs for less of the window than this does nothing but wait.
const BUSY_PERCENT: f64 = 1.0;

pub fn name(text: &str) -> String {
    format!("{NAME}{}{NAME}", text::shortened(&text::printable(text), Some(LONGEST_NAME)))
}

/// Such as `in load_orders (app.c:31), which called PQexec`.
fn place_in_words(place: Place) -> Option<String> {
    let callee = place.library.or(place.operation).map(|it| name(&text::short_name(it)));
    let Some(function) = place.function else { return Some(format!("in {}", callee?)) };
    let line = function.file.as_ref().zip(function.line);
    let line = line.map(|(file, line)| {
        format!(" ({}:{line})", text::printable(file.rsplit('/').next().unwrap_or(file)))
    });
    let callee = callee.map(|callee| match place.operation {
        Some("page fault") if place.library.is_none() => ", in page faults".into(),
        _ => format!(", which called {callee}"),
    });
    let function = name(&text::short_name(&function.name));
    Some(format!("in {function}{}{}", line.unwrap_or_default(), callee.unwrap_or_default()))
}

impl<'a> Findings<'a> {
    /// The title that the processes share, or else their name.
    fn subject(&self, ids: &[SampleId]) -> String {
        let profile = self.profile;
        let process = |sample: &'a Sample| {
            let thread = profile.thread_of(sample).filter(|it| !it.process.is_empty())?;
            Some((&thread.process, &thread.title))
        };
        match self.main(ids, process) {
            Some(((_, title), ALL_PERCENT..)) if !title.is_empty() => name(title),
            Some(((process, _), _)) => name(process),
            None => "Threads".into(),
        }
    }

    fn amount(&self, weight: u64) -> String {
        format!("{} ({:.0}%)", self.measure.shown(weight), self.share(weight))
    }

    /// The place of the heaviest of these samples.
    pub fn main_place(&self, ids: &[SampleId]) -> Place<'a> {
        let heaviest = ids.iter().min_by_key(|&&id| Reverse(self.weight([id])));
        heaviest.map(|&id| self.place(id)).unwrap_or_default()
    }

    fn wait(&self, row: &Group) -> String {
        let (ids, profile) = (&row.members, self.profile);
        let (subject, amount) = (self.subject(ids), self.amount(self.measure.exact(&row.sum)));
        let kind = reasons::kind(profile, profile.sample(ids[0]));
        let by_function =
            self.split(ids.iter().copied(), |id| Some(self.place(id).function.map(|it| &it.name)));
        let main = by_function.first().filter(|it| it.1 > self.measure.exact(&row.sum) / 2);
        match (kind, main.and_then(|it| place_in_words(self.main_place(&it.2)))) {
            ("timer", Some(place)) => format!("{subject} slept for {amount} {place}."),
            ("sleep" | "off-cpu" | "none", Some(place)) => {
                format!("{subject} waited {amount} {place}.")
            }
            ("runnable", _) | (_, None) => {
                format!("{subject} waited {amount} for {}.", self.reason(ids, name))
            }
            (_, Some(place)) => {
                format!("{subject} waited {amount} for {}, {place}.", self.reason(ids, name))
            }
        }
    }

    /// Among the program's own functions that have a large share with their callees, the deepest.
    fn hot_path(&self, ids: &[SampleId], all: Nanos) -> Option<(&'a str, f64)> {
        // With the sum of its depths by weight, and the last sample that it was counted in.
        let mut sums = HashMap::<&str, (Nanos, f64, Option<SampleId>)>::default();
        for &id in ids {
            let (weight, frames) =
                (self.weight([id]), self.places.ids(self.profile.sample(id).stack));
            let own =
                frames.iter().enumerate().filter(|it| self.places.layer(*it.1) <= Layer::Library);
            for (depth, &frame) in own {
                let sum = sums.entry(&self.places.frame(frame).name).or_default();
                if sum.2.replace(id) != Some(id) {
                    (sum.0, sum.1) = (sum.0 + Nanos(weight), sum.1 + weight as f64 * depth as f64);
                }
            }
        }
        let large = sums.into_iter().filter(|(_, sum)| sum.0.percent_of(all) >= HOT_PERCENT);
        let deepest = large
            .max_by_key(|&(name, (weight, depths, _))| ((depths / weight.0 as f64) as u64, name));
        deepest.map(|(name, sum)| (name, sum.0.percent_of(all)))
    }

    /// Of the processes with the name that ran the most, or of those with one title if they did most of that.
    fn run(&self) -> Option<(u64, String)> {
        let (profile, measure) = (self.profile, &self.measure);
        let by_name = |id| Some(profile.process_of(profile.sample(id).thread));
        let (_, mut weight, mut ids) =
            self.split(self.samples_of(Class::Running), by_name).into_iter().next()?;
        let by_title = |id| Some(&profile.thread_of(profile.sample(id))?.title);
        if let Some(one) =
            self.split(ids.clone(), by_title).into_iter().next().filter(|it| it.1 > weight / 2)
        {
            (_, weight, ids) = one;
        }
        let (subject, amount) = (self.subject(&ids), self.amount(weight));
        let start = match profile.sample(ids[0]).label == Label::OnCpu && measure.is_time() {
            true => format!("{subject} ran for {amount}"),
            false if profile.threads.iter().all(|it| it.process.is_empty()) => {
                format!("The stacks have {amount}")
            }
            false => format!("{subject} has {amount}"),
        };
        let by_function = |id| Some(&self.place(id).function?.name);
        let hottest = self.split(ids.clone(), by_function).into_iter().next();
        let end = match hottest.map(|(_, part, ids)| (Nanos(part).percent_of(Nanos(weight)), ids)) {
            Some((percent @ HOT_PERCENT.., ids)) => {
                let by_operation = |id| Some(self.place(id).operation);
                let (_, _, ids) = self.split(ids, by_operation).into_iter().next()?;
                let place = place_in_words(self.main_place(&ids)).unwrap_or_default();
                if percent >= ALL_PERCENT {
                    format!(" {place}")
                } else {
                    format!(", {percent:.0}% of it {place}")
                }
            }
            _ => self.hot_path(&ids, Nanos(weight)).map_or_else(
                String::new,
                |(function, percent)| {
                    format!(
                        " in many functions, {percent:.0}% of it under {}",
                        name(&text::short_name(function))
                    )
                },
            ),
        };
        Some((weight, format!("{start}{end}.")))
    }

    /// What the server did while connections waited, and how long single ones did.
    fn queue(&self) -> Vec<String> {
        let tables = Tables { profile: self.profile, measure: &self.measure };
        let Some(top) =
            tables.listeners().groups.into_iter().next().filter(|it| it.sum.total_ns > Nanos::ZERO)
        else {
            return Vec::new();
        };
        let handler = self.waiting.groups.first().and_then(|row| {
            let (sample, weight) =
                (self.profile.sample(row.members[0]), self.measure.exact(&row.sum));
            let (server, place) =
                (name(&sample.handler()?.process), place_in_words(self.main_place(&row.members))?);
            Some(format!("Connections waited {} while {server} was {place}.", self.amount(weight)))
        });
        let listener = self.profile.listeners.iter().find(|it| it.name == top.name);
        let full = listener.and_then(|it| it.overflows).filter(|&count| count > 0);
        let full = full.map(|count| format!(", and {} found its queue full", grouped(count)));
        let waited = match top.times(&self.measure) {
            [.., Some(p50), Some(p99)] => format!("{p50} at the median and {p99} at p99"),
            _ => format!("{} in all", self.measure.shown(self.measure.exact(&top.sum))),
        };
        let times = format!(
            "Connections to {} waited {waited}{}.",
            name(&top.name),
            full.unwrap_or_default()
        );
        handler.into_iter().chain([times]).collect()
    }

    /// Whether the target hardly ran. False where that is not known.
    pub fn only_waits(&self) -> bool {
        let run = &self.profile.run;
        let measured = (run.source.quantity() == Quantity::Wall && self.measure.is_time())
            .then(|| Nanos(self.weight_of(Class::Running)));
        let ran = measured.or(run.cost.and_then(|cost| cost.target_ns)).zip(self.profile.window());
        let shows_waits = matches!(run.source.quantity(), Quantity::Wall | Quantity::OffCpu);
        shows_waits
            && (self.active == 0
                || ran.is_some_and(|(ran, window)| ran.percent_of(window) < BUSY_PERCENT))
    }

    /// For a target whose time is nearly all set aside.
    pub fn rest(&self) -> Option<String> {
        let (idle, delegated) = (self.weight_of(Class::Idle), self.weight_of(Class::Delegated));
        let window = self.profile.window().filter(|_| self.measure.is_time());
        let base = window.unwrap_or(Nanos::MAX).min(Nanos(idle.max(delegated)));
        if base == Nanos::ZERO || Nanos(self.active).percent_of(base) >= BUSY_PERCENT {
            return None;
        }
        let class = if idle >= delegated { Class::Idle } else { Class::Delegated };
        let row = self.by_place(class).into_iter().next()?;
        let place = place_in_words(self.main_place(&row.members)).map(|it| format!(", {it}"));
        let awaited =
            if class == Class::Idle { "work".into() } else { self.reason(&row.members, name) };
        Some(format!(
            "{} only waited for {awaited}{}.",
            self.subject(&row.members),
            place.unwrap_or_default()
        ))
    }

    /// Whether it is among the sentences.
    pub fn is_grave(&self, it: &Standstill) -> bool {
        let is_first = self.profile.standstills.iter().find(|it| !it.is_deadlock) == Some(it);
        it.is_deadlock
            || is_first && self.share(it.length.0.saturating_mul(it.waiters)) >= NOTABLE_PERCENT
    }

    /// The gravest first, with their names between `NAME`s.
    pub fn sentences(&self) -> Vec<String> {
        let (deadlocks, holders): (Vec<&Standstill>, _) = self
            .profile
            .standstills
            .iter()
            .filter(|it| self.is_grave(it))
            .partition(|it| it.is_deadlock);
        let told = |it: &&Standstill| culprits::standstill(&self.places, it, name);
        let mut sentences = Vec::from_iter(deadlocks.iter().map(told));
        if self.profile.run.source.quantity() == Quantity::AcceptLatency {
            sentences.extend(self.queue());
        } else if let Some(episodes) = self.episodes_sentence() {
            sentences.push(episodes);
            sentences.extend(self.weighed(1, false).into_iter().chain(self.contrast_sentence()));
        } else if let Some(rest) = self.rest() {
            sentences.push(rest);
        } else {
            sentences.extend(self.owners_sentence());
            sentences.extend(self.weighed(MOST_FINDINGS - holders.len(), !deadlocks.is_empty()));
        }
        // A holder is the cause of the waits above, but must not come too late to be seen.
        let at = sentences.len().min(deadlocks.len() + 1);
        sentences.splice(at..at, holders.iter().map(told));
        sentences
    }

    fn weighed(&self, most: usize, has_deadlock: bool) -> Vec<String> {
        let is_throttled = |row: &&Group| self.profile.sample(row.members[0]).context.is_throttled;
        let rows = self.waiting.groups.iter().filter(|row| !is_throttled(row)).take(2);
        let mut last_blame = None;
        let waits = rows.map(|row| {
            let blame = self.blame(&row.members, name);
            let is_repeated = std::mem::replace(&mut last_blame, blame.clone()) == blame;
            let parts = [self.wait(row)].into_iter().chain(blame.filter(|_| !is_repeated));
            (self.measure.exact(&row.sum), Vec::from_iter(parts).join(" "))
        });
        let mut all = Vec::from_iter(waits.chain(self.run()));
        all.sort_by_key(|it| Reverse(it.0));
        let first = all.first().map_or(0, |it| it.0);
        all.retain(|it| it.0 == first || self.share(it.0) >= NOTABLE_PERCENT);
        // Throttling is told however little of it there is.
        let throttling = culprits::throttling(self.profile);
        all.truncate(if has_deadlock {
            1
        } else {
            most.saturating_sub(throttling.is_some().into())
        });
        all.extend(throttling.map(|(time, text)| (time.0, text)));
        all.sort_by_key(|it| Reverse(it.0));
        all.into_iter().map(|it| it.1).collect()
    }

    /// One line on the idle time or on the waits for traced processes, naming as many of their
    /// largest places as fit into `width`.
    pub fn set_aside(&self, class: Class, width: usize) -> Option<String> {
        let rows = self.by_place(class);
        let (first, others) = rows.split_first()?;
        let threads = self.split(self.samples_of(class), |id| {
            Some(self.profile.thread_of(self.profile.sample(id))?.identity())
        });
        let threads = (threads.len() > 1)
            .then(|| format!(" in {}", counted(threads.len() as u64, "thread", "threads")));
        let what = if class == Class::Idle { "Idle" } else { "Waiting for traced processes" };
        let start = format!(
            "{what}, set aside: {}{}",
            self.measure.shown(self.weight_of(class)),
            threads.unwrap_or_default()
        );
        let place = |row: &Group| match class {
            Class::Idle => {
                self.main_place(&row.members).names().next().map_or("?".into(), text::short_name)
            }
            _ => text::frame(
                self.profile.process_of(self.profile.sample(row.members[0]).thread).unwrap_or("?"),
            ),
        };
        let room = width.saturating_sub(start.chars().count() + " ().".len());
        let mut places = vec![text::ending(&place(first), Some(room.max(10)))];
        for name in others.iter().take(MOST_FINDINGS + 1).map(place) {
            let fits = places.join(", ").chars().count() + name.chars().count() + 2 <= room;
            places.extend((fits && !places.contains(&name)).then_some(name));
        }
        Some(format!("{start} ({}).", places.join(", ")))
    }
}
