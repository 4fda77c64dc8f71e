//! The timeline by thread and by lock.

use std::cmp::Reverse;

use foldhash::HashMap;
use indexmap::IndexMap;
use xprof_core::{Label, Nanos, Profile, Sample, SingleWait, Span, State, Thread, TimeRange};

use crate::findings::Places;
use crate::{culprits, groups, text};

const SHOWN_CALLERS: usize = 5;

#[derive(Default)]
pub struct ThreadLane {
    pub name: String,
    pub process: String,
    /// That of its process, or empty.
    pub title: String,
    pub pid: u32,
    pub tid: u32,
    pub waits: Vec<SingleWait>,
    /// Its on-CPU samples.
    pub hits: Vec<SingleWait>,
    /// The part of the window in which it existed, if that is known.
    pub life: Option<TimeRange>,
}

#[derive(Default)]
pub struct LockLane {
    pub name: String,
    pub waits: Vec<SingleWait>,
    /// Who held it, or else who ended the waits for it.
    pub holders: Vec<(Span, String)>,
    pub holders_are_inferred: bool,
}

/// The most threads that waited for a lock at once, and the longest stretch for which they did.
pub struct Peak {
    pub waiters: usize,
    pub span: Span,
}

fn waited(waits: &[SingleWait]) -> Reverse<Nanos> {
    Reverse(waits.iter().map(|wait| wait.2).sum())
}

/// The frames that say most of where a wait or a hit was, innermost first.
pub fn place(places: &Places, sample: &Sample) -> String {
    let place = match sample.label {
        Label::OnCpu => places.of_running(sample.stack),
        _ => places.of_wait(sample.stack, sample.context.caller),
    };
    let callees = [place.operation, place.library].into_iter().flatten().map(text::short_name);
    Vec::from_iter(callees.chain(places.callers(sample.stack, place, SHOWN_CALLERS))).join(" < ")
}

/// Readers and writers of a lock share a lane.
pub fn lock_of(label: &Label) -> Option<&str> {
    let Label::Lock(name) = label else { return None };
    Some([" (read)", " (write)"].iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name))
}

/// The same in any plan. Those that label waits by their states have the lock as an object.
pub fn awaited_lock<'a>(profile: &'a Profile, sample: &'a Sample) -> Option<&'a str> {
    let is_wait = !sample.context.is_idle && sample.label != Label::OffCpu(State::Runnable);
    let object = profile.object_of(sample).filter(|_| is_wait);
    lock_of(&sample.label).or(object.and_then(|it| it.strip_prefix("lock ")))
}

/// None without `--timeline`, where the profile has only the waits that seams have cut.
fn single_waits(profile: &Profile) -> &[SingleWait] {
    if profile.run.detail.timeline { &profile.timeline } else { &[] }
}

/// Those with the most time that was not idle come first.
pub fn threads(profile: &Profile) -> Vec<ThreadLane> {
    let mut ends = HashMap::default();
    for thread in &profile.threads {
        let end: &mut Nanos = ends.entry((thread.tid, thread.start)).or_default();
        *end = thread.end.max(*end);
    }
    let (window, nobody, mut lanes) = (profile.run.window, Thread::default(), IndexMap::new());
    for &wait in single_waits(profile) {
        let sample = profile.sample(wait.0);
        let thread = profile.thread_of(sample).unwrap_or(&nobody);
        let key =
            (thread.tid, thread.start, if thread.tid.0 == 0 { thread.name.as_str() } else { "" });
        let (lane, latest): &mut (ThreadLane, _) =
            lanes.entry(key).or_insert((Default::default(), thread));
        (lane.pid, *latest) = (lane.pid.max(thread.pid.0), thread);
        if profile.has_hits(sample) { &mut lane.hits } else { &mut lane.waits }.push(wait);
    }
    let finish = |(lane, thread): (ThreadLane, &Thread)| {
        let end = ends.get(&(thread.tid, thread.start)).filter(|&&end| end > Nanos::ZERO);
        let to = end.map_or(Nanos::MAX, |&end| end - window.start_ns).min(window.length_ns);
        let is_known = window.start_ns > Nanos::ZERO && thread.start > Nanos::ZERO;
        let life = is_known.then_some(TimeRange { from: thread.start - window.start_ns, to });
        let [name, process] = [&thread.name, &thread.process].map(|name| text::frame(name));
        let title = text::printable(&thread.title);
        ThreadLane { name, process, title, tid: thread.tid.0, life, ..lane }
    };
    let mut lanes = Vec::from_iter(lanes.into_values().map(finish));
    lanes.sort_by_cached_key(|lane| {
        let active =
            lane.waits.iter().chain(&lane.hits).filter(|it| !profile.sample(it.0).context.is_idle);
        Reverse(active.map(|it| it.2).sum::<Nanos>())
    });
    lanes
}

/// Those that were waited for longest come first. A critical path has none, since it goes on in a lock's holder.
pub fn locks(places: &Places) -> Vec<LockLane> {
    if places.profile.is_path() {
        return Vec::new();
    }
    let (profile, mut lanes) = (places.profile, IndexMap::<&str, LockLane>::new());
    for &wait in single_waits(profile) {
        if let Some(lock) = awaited_lock(profile, profile.sample(wait.0)) {
            lanes.entry(lock).or_default().waits.push(wait);
        }
    }
    for hold in &profile.holds {
        let holder = groups::holder(profile, hold);
        let holders = &mut lanes.entry(&hold.lock).or_default().holders;
        holders.extend(hold.spans.iter().map(|&span| (span, holder.clone())));
    }
    let finish = |(name, mut lane): (&str, LockLane)| {
        lane.name = text::printable(name);
        lane.holders.sort_unstable();
        if profile.holds.is_empty() {
            lane.infer_holders(places);
        }
        lane
    };
    let mut lanes: Vec<LockLane> = lanes.into_iter().map(finish).collect();
    lanes.sort_by_cached_key(|lane| waited(&lane.waits));
    lanes
}

impl LockLane {
    /// Whoever a wait is blamed on is taken to have held the lock since the wait before it ended.
    fn infer_holders(&mut self, places: &Places) {
        let mut waits = self.waits.clone();
        waits.sort_by_key(|&SingleWait(_, start, length)| start + length);
        let mut released = Nanos::ZERO;
        for wait @ SingleWait(_, start, length) in waits {
            let (from, to) = (start.max(released), start + length);
            let waker = places.profile.sample(wait.0).context.waker.as_ref().filter(|_| to > from);
            self.holders
                .extend(waker.map(|it| (Span(from, to - from), culprits::culprit(places, it))));
            released = to;
        }
        self.holders_are_inferred = true;
    }

    /// Each time at which the number of waiters changes, and the new number.
    pub fn waiters(&self) -> Vec<(Nanos, usize)> {
        let edges = self.waits.iter().filter(|wait| wait.2 > Nanos::ZERO);
        let mut edges: Vec<(Nanos, isize)> = edges
            .flat_map(|&SingleWait(_, start, length)| [(start, 1), (start + length, -1)])
            .collect();
        edges.sort_unstable();
        let mut waiters = 0usize;
        let step = |edges: &[(Nanos, isize)]| {
            waiters = waiters.saturating_add_signed(edges.iter().map(|edge| edge.1).sum());
            (edges[0].0, waiters)
        };
        edges.chunk_by(|a, b| a.0 == b.0).map(step).collect()
    }

    pub fn peak(&self) -> Option<Peak> {
        let steps = self.waiters();
        let peaks = steps
            .windows(2)
            .map(|it| Peak { waiters: it[0].1, span: Span(it[0].0, it[1].0 - it[0].0) });
        peaks.max_by_key(|peak| (peak.waiters, peak.span.1))
    }
}
