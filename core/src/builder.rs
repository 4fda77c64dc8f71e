//! Puts a [`Profile`] together, keeping each module, frame, stack and thread once.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use indexmap::IndexMap;

use crate::sequences::SequenceSet;
use crate::{
    Context, Frame, FrameId, FrameKind, Hold, Label, Listener, Loss, LossKind, Marker, Merged,
    Module, ModuleId, Nanos, ObjectId, Profile, QueryId, Run, Sample, SampleId, SingleWait,
    StackId, Standstill, Tally, Thread, ThreadId,
};

const MOST_STANDSTILLS: usize = 16;

type IndexSet<T> = indexmap::IndexSet<T, RandomState>;

/// All that tells one sample from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub thread: Option<ThreadId>,
    pub stack: StackId,
    pub label: Label,
    pub context: Context,
}

/// A subject, and what is wrong with its stack if anything is.
pub type Flawed = (Subject, Option<LossKind>);

/// What is learnt of a thread over time, and so is no part of its key.
#[derive(Clone, Default)]
struct Later {
    counts: Merged,
    title: String,
    end: Nanos,
}

#[derive(Clone, Default)]
pub struct ProfileBuilder {
    modules: IndexSet<Module>,
    frames: IndexSet<Frame>,
    stacks: SequenceSet<FrameId>,
    threads: IndexMap<Thread, Later, RandomState>,
    queries: IndexSet<String>,
    objects: IndexSet<String>,
    samples: Vec<Sample>,
    sample_ids: HashTable<SampleId>,
    hasher: RandomState,
    usual: IndexMap<Subject, Tally, RandomState>,
    timeline: Vec<SingleWait>,
    listeners: IndexMap<String, Listener, RandomState>,
    holds: Vec<Hold>,
    standstills: Vec<Standstill>,
    losses: BTreeMap<LossKind, Tally>,
    notices: IndexSet<String>,
}

fn intern<T: Hash + Eq>(table: &mut IndexSet<T>, value: T) -> u32 {
    table.insert_full(value).0 as u32
}

fn identity(sample: &Sample) -> (Option<ThreadId>, StackId, &Label, &Context) {
    (sample.thread, sample.stack, &sample.label, &sample.context)
}

impl ProfileBuilder {
    pub fn module(&mut self, module: Module) -> ModuleId {
        ModuleId(intern(&mut self.modules, module))
    }

    pub fn frame(&mut self, frame: Frame) -> FrameId {
        FrameId(intern(&mut self.frames, frame))
    }

    pub fn marker(&mut self, marker: Marker) -> FrameId {
        self.frame(Frame::new(marker.name(), FrameKind::Marker))
    }

    pub fn stack(&mut self, root_first: &[FrameId]) -> StackId {
        StackId(self.stacks.insert(root_first))
    }

    /// The stack's id, if it has one yet.
    pub fn find_stack(&self, root_first: &[FrameId]) -> Option<StackId> {
        self.stacks.find(root_first).map(StackId)
    }

    pub fn stack_at(&self, id: StackId) -> &[FrameId] {
        &self.stacks.lists[id.0 as usize]
    }

    pub fn thread_at(&self, id: ThreadId) -> &Thread {
        self.threads.get_index(id.0 as usize).expect("an id of this builder").0
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.keys()
    }

    pub fn thread(&mut self, mut thread: Thread) -> ThreadId {
        let counts = thread.merged.as_mut().map(std::mem::take).unwrap_or_default();
        let (title, end) = (std::mem::take(&mut thread.title), std::mem::take(&mut thread.end));
        let entry = self.threads.entry(thread);
        let id = ThreadId(entry.index() as u32);
        let known = entry.or_default();
        known.counts += counts;
        known.end = known.end.max(end);
        if !title.is_empty() {
            known.title = title;
        }
        id
    }

    pub fn end_thread(&mut self, id: ThreadId, end: Nanos) {
        self.threads[id.0 as usize].end = end;
    }

    pub fn query(&mut self, text: String) -> QueryId {
        QueryId(intern(&mut self.queries, text))
    }

    pub fn object(&mut self, text: String) -> ObjectId {
        ObjectId(intern(&mut self.objects, text))
    }

    pub fn frame_at(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    pub fn add(&mut self, (subject, flaw): Flawed, tally: &Tally) -> SampleId {
        if let Some(kind) = flaw.or(subject.thread.is_none().then_some(LossKind::StackLost)) {
            self.lose(kind, tally.count, tally.total_ns);
        }
        self.keep(subject, tally)
    }

    /// Adds time whose losses are counted elsewhere.
    pub fn keep(&mut self, subject: Subject, tally: &Tally) -> SampleId {
        let (Self { samples, sample_ids, hasher, .. }, Subject { thread, stack, label, context }) =
            (self, subject);
        let new = Sample { thread, stack, label, context, tally: Tally::default() };
        let known = |id: &SampleId| identity(&samples[id.0 as usize]);
        let (hash, next) = (hasher.hash_one(identity(&new)), SampleId(samples.len() as u32));
        let entry = sample_ids.entry(
            hash,
            |id| known(id) == identity(&new),
            |id| hasher.hash_one(known(id)),
        );
        let id = *entry.or_insert(next).get();
        samples.extend((id == next).then_some(new));
        samples[id.0 as usize].tally.merge(tally);
        id
    }

    pub fn add_usual(&mut self, subject: Subject, tally: &Tally) {
        self.usual.entry(subject).or_default().merge(tally);
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn tally_mut(&mut self, id: SampleId) -> &mut Tally {
        &mut self.samples[id.0 as usize].tally
    }

    /// The wait is in its sample's tally already.
    pub fn add_to_timeline(&mut self, wait: SingleWait) {
        self.timeline.push(wait);
    }

    /// Listeners of one name become one.
    pub fn add_listener(&mut self, listener: Listener) {
        let entry = self.listeners.entry(listener.name.clone());
        entry.and_modify(|sum| sum.merge(&listener)).or_insert(listener);
    }

    pub fn add_hold(&mut self, hold: Hold) {
        self.holds.push(hold);
    }

    /// Of several sights of one, the gravest stays.
    pub fn add_standstill(&mut self, new: Standstill) {
        match self.standstills.iter_mut().find(|known| known.is_like(&new)) {
            Some(known) if known.weight() > new.weight() => {}
            Some(known) => *known = new,
            None => self.standstills.push(new),
        }
        self.standstills.sort_by_key(|it| Reverse(it.weight()));
        self.standstills.truncate(MOST_STANDSTILLS);
    }

    pub fn lose(&mut self, kind: LossKind, count: u64, time: Nanos) {
        if count > 0 || time > Nanos::ZERO {
            self.losses.entry(kind).or_default().merge(&Tally::untimed(count, time));
        }
    }

    pub fn notice(&mut self, text: impl Into<String>) {
        self.notices.insert(text.into());
    }

    /// About how much memory it takes. This visits every entry.
    pub fn bytes(&self) -> usize {
        self.frames.iter().map(Frame::bytes).sum::<usize>()
            + self.stacks.lists.bytes()
            + self
                .threads
                .iter()
                .map(|(thread, more)| thread.bytes() + more.title.len())
                .sum::<usize>()
            + self.queries.iter().chain(&self.objects).map(String::len).sum::<usize>()
            + self.samples.iter().map(Sample::bytes).sum::<usize>()
    }

    pub fn finish(mut self, run: Run) -> Profile {
        self.timeline.sort_unstable_by_key(|&SingleWait(sample, start, _)| (start, sample));
        let thread = |(thread, Later { counts, title, end }): (Thread, _)| Thread {
            title,
            end,
            merged: thread.merged.map(|_| counts),
            ..thread
        };
        let loss =
            |(kind, sum): (_, Tally)| Loss { kind, count: sum.count, total_ns: sum.total_ns };
        let usual = |(Subject { thread, stack, label, context }, tally)| Sample {
            thread,
            stack,
            label,
            context,
            tally,
        };
        Profile {
            run,
            usual: self.usual.into_iter().map(usual).collect(),
            modules: self.modules.into_iter().collect(),
            frames: self.frames.into_iter().collect(),
            stacks: self.stacks.lists,
            threads: self.threads.into_iter().map(thread).collect(),
            queries: self.queries.into_iter().collect(),
            objects: self.objects.into_iter().collect(),
            standstills: self.standstills,
            timeline: self.timeline,
            listeners: self.listeners.into_values().collect(),
            holds: self.holds,
            samples: self.samples,
            losses: self.losses.into_iter().map(loss).collect(),
            notices: self.notices.into_iter().collect(),
        }
    }
}
