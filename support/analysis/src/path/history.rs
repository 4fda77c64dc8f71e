//! What each thread has lately waited for, and when it was sampled. Between its waits a thread ran.

use std::collections::VecDeque;

use foldhash::HashMap;
use xprof_core::{Nanos, SampleId, Thread, ThreadIdentity, Tid, TimeRange};

/// A position in [`History::tracks`].
pub type TrackId = u32;

/// A sample of one of the parts that the events came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub part: u32,
    pub sample: SampleId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Runnable,
    Lock,
    Pipe,
    /// A timer ended it.
    Timer,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub start: Nanos,
    pub end: Nanos,
    pub source: Source,
    /// Zero unless a thread ended it.
    pub waker: Tid,
    /// A hash of its stack.
    pub site: u16,
    pub kind: Kind,
    pub is_idle: bool,
}

/// One thread, under all its names.
#[derive(Default)]
pub struct Track {
    /// As it was last seen.
    pub thread: Thread,
    /// When it joined the trace, if that was within the window, and the thread that made it, or zero.
    pub birth: Option<(Nanos, Tid)>,
    /// In order of their ends.
    pub waits: VecDeque<Wait>,
    pub hits: VecDeque<(Nanos, Source)>,
}

#[derive(Default)]
pub struct History {
    pub tracks: Vec<Track>,
    by_identity: HashMap<ThreadIdentity, TrackId>,
    /// The holders of each id.
    by_tid: HashMap<Tid, Vec<TrackId>>,
    unused: Vec<TrackId>,
    /// Waits that ended in these times may be missing. They are in order, and do not overlap.
    gaps: Vec<TimeRange>,
}

/// Puts events in order that have been added to `sorted` ones. They are seldom much older than the last of those.
fn restore_order<T>(events: &mut VecDeque<T>, sorted: usize, time: impl Fn(&T) -> Nanos) {
    let Some(oldest) = events.range(sorted..).map(&time).min() else { return };
    let from = events.range(..sorted).rposition(|it| time(it) <= oldest).map_or(0, |it| it + 1);
    let mut tail = Vec::from_iter(events.drain(from..));
    tail.sort_by_key(time);
    events.extend(tail);
}

impl Track {
    pub fn end(&self) -> Option<Nanos> {
        Some(self.thread.end).filter(|&it| it > Nanos::ZERO)
    }

    /// How many of its waits had ended by `time`.
    pub fn waits_by(&self, time: Nanos) -> usize {
        self.waits.partition_point(|wait| wait.end <= time)
    }

    /// The time of its latest event up to `horizon`.
    pub fn last_seen_by(&self, horizon: Nanos) -> Nanos {
        let wait = self.waits_by(horizon).checked_sub(1).map(|last| self.waits[last].end);
        let hit = self.hits.iter().rev().map(|it| it.0).find(|&it| it <= horizon);
        wait.max(hit).max(self.end().filter(|&it| it <= horizon)).unwrap_or_default()
    }

    /// The new events may be in any order.
    pub fn extend(&mut self, waits: Vec<Wait>, hits: Vec<(Nanos, Source)>) {
        let sorted = (self.waits.len(), self.hits.len());
        self.waits.extend(waits);
        self.hits.extend(hits);
        restore_order(&mut self.waits, sorted.0, |it| it.end);
        restore_order(&mut self.hits, sorted.1, |it| it.0);
    }
}

impl History {
    pub fn track(&self, id: TrackId) -> &Track {
        &self.tracks[id as usize]
    }

    pub fn live(&self) -> impl Iterator<Item = (TrackId, &Track)> {
        (0..).zip(&self.tracks).filter(|it| it.1.thread.tid.0 != 0)
    }

    pub fn has(&self, thread: &Thread) -> bool {
        self.by_identity.contains_key(&thread.identity())
    }

    pub fn has_id(&self, tid: Tid) -> bool {
        self.by_tid.contains_key(&tid)
    }

    /// Takes `thread` for its latest name.
    pub fn learn(&mut self, thread: &Thread) -> TrackId {
        let id = *self.by_identity.entry(thread.identity()).or_insert_with(|| {
            let id = self.unused.pop().unwrap_or(self.tracks.len() as u32);
            self.by_tid.entry(thread.tid).or_default().push(id);
            id
        });
        self.tracks.resize_with(self.tracks.len().max(id as usize + 1), Track::default);
        let known = &mut self.tracks[id as usize].thread;
        *known = Thread { end: known.end.max(thread.end), ..thread.clone() };
        id
    }

    /// The traced thread that had this id at `time`.
    pub fn holder_of(&self, tid: Tid, time: Nanos) -> Option<TrackId> {
        // A thread's last wake-up is timed a moment after its end.
        const GRACE: Nanos = Nanos(50_000_000);
        let holders = self.by_tid.get(&tid)?.iter().map(|&id| (id, self.track(id)));
        let then = holders.filter(|(_, it)| {
            it.thread.start <= time && it.end().is_none_or(|end| time < end + GRACE)
        });
        then.max_by_key(|(_, it)| it.thread.start).map(|it| it.0)
    }

    pub fn add_gap(&mut self, mut gap: TimeRange) {
        self.gaps.retain(|other| {
            let is_apart = other.to < gap.from || gap.to < other.from;
            if !is_apart {
                gap = TimeRange { from: gap.from.min(other.from), to: gap.to.max(other.to) };
            }
            is_apart
        });
        self.gaps.insert(self.gaps.partition_point(|it| it.from < gap.from), gap);
    }

    /// For a time between two known waits of a thread: until when it may have been in a missing one.
    pub fn uncertain_until(&self, TimeRange { from, to }: TimeRange) -> Nanos {
        let before = &self.gaps[..self.gaps.partition_point(|gap| gap.from < to)];
        before.last().map_or(from, |gap| gap.to.clamp(from, to))
    }

    /// Drops the events of the parts before `part`, and the threads that had ended by then. Gives the ids of those.
    pub fn drop_before(&mut self, part: u32) -> Vec<TrackId> {
        let mut latest = Nanos::ZERO;
        let mut stays = |time: Nanos, source: Source| {
            latest = if source.part < part { latest.max(time) } else { latest };
            source.part >= part
        };
        for track in &mut self.tracks {
            track.waits.retain(|it| stays(it.end, it.source));
            track.hits.retain(|it| stays(it.0, it.1));
            track.waits.shrink_to_fit();
            track.hits.shrink_to_fit();
        }
        self.add_gap(TimeRange { from: Nanos::ZERO, to: latest });
        let is_over = |it: &Track| {
            it.waits.is_empty() && it.hits.is_empty() && it.end().is_some_and(|end| end <= latest)
        };
        let over = Vec::from_iter(self.live().filter(|it| is_over(it.1)).map(|it| it.0));
        for &id in &over {
            self.by_identity
                .remove(&std::mem::take(&mut self.tracks[id as usize]).thread.identity());
        }
        self.by_tid.retain(|_, ids| {
            ids.retain(|&id| self.tracks[id as usize].thread.tid.0 != 0);
            !ids.is_empty()
        });
        self.unused.extend(&over);
        over
    }
}
