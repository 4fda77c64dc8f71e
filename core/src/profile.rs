//! The result of a trace.

use std::ops::AddAssign;
use std::sync::Arc;

use crate::{
    Frame, FrameKind, Label, Listener, Loss, Marker, Module, Nanos, Pid, Quantity, Run, Sequences,
    Span, Standstill, Tally, Tid, Waker, counted,
};

macro_rules! index {
    ($($name:ident),*) => {$(
        /// A position in one of a [`Profile`]'s tables.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);
    )*};
}

index!(ModuleId, FrameId, StackId, ThreadId, QueryId, ObjectId, SampleId);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub run: Run,
    pub modules: Vec<Module>,
    pub frames: Vec<Frame>,
    /// Each is user frames and then kernel frames, root first.
    pub stacks: Sequences<FrameId>,
    pub threads: Vec<Thread>,
    /// Database statements, with their literals replaced.
    pub queries: Vec<String>,
    /// What waits were for. Each starts with its kind, as `file /srv/journal` does.
    pub objects: Vec<String>,
    pub samples: Vec<Sample>,
    /// The critical paths of some episodes that were not slow, to compare with. They are part of no total.
    pub usual: Vec<Sample>,
    /// In order of their starts. Without `--timeline` it has only the waits that a seam has cut.
    pub timeline: Vec<SingleWait>,
    pub listeners: Vec<Listener>,
    pub holds: Vec<Hold>,
    /// Deadlocks first, and then those that cost the most.
    pub standstills: Vec<Standstill>,
    pub losses: Vec<Loss>,
    /// What else the reader should know about this profile.
    pub notices: Vec<String>,
}

/// A thread under one name. Renaming it, or an exec, makes another with the same tid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: Pid,
    pub tid: Tid,
    pub process: String,
    pub name: String,
    /// Of its process, such as `cc1 parser.c`. Empty if the command line tells no more than the name.
    pub title: String,
    pub cgroup: Option<String>,
    /// When the process and the thread began, on the monotonic clock, or zero if the tracer does not
    /// tell. These tell apart the holders of a reused id.
    pub process_start: Nanos,
    pub start: Nanos,
    /// When it ended or left the target, if a timeline saw that. Otherwise zero.
    pub end: Nanos,
    /// Set if the entry stands for many ended threads. Its tid is then 0, and so is its pid if their
    /// processes have ended too.
    pub merged: Option<Merged>,
}

/// How many threads and processes have no entry of their own any more. Each counts in one entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Merged {
    pub threads: u64,
    pub processes: u64,
}

impl AddAssign for Merged {
    fn add_assign(&mut self, other: Self) {
        self.threads = self.threads.saturating_add(other.threads);
        self.processes = self.processes.saturating_add(other.processes);
    }
}

pub type ProcessIdentity = (Pid, Nanos);
pub type ThreadIdentity = (ProcessIdentity, Tid, Nanos);

impl Thread {
    pub fn process_identity(&self) -> ProcessIdentity {
        (self.pid, self.process_start)
    }

    /// The same for all the names that a thread has had.
    pub fn identity(&self) -> ThreadIdentity {
        (self.process_identity(), self.tid, self.start)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// None if even the thread was lost.
    pub thread: Option<ThreadId>,
    pub stack: StackId,
    pub label: Label,
    pub context: Context,
    pub tally: Tally,
}

impl Sample {
    /// Under `accept-latency --blame`: what the accepting thread did while the connections waited.
    pub fn handler(&self) -> Option<&Waker> {
        self.context.waker.as_deref().filter(|_| matches!(self.label, Label::Listener(_)))
    }
}

/// What else is known of a sample's events.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context {
    /// The frame that asked for the lock.
    pub caller: Option<FrameId>,
    /// The program's own name for the wait, unless the label gives it.
    pub wait_event: Option<String>,
    pub query: Option<QueryId>,
    /// None for a lock of which the label tells all.
    pub object: Option<ObjectId>,
    pub waker: Option<Box<Waker>>,
    /// On a critical path, the names of the threads that were waiting. Each waited for the next, and the last for this one.
    pub via: Option<Arc<Vec<String>>>,
    /// The thread waited for work.
    pub is_idle: bool,
    /// The thread was runnable, and its cgroup had used up its quota.
    pub is_throttled: bool,
    pub queued_before_start: bool,
    pub never_accepted: bool,
}

/// `SingleWait(sample, start, length)`: one of the sample's waits, from the window's start. Unless it is a step
/// of a critical path, an on-CPU one is one hit, and its length is the CPU time that the hit stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SingleWait(pub SampleId, pub Nanos, pub Nanos);

/// The times for which one thread held a lock that it took under one stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub lock: String,
    pub thread: ThreadId,
    pub stack: StackId,
    pub tally: Tally,
    /// Those of them that the timeline kept.
    pub spans: Vec<Span>,
}

/// The time on whole stacks, beside all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackQuality {
    pub whole: Nanos,
    pub all: Nanos,
}

impl Profile {
    /// Checks every index, so that the accessors below cannot fail. For profiles from files.
    pub fn validate(&self) -> Result<(), String> {
        let table = |len: usize, one: &'static str, many: &'static str| {
            move |index: u32| match (index as usize) < len {
                true => Ok(()),
                false => Err(format!(
                    "it refers to entry {index} of its {}",
                    counted(len as u64, one, many)
                )),
            }
        };
        let module = table(self.modules.len(), "module", "modules");
        let frame = table(self.frames.len(), "frame", "frames");
        let stack = table(self.stacks.len(), "stack", "stacks");
        let thread = table(self.threads.len(), "thread", "threads");
        let query = table(self.queries.len(), "query", "queries");
        let object = table(self.objects.len(), "object", "objects");
        let sample = table(self.samples.len(), "sample", "samples");
        self.frames.iter().filter_map(|it| it.module).try_for_each(|id| module(id.0))?;
        self.stacks.iter().flatten().try_for_each(|id| frame(id.0))?;
        for it @ Sample { context, .. } in self.samples.iter().chain(&self.usual) {
            stack(it.stack.0)?;
            it.thread.map_or(Ok(()), |id| thread(id.0))?;
            context.caller.map_or(Ok(()), |id| frame(id.0))?;
            context.query.map_or(Ok(()), |id| query(id.0))?;
            context.object.map_or(Ok(()), |id| object(id.0))?;
            context.waker.iter().try_for_each(|waker| stack(waker.stack.0))?;
        }
        self.timeline.iter().try_for_each(|SingleWait(id, ..)| sample(id.0))?;
        let mut members = self.standstills.iter().flat_map(|it| &it.members);
        members.try_for_each(|member| stack(member.who.stack.0))?;
        for hold in &self.holds {
            thread(hold.thread.0)?;
            stack(hold.stack.0)?;
        }
        self.run
            .source
            .scale()
            .is_valid()
            .then_some(())
            .ok_or_else(|| "its scale is unknown".into())
    }

    /// The window's length, which most imports do not state.
    pub fn window(&self) -> Option<Nanos> {
        let length = self.run.window.length_ns;
        (length > Nanos::ZERO || !self.run.source.is_import()).then_some(length)
    }

    /// None if the capture names no processes.
    pub fn process_of(&self, thread: Option<ThreadId>) -> Option<&str> {
        match thread.map(|id| &self.threads[id.0 as usize]) {
            None => Some(Marker::Lost.name()),
            Some(thread) if self.run.source.is_import() && thread.process.is_empty() => None,
            Some(thread) => Some(&thread.process),
        }
    }

    pub fn frames_of(&self, stack: StackId) -> impl DoubleEndedIterator<Item = &Frame> + Clone {
        self.stacks[stack.0 as usize].iter().map(|id| &self.frames[id.0 as usize])
    }

    pub fn thread_of(&self, sample: &Sample) -> Option<&Thread> {
        sample.thread.map(|id| &self.threads[id.0 as usize])
    }

    pub fn sample(&self, id: SampleId) -> &Sample {
        &self.samples[id.0 as usize]
    }

    /// What the sample's waits were for, unless its label tells all.
    pub fn object_of(&self, sample: &Sample) -> Option<&str> {
        sample.context.object.map(|id| self.objects[id.0 as usize].as_str())
    }

    pub fn is_path(&self) -> bool {
        self.run.source.quantity() == Quantity::Path
    }

    /// Whether the timeline has the sample's events as moments, rather than as stretches of time.
    pub fn has_hits(&self, sample: &Sample) -> bool {
        sample.label == Label::OnCpu && !self.is_path()
    }

    pub fn total(&self) -> Nanos {
        self.samples.iter().map(|sample| sample.tally.total_ns).sum()
    }

    /// A stack is whole if no marker stands in it.
    pub fn quality(&self) -> StackQuality {
        let is_whole =
            |sample: &&Sample| self.frames_of(sample.stack).all(|f| f.kind != FrameKind::Marker);
        let whole = self.samples.iter().filter(is_whole).map(|sample| sample.tally.total_ns);
        StackQuality { whole: whole.sum(), all: self.total() }
    }
}
