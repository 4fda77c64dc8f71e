//! One instalment of a trace's events, with the samples that describe them.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use xprof_core::{
    FrameKind, Label, LossKind, Nanos, Profile, Sample, SampleId, SingleWait, State, ThreadId, Tid,
    TimeRange, Waker,
};

use super::history::{History, Kind, Source, TrackId, Wait};

/// All times are on the tracer's clock.
#[derive(Default)]
pub struct Events {
    /// Every wait and every hit, in any order.
    pub singles: Vec<SingleWait>,
    /// Threads that have joined the trace, each with the thread that made it, or zero.
    pub births: Vec<(ThreadId, Nanos, Tid)>,
    /// Of the timed functions.
    pub calls: Vec<(ThreadId, TimeRange)>,
    /// What is wrong with some samples' stacks.
    pub flaws: HashMap<SampleId, LossKind>,
    /// Times in which waits that ended were lost.
    pub gaps: Vec<TimeRange>,
    /// All that had ended by this time has come.
    pub complete_until: Nanos,
}

/// What is kept of one for as long as the history has its events.
pub struct Part {
    pub profile: Profile,
    pub flaws: HashMap<SampleId, LossKind>,
    /// With its events.
    pub bytes: usize,
}

/// Whether it is a program's thread, rather than an interrupt or a thread of the kernel that passes one on.
pub fn is_program(profile: &Profile, waker: &Waker) -> bool {
    let mut kernel = profile.frames_of(waker.stack).filter(|it| it.kind == FrameKind::Kernel);
    waker.pid.is_some() && !kernel.any(|frame| frame.name == "kthread")
}

/// All but its times.
fn wait_of(profile: &Profile, sample: &Sample, source: Source) -> Wait {
    let (waker, object) =
        (sample.context.waker.as_deref(), profile.object_of(sample).unwrap_or_default());
    let kind = match sample.label {
        Label::OffCpu(State::Runnable) => Kind::Runnable,
        _ if object.starts_with("lock ") && !sample.context.is_idle => Kind::Lock,
        _ if object == "timer" || waker.is_some_and(|it| it.process == "[timer]") => Kind::Timer,
        _ if object.starts_with("pipe") => Kind::Pipe,
        _ => Kind::Other,
    };
    let places = profile.frames_of(sample.stack).map(|it| (&it.name, it.offset, it.line));
    Wait {
        start: Nanos::ZERO,
        end: Nanos::ZERO,
        source,
        waker: waker
            .filter(|_| kind != Kind::Runnable)
            .and_then(|it| Some(it.thread.as_ref()?.0))
            .unwrap_or_default(),
        site: FixedState::default().hash_one(Vec::from_iter(places)) as u16,
        kind,
        is_idle: sample.context.is_idle,
    }
}

impl Part {
    /// Adds the events to the history, as those of part `number`. Also gives the calls.
    pub fn enter(
        profile: Profile,
        events: Events,
        number: u32,
        history: &mut History,
    ) -> (Self, Vec<(TrackId, TimeRange)>) {
        let tracks = Vec::from_iter(profile.threads.iter().map(|it| history.learn(it)));
        let source = |sample| Source { part: number, sample };
        let blanks = Vec::from_iter(
            (0..)
                .map(SampleId)
                .zip(&profile.samples)
                .map(|(id, it)| wait_of(&profile, it, source(id))),
        );
        let bytes = profile.bytes() + events.singles.len() * size_of::<Wait>();
        let mut by_track = HashMap::<TrackId, (Vec<_>, Vec<_>)>::default();
        for SingleWait(id, start, length) in events.singles {
            let sample = profile.sample(id);
            let Some(thread) = sample.thread else { continue };
            let (waits, hits) = by_track.entry(tracks[thread.0 as usize]).or_default();
            match sample.label {
                Label::OnCpu => hits.push((start, source(id))),
                _ => waits.push(Wait { start, end: start + length, ..blanks[id.0 as usize] }),
            }
        }
        by_track
            .into_iter()
            .for_each(|(id, (waits, hits))| history.tracks[id as usize].extend(waits, hits));
        for (thread, time, maker) in events.births {
            history.tracks[tracks[thread.0 as usize] as usize].birth.get_or_insert((time, maker));
        }
        events.gaps.into_iter().for_each(|gap| history.add_gap(gap));
        let calls = events
            .calls
            .into_iter()
            .map(|(thread, time)| (tracks[thread.0 as usize], time))
            .collect();
        (Self { profile, flaws: events.flaws, bytes }, calls)
    }
}
