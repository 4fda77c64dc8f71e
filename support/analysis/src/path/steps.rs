//! Adds up the steps of paths. Time on the CPU takes the stack of the nearest sample on the same paths.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use xprof_core::{Nanos, Tally, TimeRange, Timeline, Wait};

use super::history::{History, Source, TrackId};
use super::walk::{Doing, Sink};

/// A longer chain keeps only its first names.
const MOST_NAMES: usize = 16;

/// What a total is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum What {
    Sample(Source),
    Unsampled,
    Lost,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    /// A position in `chains`.
    pub via: u32,
    pub track: TrackId,
    pub what: What,
}

pub struct Steps<'a> {
    history: &'a History,
    /// Lists of names. The first is empty.
    pub chains: IndexSet<Arc<Vec<String>>, RandomState>,
    longer: HashMap<(u32, TrackId), u32>,
    pub totals: IndexMap<Key, Tally, RandomState>,
    /// By the positions in `totals`.
    pub timeline: Timeline<u32>,
    runs: HashMap<TrackId, Vec<(TimeRange, u32)>>,
}

impl Sink for Steps<'_> {
    type Via = u32;

    fn through(&mut self, via: u32, waiter: TrackId) -> u32 {
        *self.longer.entry((via, waiter)).or_insert_with(|| {
            let names =
                self.chains[via as usize].iter().chain([&self.history.track(waiter).thread.name]);
            let names = Arc::new(names.take(MOST_NAMES).cloned().collect());
            self.chains.insert_full(names).0 as u32
        })
    }

    fn step(&mut self, via: u32, track: TrackId, time: TimeRange, doing: Doing) {
        match doing {
            Doing::Running => self.runs.entry(track).or_default().push((time, via)),
            Doing::Waiting(source) => {
                self.add(Key { via, track, what: What::Sample(source) }, time)
            }
            Doing::Lost => self.add(Key { via, track, what: What::Lost }, time),
        }
    }
}

impl<'a> Steps<'a> {
    pub fn new(history: &'a History) -> Self {
        let (longer, totals, timeline, runs) = Default::default();
        Self {
            history,
            chains: IndexSet::from_iter([Arc::default()]),
            longer,
            totals,
            timeline,
            runs,
        }
    }

    fn add(&mut self, key: Key, TimeRange { from, to }: TimeRange) {
        let entry = self.totals.entry(key);
        self.timeline.add(Wait { length: to - from, start: from, account: entry.index() as u32 });
        entry.or_default().merge(&Tally::of(to - from));
    }

    /// The samples that lie in the `runs`, each with how much of those comes before it.
    fn hits_in(&self, track: TrackId, runs: &[(TimeRange, u32)]) -> Vec<(Nanos, Source)> {
        let (all, mut found, mut before) =
            (&self.history.track(track).hits, Vec::new(), Nanos::ZERO);
        for &(TimeRange { from, to }, _) in runs {
            let inside =
                all.range(all.partition_point(|it| it.0 < from)..).take_while(|it| it.0 < to);
            found.extend(inside.map(|&(time, source)| (before + (time - from), source)));
            before += to - from;
        }
        found
    }

    /// Call it after the last walk.
    pub fn place_runs(&mut self) {
        for (track, mut runs) in std::mem::take(&mut self.runs) {
            runs.sort_unstable_by_key(|it| it.0.from);
            let hits = self.hits_in(track, &runs);
            // Each stack, with how much of the runs comes before the next one's turn.
            let changes = hits.windows(2).filter(|pair| pair[0].1 != pair[1].1);
            let turns = changes
                .map(|pair| (What::Sample(pair[0].1), Nanos(pair[0].0.0.midpoint(pair[1].0.0))));
            let last = (hits.last().map_or(What::Unsampled, |it| What::Sample(it.1)), Nanos::MAX);
            let (mut turns, mut before) = (turns.peekable(), Nanos::ZERO);
            for (TimeRange { mut from, to }, via) in runs {
                while from < to {
                    while turns.next_if(|it| it.1 <= before).is_some() {}
                    let (what, until) = turns.peek().copied().unwrap_or(last);
                    let length = (to - from).min(until - before);
                    self.add(Key { via, track, what }, TimeRange { from, to: from + length });
                    (from, before) = (from + length, before + length);
                }
            }
        }
    }
}
