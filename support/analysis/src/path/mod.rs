//! The critical path: what a thread's elapsed time was waiting for in the end.
//!
//! Events come in parts, and stay in a [`History`] for as long as memory allows. A path is walked backwards, so a
//! thread's whole time is walked as late as can be: at the end, or just before the oldest events go. A call or a busy
//! stretch is an *episode*, and is walked once it has ended.

mod history;
mod output;
mod part;
mod steps;
mod stretches;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::VecDeque;

use foldhash::HashMap;
use history::{History, Track, TrackId};
pub use part::Events;
use part::Part;
use steps::Steps;
use stretches::Stretches;
use walk::Walker;
use xprof_core::{Episode, Episodes, Nanos, Pid, Plan, Profile, Run, Tally, Thread, TimeRange};

use crate::copier::Copier;
use crate::{Aggregate, FrameIds};

/// Episodes are short, so they need no more history than this.
const MOST_BYTES_FOR_EPISODES: usize = 48 << 20;
/// So many usual episodes are followed in one go, until there are enough to compare with. Then only a few are.
const COMPARED_AT_ONCE: [usize; 2] = [512, 4];
const ENOUGH_COMPARED: u64 = 2048;

pub struct PathFinder {
    /// The steps so far.
    pub all: Aggregate,
    /// The least length of a slow episode. None for one thread's whole time.
    slow: Option<Nanos>,
    has_calls: bool,
    /// The thread's id or name, and else the process whose main thread is meant.
    wanted: (Option<String>, Option<Pid>),
    most_bytes: usize,
    history: History,
    parts: VecDeque<Part>,
    first_part: u32,
    horizon: Nanos,
    /// Those that have ended after the horizon.
    calls: Vec<(TrackId, TimeRange)>,
    stretches: Stretches,
    /// How far threads have been walked whose time or whose stretch goes on.
    walked: HashMap<TrackId, Nanos>,
    /// Their starts are on the tracer's clock until the end.
    episodes: Episodes,
    has_found_thread: bool,
}

/// `wanted` is an id, a name, or the start of a name and a `*`.
fn is_called(thread: &Thread, wanted: &str) -> bool {
    let name = |text: &str| text.chars().take(xprof_core::LINUX_NAME_BYTES).collect::<String>();
    wanted.parse() == Ok(thread.tid.0)
        || wanted
            .strip_suffix('*')
            .map_or(thread.name == name(wanted), |it| thread.name.starts_with(&name(it)))
}

/// Leaves out what has been `walked` of each path.
fn walk<'a>(
    history: &'a History,
    walked: &HashMap<TrackId, Nanos>,
    paths: &[(TrackId, TimeRange)],
) -> Steps<'a> {
    let (mut walker, mut steps) = (Walker::new(history), Steps::new(history));
    for &(id, TimeRange { from, to }) in paths {
        let from = walked.get(&id).map_or(from, |&walked| walked.max(from));
        walker.walk(id, TimeRange { from, to }, &mut steps);
    }
    steps
}

impl PathFinder {
    /// None for another plan. It takes about `most_bytes` for events, and as much again for its result.
    pub fn new(plan: &Plan, root: Option<Pid>, most_bytes: usize) -> Option<Self> {
        let Plan::Why { functions, slow_ns, thread, .. } = plan else { return None };
        Some(Self {
            all: Aggregate::new(plan.clone(), true),
            slow: slow_ns.or((!functions.is_empty()).then_some(Nanos::ZERO)),
            has_calls: !functions.is_empty(),
            wanted: (thread.clone(), root),
            most_bytes,
            history: Default::default(),
            parts: Default::default(),
            first_part: Default::default(),
            horizon: Default::default(),
            calls: Default::default(),
            stretches: Default::default(),
            walked: Default::default(),
            episodes: Default::default(),
            has_found_thread: false,
        })
    }

    fn is_wanted(&self, Track { thread, .. }: &Track) -> bool {
        match &self.wanted {
            (Some(wanted), _) => is_called(thread, wanted),
            (None, root) => {
                self.slow.is_some() || Some(thread.pid) == *root && thread.tid.0 == thread.pid.0
            }
        }
    }

    fn wanted(&self) -> Vec<TrackId> {
        self.history.live().filter(|it| self.is_wanted(it.1)).map(|it| it.0).collect()
    }

    /// `opened` is the window's start.
    pub fn add(&mut self, mut profile: Profile, events: Events, opened: Nanos) {
        self.horizon = self.horizon.max(events.complete_until);
        profile.standstills.retain(|it| it.is_deadlock);
        Copier::new(&profile, &mut self.all.profile).copy_standstills();
        profile.notices.iter().for_each(|notice| self.all.profile.notice(notice));
        let (part, calls) = Part::enter(
            profile,
            events,
            self.first_part + self.parts.len() as u32,
            &mut self.history,
        );
        self.parts.push_back(part);
        self.calls.extend(calls.into_iter().filter(|_| self.has_calls));
        self.has_found_thread |= !self.wanted().is_empty();
        let ended = self.ended_episodes();
        self.follow_episodes(ended);
        let room = if self.slow.is_some() {
            self.most_bytes.min(MOST_BYTES_FOR_EPISODES)
        } else {
            self.most_bytes
        };
        if self.parts.iter().map(|it| it.bytes).sum::<usize>() > room {
            self.make_room(room / 2, opened);
        }
        self.all.fit(self.most_bytes, &|thread| !self.history.has(thread), FrameIds::MayChange);
    }

    fn ended_episodes(&mut self) -> Vec<(TrackId, TimeRange)> {
        let mut ended = Vec::from_iter(self.calls.extract_if(.., |it| it.1.to <= self.horizon));
        ended.retain(|it| self.is_wanted(self.history.track(it.0)));
        for id in self.wanted().into_iter().filter(|_| self.slow.is_some() && !self.has_calls) {
            ended.extend(
                self.stretches
                    .ended(id, self.history.track(id), self.horizon)
                    .into_iter()
                    .map(|it| (id, it)),
            );
        }
        ended
    }

    fn follow(&mut self, paths: &[(TrackId, TimeRange)]) {
        let steps = walk(&self.history, &self.walked, paths);
        output::add_slow(steps, &self.history, (&self.parts, self.first_part), &mut self.all);
    }

    fn follow_episodes(&mut self, all: Vec<(TrackId, TimeRange)>) {
        let Some(least) = self.slow else { return };
        let (slow, usual): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.1.to - it.1.from >= least);
        for &(id, TimeRange { from, to }) in &slow {
            let Thread { tid, name, .. } = &self.history.track(id).thread;
            self.episodes.slow.merge(&Tally::of(to - from));
            self.episodes.list(Episode {
                start_unix_us: from.0 / 1000,
                length_ns: to - from,
                tid: *tid,
                name: name.clone(),
            });
        }
        usual.iter().for_each(|it| self.episodes.usual.merge(&Tally::of(it.1.to - it.1.from)));
        self.follow(&slow);
        let wanted = COMPARED_AT_ONCE[usize::from(self.episodes.compared >= ENOUGH_COMPARED)];
        let compared =
            Vec::from_iter(usual.iter().copied().step_by(usual.len().div_ceil(wanted).max(1)));
        self.episodes.compared += compared.len() as u64;
        let steps = walk(&self.history, &self.walked, &compared);
        output::add_usual(
            steps,
            &self.history,
            (&self.parts, self.first_part),
            &mut self.all.profile,
        );
    }

    /// What is known to belong to the result and has not ended, up to the time that `until` gives for its thread.
    fn unfinished(
        &self,
        opened: Nanos,
        until: impl Fn(&Track) -> Nanos,
    ) -> Vec<(TrackId, TimeRange)> {
        let mut wanted = self.wanted();
        let so_far =
            |id: TrackId, from: Nanos| (id, TimeRange { from, to: until(self.history.track(id)) });
        let Some(least) = self.slow else {
            wanted.sort_by_key(|&id| self.history.track(id).thread.start);
            let born = |id| self.history.track(id).birth.map_or(opened, |it| it.0.max(opened));
            return wanted.first().map(|&id| so_far(id, born(id))).into_iter().collect();
        };
        let open = wanted.into_iter().filter_map(|id| Some(so_far(id, self.stretches.open(id)?)));
        open.filter(|(_, it)| it.to > it.from && it.to - it.from >= least).collect()
    }

    /// Drops the oldest parts, once all that is known to need them has been walked.
    fn make_room(&mut self, kept_bytes: usize, opened: Nanos) {
        let unfinished = self.unfinished(opened, |track| track.last_seen_by(self.horizon));
        self.follow(&unfinished);
        for (id, time) in unfinished {
            let walked = self.walked.entry(id).or_default();
            *walked = time.to.max(*walked);
        }
        while self.parts.len() > 1
            && self.parts.iter().map(|it| it.bytes).sum::<usize>() > kept_bytes
        {
            self.parts.pop_front();
            self.first_part += 1;
        }
        for id in self.history.drop_before(self.first_part) {
            self.stretches.forget(id);
            self.walked.remove(&id);
            self.calls.retain(|it| it.0 != id);
        }
    }

    /// After the last part, which is complete until the window's end.
    pub fn finish(mut self, mut run: Run, opened: Nanos) -> Profile {
        let closed = opened + run.window.length_ns;
        let unfinished = self.unfinished(opened, |track| track.end().unwrap_or(closed).min(closed));
        match self.slow {
            Some(_) => self.follow_episodes(unfinished),
            None => self.follow(&unfinished),
        }
        if let (Some(name), false) = (&self.wanted.0, self.has_found_thread) {
            self.all.profile.notice(format!(
                "The target had no thread {name}. ps -L -o tid,comm -p PID lists its threads."
            ));
        }
        let since_1970 = run.window.start_unix_us.saturating_sub(opened.0 / 1000);
        self.episodes.slowest.iter_mut().for_each(|it| it.start_unix_us += since_1970);
        run.episodes = self.slow.map(|_| self.episodes);
        self.all.finish(run, opened)
    }
}
