//! From the profile to the recording's tables.

use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use xprof_core::{self as model, Profile, SingleWait};

use super::kinds;
use super::run::Run;
use super::tables::{
    Frame, Hold, Listener, Loss, Member, Merged, Module, Sample, Standstill, Tally, Thread, Waker,
};

impl From<&model::Tally> for Tally {
    fn from(tally: &model::Tally) -> Self {
        let model::Tally { count, total_ns, min_ns, max_ns, .. } = *tally;
        let histogram = tally.histogram.iter().map(|it| (it.0, it.1, it.2)).collect();
        Self { count, total_ns, min_ns, max_ns, histogram }
    }
}

impl From<&model::Frame> for Frame {
    fn from(frame: &model::Frame) -> Self {
        let model::Frame { name, kind, module, offset, address, file, line } = frame.clone();
        let (kind, module) = (kinds::frame_word(kind).into(), module.map(|id| id.0));
        Self { name, kind, module, offset, address, file, line }
    }
}

impl From<&model::Thread> for Thread {
    fn from(thread: &model::Thread) -> Self {
        let model::Thread {
            pid,
            tid,
            process,
            name,
            title,
            cgroup,
            process_start,
            start,
            end,
            merged,
        } = thread.clone();
        let merged =
            merged.map(|model::Merged { threads, processes }| Merged { threads, processes });
        Self {
            pid,
            tid,
            process,
            name,
            title,
            cgroup,
            process_start_ns: process_start,
            start_ns: start,
            end_ns: end,
            merged,
        }
    }
}

impl From<model::Waker> for Waker {
    fn from(waker: model::Waker) -> Self {
        let model::Waker { process, pid, stack, role, thread, title, state, query } = waker;
        let role = (role != model::Role::default()).then(|| kinds::role_word(role).into());
        let (tid, name) = thread.unzip();
        let name = name.unwrap_or_default();
        Self { process, pid, stack: stack.0, role, tid, name, title, state, statement: query }
    }
}

impl From<&model::Standstill> for Standstill {
    fn from(standstill: &model::Standstill) -> Self {
        let model::Standstill { members, is_deadlock, waiters, length } = standstill.clone();
        let member = |model::Member { who, waits_for }| Member { who: who.into(), waits_for };
        let members = members.into_iter().map(member).collect();
        Self { deadlock: is_deadlock, waiters, length_ns: length, members }
    }
}

impl From<&model::Sample> for Sample {
    fn from(model::Sample { thread, stack, label, context, tally }: &model::Sample) -> Self {
        let model::Context {
            caller,
            wait_event,
            query,
            object,
            waker,
            via,
            is_idle,
            is_throttled,
            queued_before_start,
            never_accepted,
        } = context.clone();
        Self {
            thread: thread.map(|id| id.0),
            stack: stack.0,
            label: label.into(),
            caller: caller.map(|id| id.0),
            wait_event,
            query: query.map(|id| id.0),
            object: object.map(|id| id.0),
            waker: waker.map(|it| Box::new((*it).into())),
            via: via.map(Arc::unwrap_or_clone).unwrap_or_default(),
            idle: is_idle,
            throttled: is_throttled,
            queued_before_start,
            never_accepted,
            tally: tally.into(),
        }
    }
}

impl From<&model::Listener> for Listener {
    fn from(listener: &model::Listener) -> Self {
        let model::Listener {
            never_accepted,
            queued_before_start,
            peak_depth,
            backlog,
            overflows,
            ..
        } = *listener;
        let (name, tally) = (listener.name.clone(), (&listener.tally).into());
        Self { name, tally, never_accepted, queued_before_start, peak_depth, backlog, overflows }
    }
}

impl From<&model::Hold> for Hold {
    fn from(model::Hold { lock, thread, stack, tally, spans }: &model::Hold) -> Self {
        let spans = spans.iter().map(|span| (span.0, span.1)).collect();
        Self { lock: lock.clone(), thread: thread.0, stack: stack.0, tally: tally.into(), spans }
    }
}

/// A table whose rows are converted one at a time as they are written.
struct Rows<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Rows<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

pub struct Written<'a> {
    pub format: &'a str,
    pub version: u64,
    pub profile: &'a Profile,
}

impl Serialize for Written<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Profile {
            run,
            modules,
            frames,
            stacks,
            threads,
            queries,
            objects,
            samples,
            usual,
            timeline,
            listeners,
            holds,
            standstills,
            losses,
            notices,
        } = self.profile;
        let module =
            |it: &model::Module| Module { path: it.path.clone(), build_id: it.build_id.clone() };
        let stack = |at| Rows(stacks[at].iter().map(|id| id.0));
        let loss = |&model::Loss { kind, count, total_ns }| Loss {
            kind: kinds::loss_word(kind).into(),
            count,
            total_ns,
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", self.format)?;
        map.serialize_entry("version", &self.version)?;
        map.serialize_entry("run", &Run::from(run.clone()))?;
        map.serialize_entry("modules", &Rows(modules.iter().map(module)))?;
        map.serialize_entry("frames", &Rows(frames.iter().map(Frame::from)))?;
        map.serialize_entry("stacks", &Rows((0..stacks.len()).map(stack)))?;
        map.serialize_entry("threads", &Rows(threads.iter().map(Thread::from)))?;
        if !queries.is_empty() {
            map.serialize_entry("queries", queries)?;
        }
        if !objects.is_empty() {
            map.serialize_entry("objects", objects)?;
        }
        map.serialize_entry("samples", &Rows(samples.iter().map(Sample::from)))?;
        if !usual.is_empty() {
            map.serialize_entry("usual", &Rows(usual.iter().map(Sample::from)))?;
        }
        for (name, is_on_cpu) in [("timeline", false), ("cpu_timeline", true)] {
            let belongs =
                |it: &&SingleWait| self.profile.has_hits(self.profile.sample(it.0)) == is_on_cpu;
            let rows = timeline.iter().filter(belongs).map(|it| (it.0.0, it.1, it.2));
            if rows.clone().next().is_some() {
                map.serialize_entry(name, &Rows(rows))?;
            }
        }
        if !listeners.is_empty() {
            map.serialize_entry("listeners", &Rows(listeners.iter().map(Listener::from)))?;
        }
        if !holds.is_empty() {
            map.serialize_entry("holds", &Rows(holds.iter().map(Hold::from)))?;
        }
        if !standstills.is_empty() {
            map.serialize_entry("standstills", &Rows(standstills.iter().map(Standstill::from)))?;
        }
        map.serialize_entry("losses", &Rows(losses.iter().map(loss)))?;
        map.serialize_entry("notices", notices)?;
        map.end()
    }
}
