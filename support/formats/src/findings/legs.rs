//! A critical path in order of time, as a few *legs*.

use xprof_core::{Nanos, SampleId, SingleWait};

use super::{Class, Findings, name};
use crate::text;

/// One process or thread stands for a leg with this share of it.
const ALONE_PERCENT: f64 = 80.0;
/// A place is named with this share.
const NOTABLE_PERCENT: f64 = 30.0;

pub struct Leg {
    pub start: Nanos,
    pub length: Nanos,
    /// Who it was, and mostly where.
    pub caption: String,
}

/// Steps that follow each other. `key` is None if they have nothing in common.
struct Run<K> {
    key: Option<K>,
    steps: std::ops::Range<usize>,
    length: Nanos,
}

/// Joins runs that are alike, and those that are shorter than `least`. What is then still too short goes to its neighbour.
fn joined<K: Copy + Eq>(runs: impl IntoIterator<Item = Run<K>>, least: Nanos) -> Vec<Run<K>> {
    let join = |runs: &mut dyn Iterator<Item = Run<K>>,
                belongs: &dyn Fn(&Run<K>, &Run<K>) -> bool| {
        let mut all = Vec::<Run<K>>::new();
        for run in runs {
            match all.last_mut().filter(|last| belongs(last, &run)) {
                Some(last) => {
                    last.key = if run.length > last.length { run.key } else { last.key };
                    (last.steps.end, last.length) = (run.steps.end, last.length + run.length);
                }
                None => all.push(run),
            }
        }
        all
    };
    let mut marked =
        runs.into_iter().map(|run| Run { key: run.key.filter(|_| run.length >= least), ..run });
    let mut grouped = join(&mut marked, &|last, run| last.key == run.key).into_iter();
    join(&mut grouped, &|last, run| last.key == run.key || last.length.min(run.length) < least)
}

/// At most `most` runs of the steps.
fn runs<K: Copy + Eq>(
    steps: &[SingleWait],
    most: usize,
    key: impl Fn(SampleId) -> K,
) -> Vec<Run<K>> {
    let single = |(at, it): (usize, &SingleWait)| Run {
        key: Some(key(it.0)),
        steps: at..at + 1,
        length: it.2,
    };
    let mut runs = joined(steps.iter().enumerate().map(single), Nanos::ZERO);
    let total: Nanos = steps.iter().map(|it| it.2).sum();
    let mut least = Nanos(total.0 / 100);
    runs = joined(runs, least);
    while runs.len() > most {
        least += Nanos(least.0 / 4 + 1);
        runs = joined(runs, least);
    }
    runs
}

impl<'a> Findings<'a> {
    /// The title of the sample's process, or in a path through one process the name of its thread.
    pub fn owner(&self, id: SampleId, by_thread: bool) -> String {
        self.profile.thread_of(self.profile.sample(id)).map_or("?".into(), |thread| match thread {
            _ if by_thread && thread.tid.0 != thread.pid.0 => {
                text::printable(&format!("thread {} {}", thread.name, thread.tid))
            }
            _ => text::printable(if thread.title.is_empty() {
                &thread.process
            } else {
                &thread.title
            }),
        })
    }

    /// Whether a path stays in one process.
    pub fn is_in_one_process(&self) -> bool {
        self.profile
            .threads
            .windows(2)
            .all(|pair| pair[0].process_identity() == pair[1].process_identity())
    }

    /// Such as `running`, or `waiting for a pipe`.
    fn manner(&self, id: SampleId) -> String {
        match self.classes[id.0 as usize] {
            Class::Running => "running".into(),
            _ => format!("waiting for {}", self.reason(&[id], str::to_owned)),
        }
    }

    /// The same with its place, as in `running in parse`.
    fn activity(&self, id: SampleId) -> String {
        let function =
            self.place(id).names().next().map(text::short_name).filter(|it| !it.starts_with('['));
        self.manner(id) + &function.map(|it| format!(" in {it}")).unwrap_or_default()
    }

    /// Who had most of these samples' `times`, and what it mostly did.
    pub fn caption(&self, times: impl Iterator<Item = (SampleId, Nanos)>) -> String {
        let times = heaviest(times);
        let (total, by_thread) =
            (times.iter().map(|it| it.1).sum::<Nanos>(), self.is_in_one_process());
        let owners = heaviest(times.iter().map(|it| (self.owner(it.0, by_thread), it.1)));
        let ways: [fn(&Self, SampleId) -> String; 2] = [Self::activity, Self::manner];
        let [activity, manner] = ways.map(|way| {
            let first = heaviest(times.iter().map(|it| (way(self, it.0), it.1))).into_iter().next();
            first.map(|(text, time)| (text, time.percent_of(total))).unwrap_or_default()
        });
        let who = match &owners[..] {
            [first, second, rest @ ..] if first.1.percent_of(total) < ALONE_PERCENT => {
                format!(
                    "{}, {}{}",
                    first.0,
                    second.0,
                    if rest.is_empty() { " in turn" } else { " and others" }
                )
            }
            _ => owners.first().map(|it| it.0.clone()).unwrap_or_default(),
        };
        match if activity.1 >= NOTABLE_PERCENT { activity } else { manner } {
            (text, ALONE_PERCENT..) => format!("{who}: {text}"),
            (text, percent) => format!("{who}: {percent:.0}% {text}"),
        }
    }

    /// Names the processes with the most time, where none has half of it.
    pub fn owners_sentence(&self) -> Option<String> {
        const NAMED: usize = 3;
        (self.profile.is_path() && !self.is_in_one_process()).then_some(())?;
        let owners = self.split((0..self.profile.samples.len() as u32).map(SampleId), |id| {
            Some(self.owner(id, false))
        });
        let named = Vec::from_iter(
            owners
                .iter()
                .take(NAMED)
                .map(|it| format!("{} ({:.0}%)", name(&it.0), self.share(it.1))),
        );
        (self.share(owners.first()?.1) < 50.0)
            .then(|| format!("The largest parts of the path are {}.", named.join(", ")))
    }

    /// The path is cut where it changes processes. If it does not, it is cut by threads, or else by what they did.
    pub fn legs(&self, most: usize) -> Vec<Leg> {
        let (profile, steps) = (self.profile, &self.profile.timeline);
        let thread = |id| profile.thread_of(profile.sample(id));
        let function = |id| self.place(id).names().next();
        let mut cut = Vec::from_iter(
            runs(steps, most, |id| thread(id).map(|it| it.process_identity()))
                .into_iter()
                .map(|it| it.steps),
        );
        if cut.len() < 2 {
            let functions =
                Vec::from_iter((0..profile.samples.len() as u32).map(SampleId).map(function));
            let key = |id: SampleId| (thread(id).map(|it| it.identity()), functions[id.0 as usize]);
            cut = runs(steps, most, key).into_iter().map(|it| it.steps).collect();
        }
        let leg = |steps: &[SingleWait]| Leg {
            start: steps[0].1,
            length: steps.iter().map(|it| it.2).sum(),
            caption: self.caption(steps.iter().map(|it| (it.0, it.2))),
        };
        cut.into_iter().map(|it| leg(&steps[it])).collect()
    }
}

/// The time of each key, the most first.
fn heaviest<K: std::hash::Hash + Eq>(times: impl Iterator<Item = (K, Nanos)>) -> Vec<(K, Nanos)> {
    let mut sums = indexmap::IndexMap::<K, Nanos, foldhash::fast::RandomState>::default();
    times.for_each(|(key, time)| *sums.entry(key).or_default() += time);
    sums.sort_by(|_, a, _, b| b.cmp(a));
    sums.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step has a letter for its key, and a length.
    fn cut(steps: &[(char, u64)], most: usize) -> Vec<(Option<char>, u64)> {
        let timeline = Vec::from_iter(
            steps.iter().map(|it| SingleWait(SampleId(it.0.into()), Nanos::ZERO, Nanos(it.1))),
        );
        runs(&timeline, most, |id| id.0 as u8 as char)
            .into_iter()
            .map(|it| (it.key, it.length.0))
            .collect()
    }

    #[test]
    fn brief_steps_join_a_neighbour_or_each_other() {
        assert_eq!(
            cut(&[('m', 1), ('a', 500), ('m', 1), ('a', 100), ('b', 400)], 9),
            [(Some('a'), 602), (Some('b'), 400)]
        );
        let turns = [[('x', 2), ('y', 2)]; 100].concat();
        assert_eq!(cut(&[&turns[..], &[('b', 600)]].concat(), 9), [(None, 400), (Some('b'), 600)]);
        assert_eq!(cut(&[('a', 100), ('b', 110), ('c', 800)], 2), [(None, 210), (Some('c'), 800)]);
    }
}
