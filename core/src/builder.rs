//! Puts a [`Profile`] together, keeping each module, frame, stack and thread once.

use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexSet;

use crate::{
    Frame, FrameId, FrameKind, Label, Loss, LossKind, Marker, Module, ModuleId, Nanos, Profile,
    Run, Sample, StackId, Tally, Thread, ThreadId,
};

#[derive(Default)]
pub struct ProfileBuilder {
    modules: IndexSet<Module>,
    frames: IndexSet<Frame>,
    stacks: IndexSet<Vec<FrameId>>,
    threads: IndexSet<Thread>,
    samples: BTreeMap<(Option<ThreadId>, StackId, Label), Tally>,
    losses: BTreeMap<LossKind, Tally>,
    notices: IndexSet<String>,
}

fn intern<T: Hash + Eq>(table: &mut IndexSet<T>, value: T) -> u32 {
    table.insert_full(value).0 as u32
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

    pub fn stack(&mut self, root_first: Vec<FrameId>) -> StackId {
        StackId(intern(&mut self.stacks, root_first))
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        ThreadId(intern(&mut self.threads, thread))
    }

    pub fn add(&mut self, thread: Option<ThreadId>, stack: StackId, label: Label, tally: &Tally) {
        self.samples.entry((thread, stack, label)).or_default().merge(tally);
    }

    pub fn lose(&mut self, kind: LossKind, count: u64, time: Nanos) {
        if count > 0 || time > Nanos::ZERO {
            self.losses.entry(kind).or_default().merge(&Tally::untimed(count, time));
        }
    }

    pub fn notice(&mut self, text: impl Into<String>) {
        self.notices.insert(text.into());
    }

    pub fn finish(self, run: Run) -> Profile {
        let sample = |((thread, stack, label), tally)| Sample { thread, stack, label, tally };
        let loss =
            |(kind, sum): (_, Tally)| Loss { kind, count: sum.count, total_ns: sum.total_ns };
        Profile {
            run,
            modules: self.modules.into_iter().collect(),
            frames: self.frames.into_iter().collect(),
            stacks: self.stacks.into_iter().collect(),
            threads: self.threads.into_iter().collect(),
            samples: self.samples.into_iter().map(sample).collect(),
            losses: self.losses.into_iter().map(loss).collect(),
            notices: self.notices.into_iter().collect(),
        }
    }
}
