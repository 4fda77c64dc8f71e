//! Walks one thread's time backwards, and replaces each wait by what its waker did meanwhile.
//!
//! A waker is followed back to the start of the wait. That alone would blame every job of `make -j` for the time since
//! the previous job ended. So where the waiter itself set the work going, and that has been under way ever since, the
//! waker is followed back to that moment. What the waiter did in between ran alongside, and is left out.

use foldhash::HashMap;
use xprof_core::{Nanos, TimeRange};

use super::history::{History, Kind, Source, Track, TrackId, Wait};

/// Of threads that wait for one another.
const LONGEST_CHAIN: usize = 256;
/// A lone wait that is shorter than this part of a job only tidied up after it, as when a helper is told to stop.
const LEAST_SHARE: u64 = 20;
/// A wait is not alone if one of so many before it was at the same place.
const RECENT_WAITS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doing {
    Running,
    Waiting(Source),
    /// The events are missing.
    Lost,
}

/// Takes the steps of a path, the latest first.
pub trait Sink {
    /// Stands for the threads that were waiting.
    type Via: Copy + Default;

    fn through(&mut self, via: Self::Via, waiter: TrackId) -> Self::Via;

    fn step(&mut self, via: Self::Via, track: TrackId, time: TimeRange, doing: Doing);
}

/// A thread whose time is being walked.
struct Leg<Via> {
    track: TrackId,
    /// What is left of it.
    time: TimeRange,
    via: Via,
    /// Its wait that the next leg stands in for.
    wait: Option<Wait>,
}

pub struct Walker<'a> {
    history: &'a History,
    /// How many more waits `job_start` may look at. This keeps a walk linear in the events.
    fuel: usize,
    /// For a waiter and a waker, the time down to which `job_start` has searched in vain.
    searched: HashMap<(TrackId, TrackId), Nanos>,
}

impl<'a> Walker<'a> {
    pub fn new(history: &'a History) -> Self {
        let waits: usize = history.tracks.iter().map(|track| track.waits.len()).sum();
        Self { history, fuel: 100_000 + 2 * waits, searched: HashMap::default() }
    }

    fn waker_of(&self, wait: &Wait) -> Option<TrackId> {
        self.history.holder_of(wait.waker, wait.end)
    }

    /// Follows the wake-ups that led to the end of `wait`. Gives the time at which they start from `waiter`, or in a
    /// pipeline reach `bound`. Otherwise it gives the time at which the search ended.
    fn search(
        &mut self,
        waiter: TrackId,
        wait: &Wait,
        waker: TrackId,
        bound: Nanos,
    ) -> Result<Nanos, Nanos> {
        let (mut at, mut time, mut timers) = (waker, wait.end, [0; 2]);
        let mut earlier = self.history.track(at).waits_by(time);
        while at != waiter && time > bound {
            self.fuel = self.fuel.checked_sub(1).ok_or(time)?;
            let track = self.history.track(at);
            let next = match earlier.checked_sub(1).map(|last| &track.waits[last]) {
                Some(own) => {
                    (time, earlier) = (own.end, earlier - 1);
                    let next = self.waker_of(own).filter(|&it| own.kind != Kind::Lock && it != at);
                    timers[usize::from(time > wait.start)] += usize::from(own.kind == Kind::Timer);
                    // Work from outside is not the waiter's job. Nor is that of a thread which only looks in now and then.
                    let has_other_work = next.is_none() && own.is_idle && own.kind != Kind::Timer;
                    if time <= wait.start && (has_other_work || timers[0] > 1 && timers[1] <= 1) {
                        return Err(time);
                    }
                    next
                }
                None => {
                    let (born, maker) = track.birth.unwrap_or_default();
                    time = time.min(born);
                    let maker = self.history.holder_of(maker, born);
                    if maker.is_none() && time > bound {
                        return Err(time);
                    }
                    maker
                }
            };
            if let Some(next) = next {
                (at, earlier) = (next, self.history.track(next).waits_by(time));
            }
        }
        let is_job = at == waiter && time >= bound || wait.kind == Kind::Pipe;
        if is_job { Ok(time.max(bound)) } else { Err(time) }
    }

    /// The time back to which `waker` is followed, for the waiter's wait at `position`.
    fn job_start(
        &mut self,
        waiter: TrackId,
        position: usize,
        waker: TrackId,
        bound: Nanos,
    ) -> Nanos {
        let track = self.history.track(waiter);
        let (wait, bound) = (&track.waits[position], bound.max(track.birth.unwrap_or_default().0));
        let is_hopeless = self.searched.get(&(waiter, waker)).is_some_and(|&time| time < wait.end);
        if wait.kind == Kind::Lock || wait.start <= bound || is_hopeless {
            return wait.start;
        }
        let found = self.search(waiter, wait, waker, bound);
        let Ok(start) = found.inspect_err(|&time| _ = self.searched.insert((waiter, waker), time))
        else {
            return wait.start;
        };
        let mut recent = track.waits.range(..position).rev().take(RECENT_WAITS);
        let is_repeated =
            recent.any(|it| it.end > start && it.site == wait.site && it.kind != Kind::Runnable);
        let is_long = (wait.end - wait.start).0 >= (wait.end - start).0 / LEAST_SHARE;
        if is_repeated || is_long { start.min(wait.start) } else { wait.start }
    }

    /// A main thread that exits wakes all others to end them, and by chance one of those is the last to go and
    /// tells the parent. It was not waiting for the main thread.
    fn is_woken_to_end(&self, waiter: TrackId, wait: &Wait, waker: TrackId) -> bool {
        let [waiter, waker] = [waiter, waker].map(|it| self.history.track(it));
        let ends_unhindered = |track: &Track| {
            let later = || track.waits.range(track.waits_by(wait.end)..);
            track.end().is_some() && later().all(|it| it.kind == Kind::Runnable)
        };
        waker.thread.tid.0 == waiter.thread.pid.0
            && ends_unhindered(waiter)
            && ends_unhindered(waker)
    }

    fn run<S: Sink>(&self, leg: &mut Leg<S::Via>, from: Nanos, sink: &mut S) {
        let to = leg.time.to;
        let certain = self.history.uncertain_until(TimeRange { from, to });
        for (from, to, doing) in [(certain, to, Doing::Running), (from, certain, Doing::Lost)] {
            if from < to {
                sink.step(leg.via, leg.track, TimeRange { from, to }, doing);
            }
        }
        leg.time.to = from;
    }

    /// Replaces the last leg's wait at `position`, as far as the leg has it.
    fn wait<S: Sink>(&mut self, legs: &mut Vec<Leg<S::Via>>, position: usize, sink: &mut S) {
        let Some((leg, outer)) = legs.split_last_mut() else { return };
        let (wait, TimeRange { from: bound, to: now }) =
            (self.history.track(leg.track).waits[position], leg.time);
        let waker =
            self.waker_of(&wait).filter(|&it| it != leg.track && outer.len() < LONGEST_CHAIN);
        let (from, next) = match waker.and_then(|waker| blocked(outer, waker)) {
            Some((at, since)) if now <= since => return hand_back(legs, at, now),
            // A wake-up on another CPU can arrive after its waker has begun to wait.
            Some((_, since)) => (wait.start.max(since), None),
            None => (
                waker.map_or(wait.start, |it| self.job_start(leg.track, position, it, bound)),
                waker,
            ),
        };
        let (time, via, waiter) =
            (TimeRange { from: from.max(bound), to: now }, leg.via, leg.track);
        (leg.time.to, leg.wait) = (time.from, Some(wait));
        match next {
            Some(track) => {
                let is_named = outer.is_empty() || !self.is_woken_to_end(waiter, &wait, track);
                let via = if is_named { sink.through(via, waiter) } else { via };
                legs.push(Leg { track, time, via, wait: None })
            }
            None => sink.step(via, waiter, time, Doing::Waiting(wait.source)),
        }
    }

    /// For a last leg that has come to its thread's birth.
    fn go_to_maker<S: Sink>(&self, legs: &mut Vec<Leg<S::Via>>, sink: &mut S) {
        let Some(leg) = legs.pop() else { return };
        let birth = |id| self.history.track(id).birth.unwrap_or_default();
        let (born, maker) = birth(leg.track);
        let maker = self.history.holder_of(maker, born).filter(|&it| birth(it).0 < born);
        match (maker, maker.and_then(|it| blocked(legs, it))) {
            (Some(track), None) => legs.push(Leg { track, wait: None, ..leg }),
            (_, Some((at, since))) if leg.time.to <= since => hand_back(legs, at, leg.time.to),
            // Its maker is not traced, so the time stays with its waiter.
            _ => {
                let waiter = legs.last().unwrap_or(&leg);
                let doing = waiter
                    .wait
                    .filter(|_| !legs.is_empty())
                    .map_or(Doing::Lost, |it| Doing::Waiting(it.source));
                sink.step(waiter.via, waiter.track, leg.time, doing);
            }
        }
    }

    /// The steps tile `time`.
    pub fn walk<S: Sink>(&mut self, track: TrackId, time: TimeRange, sink: &mut S) {
        self.searched.clear();
        let mut legs = vec![Leg { track, time, via: S::Via::default(), wait: None }];
        while let Some(leg) = legs.last_mut() {
            let (track, TimeRange { from: bound, to: now }) =
                (self.history.track(leg.track), leg.time);
            let (position, born) =
                (track.waits_by(now - Nanos(1)), track.birth.unwrap_or_default().0);
            if now <= bound {
                legs.pop();
            } else if track.waits.get(position).is_some_and(|it| it.start < now) {
                self.wait(&mut legs, position, sink);
            } else if now > born {
                let resumed =
                    position.checked_sub(1).map_or(born, |last| track.waits[last].end.max(born));
                self.run(leg, resumed.max(bound), sink);
            } else {
                self.go_to_maker(&mut legs, sink);
            }
        }
    }
}

/// The position of the thread among those that wait, and since when it does.
fn blocked<Via>(legs: &[Leg<Via>], track: TrackId) -> Option<(usize, Nanos)> {
    let at = legs.iter().position(|leg| leg.track == track)?;
    Some((at, legs[at].wait?.start))
}

/// The path has come back to a waiter, at a time before its wait.
fn hand_back<Via>(legs: &mut Vec<Leg<Via>>, at: usize, now: Nanos) {
    legs.truncate(at + 1);
    legs[at].time.to = now;
}
