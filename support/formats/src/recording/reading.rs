//! From the recording's tables to the profile.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};
use xprof_core::{
    self as model, FrameId, FrameKind, LossKind, ModuleId, ObjectId, Profile, QueryId, SampleId,
    StackId, ThreadId,
};

use super::kinds;
use super::tables::{
    Frame, Hold, Listener, Loss, Member, Merged, Module, Recording, Sample, Standstill, Tally,
    Thread, Waker,
};

impl From<Tally> for model::Tally {
    fn from(Tally { count, total_ns, min_ns, max_ns, histogram }: Tally) -> Self {
        let histogram = histogram.iter().map(|it| model::Bucket(it.0, it.1, it.2)).collect();
        Self { count, total_ns, min_ns, max_ns, histogram }
    }
}

impl From<Frame> for model::Frame {
    fn from(Frame { name, kind, module, offset, address, file, line }: Frame) -> Self {
        let kind = kinds::frame_kind(&kind).unwrap_or(FrameKind::User);
        Self { name, kind, module: module.map(ModuleId), offset, address, file, line }
    }
}

impl From<Thread> for model::Thread {
    fn from(thread: Thread) -> Self {
        let Thread {
            pid,
            tid,
            process,
            name,
            title,
            cgroup,
            process_start_ns,
            start_ns,
            end_ns,
            merged,
        } = thread;
        let merged =
            merged.map(|Merged { threads, processes }| model::Merged { threads, processes });
        Self {
            pid,
            tid,
            process,
            name,
            title,
            cgroup,
            process_start: process_start_ns,
            start: start_ns,
            end: end_ns,
            merged,
        }
    }
}

impl From<Waker> for model::Waker {
    fn from(
        Waker { process, pid, stack, role, tid, name, title, state, statement }: Waker,
    ) -> Self {
        let role = role.as_deref().and_then(kinds::role).unwrap_or_default();
        let thread = tid.map(|tid| (tid, name));
        Self { process, pid, stack: StackId(stack), role, thread, title, state, query: statement }
    }
}

impl From<Standstill> for model::Standstill {
    fn from(Standstill { deadlock, waiters, length_ns, members }: Standstill) -> Self {
        let member = |Member { who, waits_for }| model::Member { who: who.into(), waits_for };
        let members = members.into_iter().map(member).collect();
        Self { members, is_deadlock: deadlock, waiters, length: length_ns }
    }
}

impl From<Sample> for model::Sample {
    fn from(sample: Sample) -> Self {
        Self {
            thread: sample.thread.map(ThreadId),
            stack: StackId(sample.stack),
            label: sample.label.into(),
            context: model::Context {
                caller: sample.caller.map(FrameId),
                wait_event: sample.wait_event,
                query: sample.query.map(QueryId),
                object: sample.object.map(ObjectId),
                waker: sample.waker.map(|it| Box::new((*it).into())),
                via: (!sample.via.is_empty()).then(|| sample.via.into()),
                is_idle: sample.idle,
                is_throttled: sample.throttled,
                queued_before_start: sample.queued_before_start,
                never_accepted: sample.never_accepted,
            },
            tally: sample.tally.into(),
        }
    }
}

impl From<Listener> for model::Listener {
    fn from(listener: Listener) -> Self {
        let Listener {
            never_accepted, queued_before_start, peak_depth, backlog, overflows, ..
        } = listener;
        let (name, tally) = (listener.name, listener.tally.into());
        Self { name, tally, never_accepted, queued_before_start, peak_depth, backlog, overflows }
    }
}

impl From<Hold> for model::Hold {
    fn from(Hold { lock, thread, stack, tally, spans }: Hold) -> Self {
        let spans = spans.into_iter().map(|span| model::Span(span.0, span.1)).collect();
        Self { lock, thread: ThreadId(thread), stack: StackId(stack), tally: tally.into(), spans }
    }
}

fn converted<A, B: From<A>>(rows: Vec<A>) -> Vec<B> {
    rows.into_iter().map(B::from).collect()
}

/// Hands each row of a table to its function.
struct Rows<T, F>(F, PhantomData<T>);

impl<'de, T: Deserialize<'de>, F: FnMut(T)> Visitor<'de> for Rows<T, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut rows: A) -> Result<(), A::Error> {
        std::iter::from_fn(|| rows.next_element().transpose())
            .try_for_each(|row| row.map(&mut self.0))
    }
}

pub fn stacks<'de, D: Deserializer<'de>>(input: D) -> Result<model::Sequences<FrameId>, D::Error> {
    let mut stacks = model::Sequences::default();
    let add = |row: Vec<u32>| stacks.push(row.into_iter().map(FrameId));
    input.deserialize_seq(Rows(add, PhantomData)).map(|()| stacks)
}

pub fn samples<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<model::Sample>, D::Error> {
    let mut samples = Vec::new();
    input
        .deserialize_seq(Rows(|row: Sample| samples.push(row.into()), PhantomData))
        .map(|()| samples)
}

impl From<Recording> for Profile {
    fn from(recording: Recording) -> Self {
        let Recording {
            run,
            modules,
            frames,
            stacks,
            threads,
            queries,
            objects,
            samples,
            usual,
            mut timeline,
            cpu_timeline,
            listeners,
            holds,
            standstills,
            losses,
            mut notices,
        } = recording;
        let loss = |Loss { kind: word, count, total_ns }| {
            let kind = kinds::loss_kind(&word).unwrap_or_else(|| {
                notices.push(format!("A later xprof recorded a loss of the kind {word}."));
                LossKind::Other
            });
            model::Loss { kind, count, total_ns }
        };
        let module = |Module { path, build_id }| model::Module { path, build_id };
        timeline.extend(cpu_timeline);
        timeline.sort_by_key(|&(sample, start, _)| (start, sample));
        let wait = |(sample, start, length)| model::SingleWait(SampleId(sample), start, length);
        Self {
            run: run.into(),
            modules: modules.into_iter().map(module).collect(),
            frames: converted(frames),
            stacks,
            threads: converted(threads),
            queries,
            objects,
            samples,
            usual: converted(usual),
            timeline: timeline.into_iter().map(wait).collect(),
            listeners: converted(listeners),
            holds: converted(holds),
            standstills: converted(standstills),
            losses: losses.into_iter().map(loss).collect(),
            notices,
        }
    }
}
