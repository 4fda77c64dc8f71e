//! Carries parts of one profile into another that is being built.

use std::collections::HashMap;

use xprof_core::{
    Context, Frame, FrameId, Hold, LossKind, Nanos, Profile, ProfileBuilder, Sample, SampleId,
    SingleWait, Span, StackId, Subject, Tally, Thread, ThreadId, Waker,
};

/// What happens to the frames of a profile that is rebuilt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameIds {
    /// Those that no stack uses go, and the rest get new ids.
    MayChange,
    /// For a caller that remembers ids.
    Stay,
}

pub struct Copier<'a> {
    pub from: &'a Profile,
    pub to: &'a mut ProfileBuilder,
    frames: Vec<Option<FrameId>>,
    stacks: Vec<Option<StackId>>,
    threads: Vec<Option<ThreadId>>,
    /// What some frames become.
    replaced: HashMap<FrameId, Vec<FrameId>>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Profile, to: &'a mut ProfileBuilder) -> Self {
        Self {
            frames: vec![None; from.frames.len()],
            stacks: vec![None; from.stacks.len()],
            threads: vec![None; from.threads.len()],
            replaced: HashMap::new(),
            from,
            to,
        }
    }

    /// `named` gives a frame's replacement, and then the calls inlined into it.
    pub fn rename_frames(&mut self, named: &HashMap<FrameId, Vec<Frame>>) {
        for id in (0..).map(FrameId).take(self.from.frames.len()) {
            if let Some(frames) = named.get(&id).filter(|frames| !frames.is_empty()) {
                let ids = frames.iter().map(|frame| self.new_frame(frame)).collect();
                self.replaced.insert(id, ids);
            }
        }
    }

    /// Into an empty builder, this keeps the ids of modules and frames.
    pub fn copy_frames(&mut self) {
        self.from.modules.iter().for_each(|module| _ = self.to.module(module.clone()));
        (0..self.from.frames.len() as u32).for_each(|at| _ = self.frame(FrameId(at)));
    }

    /// From here on the thread `id` is copied as `other`.
    pub fn replace_thread(&mut self, ThreadId(at): ThreadId, other: Thread) -> ThreadId {
        *self.threads[at as usize].insert(self.to.thread(other))
    }

    fn new_frame(&mut self, frame: &Frame) -> FrameId {
        let module =
            frame.module.map(|id| self.to.module(self.from.modules[id.0 as usize].clone()));
        self.to.frame(Frame { module, ..frame.clone() })
    }

    pub fn frame(&mut self, id @ FrameId(at): FrameId) -> FrameId {
        let replaced = || self.replaced.get(&id)?.last().copied();
        let known = self.frames[at as usize].or_else(replaced);
        let copy = known.unwrap_or_else(|| self.new_frame(&self.from.frames[at as usize]));
        *self.frames[at as usize].insert(copy)
    }

    fn stack(&mut self, StackId(at): StackId) -> StackId {
        if let Some(known) = self.stacks[at as usize] {
            return known;
        }
        let mut frames = Vec::new();
        for &id in &self.from.stacks[at as usize] {
            match self.replaced.get(&id) {
                Some(several) => frames.extend(several),
                None => frames.push(self.frame(id)),
            }
        }
        *self.stacks[at as usize].insert(self.to.stack(&frames))
    }

    pub fn thread(&mut self, id @ ThreadId(at): ThreadId) -> ThreadId {
        let known = self.threads[at as usize];
        known.unwrap_or_else(|| self.replace_thread(id, self.from.threads[at as usize].clone()))
    }

    fn waker(&mut self, waker: &Waker) -> Waker {
        Waker { stack: self.stack(waker.stack), ..waker.clone() }
    }

    pub fn copy_usual(&mut self, wanted: impl Fn(&Sample) -> bool) {
        for sample in self.from.usual.iter().filter(|it| wanted(it)) {
            let subject = self.subject(sample);
            self.to.add_usual(subject, &sample.tally);
        }
    }

    pub fn copy_standstills(&mut self) {
        for mut standstill in self.from.standstills.clone() {
            standstill.members.iter_mut().for_each(|member| member.who = self.waker(&member.who));
            self.to.add_standstill(standstill);
        }
    }

    pub fn subject(&mut self, sample: &Sample) -> Subject {
        let Context { caller, query, object, waker, .. } = &sample.context;
        let context = Context {
            caller: caller.map(|id| self.frame(id)),
            query: query.map(|id| self.to.query(self.from.queries[id.0 as usize].clone())),
            object: object.map(|id| self.to.object(self.from.objects[id.0 as usize].clone())),
            waker: waker.as_deref().map(|it| Box::new(self.waker(it))),
            ..sample.context.clone()
        };
        Subject {
            thread: sample.thread.map(|id| self.thread(id)),
            stack: self.stack(sample.stack),
            label: sample.label.clone(),
            context,
        }
    }

    /// One wait or hit of the sample, without the rest of it.
    pub fn copy_single(&mut self, sample: &Sample, Span(start, length): Span) {
        let is_hit = self.from.has_hits(sample);
        let tally = if is_hit { Tally::untimed(1, length) } else { Tally::of(length) };
        let subject = self.subject(sample);
        let id = self.to.keep(subject, &tally);
        self.to.add_to_timeline(SingleWait(id, start, length));
    }

    pub fn hold(&mut self, hold: &Hold) -> Hold {
        Hold { thread: self.thread(hold.thread), stack: self.stack(hold.stack), ..hold.clone() }
    }

    /// With weights times `factor`, as if the window began at `start`. Empty samples are left out.
    pub fn copy_all(&mut self, factor: u64, start: Nanos) {
        let mut ids = Vec::new();
        for sample in &self.from.samples {
            let total_ns = Nanos(sample.tally.total_ns.0.saturating_mul(factor));
            ids.push((sample.tally != Tally::default()).then(|| {
                let subject = self.subject(sample);
                self.to.keep(subject, &Tally { total_ns, ..sample.tally.clone() })
            }));
        }
        self.copy_rest(|id| ids[id.0 as usize], start);
    }

    /// All but the samples. A single wait is left out if `new_id` gives none for its sample.
    pub fn copy_rest(&mut self, new_id: impl Fn(SampleId) -> Option<SampleId>, start: Nanos) {
        let from = self.from;
        self.copy_standstills();
        self.copy_usual(|_| true);
        for hold in &from.holds {
            let mut hold = self.hold(hold);
            hold.spans.iter_mut().for_each(|span| span.0 += start);
            self.to.add_hold(hold);
        }
        for &SingleWait(sample, since, length) in &from.timeline {
            match new_id(sample) {
                Some(id) => self.to.add_to_timeline(SingleWait(id, start + since, length)),
                None if from.run.detail.timeline && !from.has_hits(from.sample(sample)) => {
                    self.to.lose(LossKind::NotInTimeline, 1, Nanos::ZERO)
                }
                None => {}
            }
        }
        // A merged entry may have only its counts.
        for (id, _) in (0..).zip(&from.threads).filter(|(_, thread)| thread.merged.is_some()) {
            self.thread(ThreadId(id));
        }
        from.listeners.iter().for_each(|listener| self.to.add_listener(listener.clone()));
        from.losses.iter().for_each(|loss| self.to.lose(loss.kind, loss.count, loss.total_ns));
        from.notices.iter().for_each(|notice| self.to.notice(notice));
    }
}
