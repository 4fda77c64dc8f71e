//! Carries parts of one profile into another that is being built.

use crate::{
    Context, Frame, FrameId, Hold, Profile, ProfileBuilder, Sample, StackId, Subject, ThreadId,
    Waker,
};

pub struct Copier<'a> {
    from: &'a Profile,
    pub to: &'a mut ProfileBuilder,
    frames: Vec<Option<FrameId>>,
    stacks: Vec<Option<StackId>>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Profile, to: &'a mut ProfileBuilder) -> Self {
        let (frames, stacks) = (vec![None; from.frames.len()], vec![None; from.stacks.len()]);
        Self { from, to, frames, stacks }
    }

    fn frame(&mut self, FrameId(at): FrameId) -> FrameId {
        *self.frames[at as usize].get_or_insert_with(|| {
            let frame = &self.from.frames[at as usize];
            let module =
                frame.module.map(|id| self.to.module(self.from.modules[id.0 as usize].clone()));
            self.to.frame(Frame { module, ..frame.clone() })
        })
    }

    fn stack(&mut self, StackId(at): StackId) -> StackId {
        if let Some(known) = self.stacks[at as usize] {
            return known;
        }
        let frames = self.from.stacks[at as usize].iter().map(|&id| self.frame(id)).collect();
        *self.stacks[at as usize].insert(self.to.stack(frames))
    }

    fn thread(&mut self, ThreadId(at): ThreadId) -> ThreadId {
        self.to.thread(self.from.threads[at as usize].clone())
    }

    pub fn subject(&mut self, sample: &Sample) -> Subject {
        let Context { caller, query, waker, .. } = &sample.context;
        let context = Context {
            caller: caller.map(|id| self.frame(id)),
            query: query.map(|id| self.to.query(self.from.queries[id.0 as usize].clone())),
            waker: waker.as_ref().map(|it| Waker { stack: self.stack(it.stack), ..it.clone() }),
            ..sample.context.clone()
        };
        Subject {
            thread: sample.thread.map(|id| self.thread(id)),
            stack: self.stack(sample.stack),
            label: sample.label.clone(),
            context,
        }
    }

    pub fn hold(&mut self, hold: &Hold) -> Hold {
        Hold { thread: self.thread(hold.thread), stack: self.stack(hold.stack), ..hold.clone() }
    }
}
