//! The timeline by thread and by lock.

use std::cmp::Reverse;

use indexmap::IndexMap;
use xprof_core::{FrameKind, Label, Nanos, Profile, Sample, SingleWait, Span, StackId, Waker};

use crate::{culprits, functions, groups, text};

const SHOWN_FRAMES: usize = 6;
const RELEASER_FRAMES: usize = 4;

pub struct ThreadLane {
    pub name: String,
    pub process: String,
    pub pid: u32,
    pub tid: u32,
    pub waits: Vec<SingleWait>,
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

pub fn sample_of(profile: &Profile, wait: SingleWait) -> &Sample {
    &profile.samples[wait.0.0 as usize]
}

/// The frames that say most of where a wait was.
pub fn place(profile: &Profile, sample: &Sample) -> String {
    let stack = &profile.stacks[sample.stack.0 as usize];
    let own = functions::own_position(profile, sample);
    own.map(|at| functions::callers(profile, stack, at, SHOWN_FRAMES)).unwrap_or_default()
}

fn user_place(profile: &Profile, stack: StackId) -> String {
    let user = profile.frames_of(stack).take_while(|frame| frame.kind != FrameKind::Kernel).count();
    let stack = &profile.stacks[stack.0 as usize];
    functions::callers(profile, stack, user.checked_sub(1).unwrap_or(stack.len()), RELEASER_FRAMES)
}

pub fn releaser(profile: &Profile, waker: &Waker) -> String {
    let place = user_place(profile, waker.stack);
    let place = if place.is_empty() { place } else { format!(" in {place}") };
    text::printable(&format!("{}{place}", culprits::who(waker)))
}

/// Readers and writers of a lock share a lane.
pub fn lock_of(label: &Label) -> Option<&str> {
    let Label::Lock(name) = label else { return None };
    Some([" (read)", " (write)"].iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name))
}

/// Those that waited longest come first.
pub fn threads(profile: &Profile) -> Vec<ThreadLane> {
    let mut lanes = IndexMap::new();
    for &wait in &profile.timeline {
        let thread = profile.thread_of(sample_of(profile, wait)).cloned().unwrap_or_default();
        let (pid, tid) = (thread.pid.0, thread.tid.0);
        let [name, process] = [thread.name, thread.process].map(|name| text::frame(&name));
        let key = (tid, thread.start, if tid == 0 { name.clone() } else { String::new() });
        let lane = lanes.entry(key).or_insert_with(|| ThreadLane {
            name: String::new(),
            process: String::new(),
            pid,
            tid,
            waits: Vec::new(),
        });
        (lane.name, lane.process, lane.pid) = (name, process, lane.pid.max(pid));
        lane.waits.push(wait);
    }
    let mut lanes: Vec<ThreadLane> = lanes.into_values().collect();
    lanes.sort_by_cached_key(|lane| waited(&lane.waits));
    lanes
}

/// Those that were waited for longest come first.
pub fn locks(profile: &Profile) -> Vec<LockLane> {
    let mut lanes = IndexMap::<&str, LockLane>::new();
    for &wait in &profile.timeline {
        if let Some(lock) = lock_of(&sample_of(profile, wait).label) {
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
            lane.infer_holders(profile);
        }
        lane
    };
    let mut lanes: Vec<LockLane> = lanes.into_iter().map(finish).collect();
    lanes.sort_by_cached_key(|lane| waited(&lane.waits));
    lanes
}

impl LockLane {
    /// Whoever a wait is blamed on is taken to have held the lock since the wait before it ended.
    fn infer_holders(&mut self, profile: &Profile) {
        let mut waits = self.waits.clone();
        waits.sort_by_key(|&SingleWait(_, start, length)| start + length);
        let mut released = Nanos::ZERO;
        for wait @ SingleWait(_, start, length) in waits {
            let (from, to) = (start.max(released), start + length);
            let waker = sample_of(profile, wait).context.waker.as_ref().filter(|_| to > from);
            self.holders.extend(waker.map(|it| (Span(from, to - from), releaser(profile, it))));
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
