//! A few sentences on what dominates. A name stands between two `NAME`s, which no name contains.

use std::cmp::Reverse;

use xprof_core::{Label, Nanos, Profile, Sample};

use crate::functions::{self, Function};
use crate::groups::{Group, Tables};
use crate::lanes::LockLane;
use crate::measure::{Measure, grouped};
use crate::{Comparison, culprits, summary, text};

const NAME: char = '\x01';
const LONGEST_NAME: usize = 100;
const CALLERS: usize = 3;
/// Smaller shares are not worth a sentence.
const NOTABLE_PERCENT: f64 = 5.0;

fn name(text: &str) -> String {
    format!("{NAME}{}{NAME}", text::shortened(&text::printable(text), Some(LONGEST_NAME)))
}

fn doing(state: &str) -> &str {
    match state {
        "on-cpu" => "running on a CPU",
        "runnable" => "waiting for a CPU",
        "sleep" => "asleep",
        "io" => "waiting for I/O",
        "blocked" => "blocked in the kernel",
        "off-cpu" => "off the CPU",
        "lock" => "waiting for locks",
        "unknown" => "unaccounted for",
        other => other,
    }
}

fn part(percent: f64) -> String {
    if percent >= 100.0 { "All".into() } else { format!("{:.0}%", percent.min(99.0)) }
}

fn listed(mut parts: Vec<String>) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

pub struct Findings<'a> {
    pub profile: &'a Profile,
    pub measure: &'a Measure,
    /// The weight of all samples.
    pub total: u64,
}

impl Findings<'_> {
    fn percent(&self, weight: u64) -> f64 {
        Nanos(weight).percent_of(Nanos(self.total))
    }

    fn share(&self, group: &Group) -> f64 {
        self.percent(self.measure.exact(&group.sum))
    }

    fn tables(&self) -> Tables<'_, '_> {
        Tables { profile: self.profile, measure: self.measure }
    }

    /// The key with the most weight among the samples that have one, and its percentage of theirs.
    fn mostly(&self, key: impl Fn(&Sample) -> Option<String>) -> Option<(String, f64)> {
        let groups = self.tables().groups(key);
        let all = Nanos(self.measure.sum(groups.iter().map(|it| &it.sum)));
        let most = groups.into_iter().next()?;
        Some((most.name, Nanos(self.measure.exact(&most.sum)).percent_of(all)))
    }

    fn states(&self) -> Option<String> {
        let states = self.tables().states().groups;
        let notable = states.iter().filter(|state| self.share(state) >= NOTABLE_PERCENT);
        let parts =
            notable.map(|state| format!("{:.0}% {}", self.share(state), doing(&state.name)));
        (states.len() > 1).then(|| format!("The time is spent {}.", listed(parts.collect())))
    }

    fn function(&self, functions: &[Function]) -> Option<String> {
        let top = functions.first().filter(|function| function.own > 0)?;
        let mut sentence = format!(
            "{} costs the most, with {:.0}% of its own",
            name(&top.name),
            self.percent(top.own)
        );
        let callers = self.mostly(|sample| {
            let stack = &self.profile.stacks[sample.stack.0 as usize];
            let at = functions::own_position(self.profile, sample)?;
            let is_top = functions::callers(self.profile, stack, at, 1) == top.name;
            is_top.then(|| {
                at.checked_sub(1).map(|at| functions::callers(self.profile, stack, at, CALLERS))
            })?
        });
        if let Some((callers, percent)) = callers {
            sentence += &format!(". {} of that is under {}", part(percent), name(&callers));
        }
        Some(sentence + ".")
    }

    fn lock(&self) -> Option<String> {
        let top = self.tables().locks().groups.into_iter().next()?;
        let mut sentence = format!("{} takes {:.0}% of it", name(&top.name), self.share(&top));
        if !top.sum.histogram.is_empty() {
            let waits = if top.sum.count == 1 { "wait" } else { "waits" };
            sentence +=
                &format!(", in {} {waits} of up to {}", grouped(top.sum.count), top.sum.max_ns);
        }
        let is_top = |it: &Sample| matches!(&it.label, Label::Lock(lock) if *lock == top.name);
        let caller = self.mostly(|sample| {
            let id = sample.context.caller.filter(|_| is_top(sample))?;
            Some(text::frame_name(&self.profile.frames[id.0 as usize]))
        });
        if let Some((caller, percent)) = caller {
            sentence += &format!(". {} of that is in {}", part(percent), name(&caller));
        }
        let waker = self.mostly(|sample| {
            let waker = sample.context.waker.as_ref().filter(|_| is_top(sample))?;
            Some(culprits::culprit(self.profile, waker))
        });
        if let Some((waker, percent)) = waker {
            sentence +=
                &format!(". {} of the waiting is blamed on {}", part(percent), name(&waker));
        }
        Some(sentence + ".")
    }

    fn pile_up(&self, locks: &[LockLane], threads: usize) -> Option<String> {
        let peaks = locks.iter().filter_map(|lock| Some((lock.peak()?, &lock.name)));
        let (peak, lock) = peaks.min_by_key(|(peak, _)| Reverse((peak.waiters, peak.span.1)))?;
        let who = match peak.waiters {
            ..=1 => return None,
            all if all >= threads => format!("all {all}"),
            some => format!("{some} of the {threads}"),
        };
        let (start, length) = (peak.span.0, peak.span.1);
        Some(format!(
            "At {start}, {who} threads in the timeline waited for {} at once, for {length}.",
            name(lock)
        ))
    }

    fn hold(&self) -> Option<String> {
        let [locks, _] = self.tables().holds();
        let top = locks.groups.first()?;
        let (total, longest) = (top.sum.total_ns, top.sum.max_ns);
        Some(format!(
            "{} was held the most: {total} in all, and up to {longest} at a time.",
            name(&top.name)
        ))
    }

    fn listener(&self) -> Option<String> {
        let top = self.tables().listeners().groups.into_iter().next()?;
        let [.., Some(p50), Some(p99)] = top.times(self.measure) else { return None };
        let mut sentence = format!(
            "Connections to {} waited {p50} at the median and {p99} at p99",
            name(&top.name)
        );
        let listener = self.profile.listeners.iter().find(|it| it.name == top.name);
        if let Some(count @ 1..) = listener.and_then(|it| it.overflows) {
            sentence += &format!("; {} found its queue full", grouped(count));
        }
        Some(sentence + ".")
    }

    fn broken_stacks(&self) -> Option<String> {
        let quality = self.profile.quality();
        let broken = (quality.all - quality.whole).percent_of(quality.all);
        (broken >= NOTABLE_PERCENT)
            .then(|| format!("{broken:.0}% is on stacks that are not whole."))
    }

    pub fn sentences(
        &self,
        functions: &[Function],
        locks: &[LockLane],
        threads: usize,
    ) -> Vec<String> {
        let (lock, listener) = (self.lock(), self.listener());
        let function = self.function(functions).filter(|_| lock.is_none() && listener.is_none());
        let others = [
            culprits::throttling(self.profile),
            self.states(),
            lock,
            self.pile_up(locks, threads),
            self.hold(),
            listener,
            function,
            self.broken_stacks(),
        ];
        [text::printable(&summary::headline(self.profile))]
            .into_iter()
            .chain(
                summary::shown_standstills(self.profile)
                    .map(|it| culprits::standstill(self.profile, it, name)),
            )
            .chain(others.into_iter().flatten())
            .collect()
    }
}

pub fn of_comparison(comparison: &Comparison) -> Vec<String> {
    let tables = comparison.tables.iter().flat_map(|table| {
        let first = |sign| table.rows.iter().find(|row| row.growth().signum() == sign);
        let rows = [first(1), first(-1)].into_iter().flatten();
        rows.filter(|row| comparison.percent(row).abs() >= 1.0).map(|row| {
            let named = crate::diff::Change { name: name(&row.name), ..row.clone() };
            format!("The {}.", comparison.growth_in_words(table.topic.title(), &named))
        })
    });
    [text::printable(&comparison.headline())].into_iter().chain(tables.take(4)).collect()
}
