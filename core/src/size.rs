//! About how much memory the entries of a profile take, with their share of a builder's indexes.

use crate::{Frame, Label, Profile, Sample, Thread, Waker};

const INDEX_BYTES: usize = 16;
const ALLOCATION_BYTES: usize = 24;

fn text(text: &str) -> usize {
    ALLOCATION_BYTES + text.len()
}

impl Frame {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + INDEX_BYTES + text(&self.name) + self.file.as_deref().map_or(0, text)
    }
}

impl Thread {
    pub fn bytes(&self) -> usize {
        let texts = text(&self.process) + text(&self.name) + self.cgroup.as_deref().map_or(0, text);
        size_of::<Self>() + 2 * INDEX_BYTES + texts + self.title.len()
    }
}

impl Sample {
    pub fn bytes(&self) -> usize {
        let Self { label, context, tally, .. } = self;
        let name = match label {
            Label::Lock(name) | Label::Listener(name) | Label::Other(name) => text(name),
            _ => 0,
        };
        let buckets = &tally.histogram;
        size_of::<Self>()
            + INDEX_BYTES
            + name
            + context.wait_event.as_deref().map_or(0, text)
            + context
                .waker
                .as_ref()
                .map_or(0, |it| size_of::<Waker>() + 3 * text(&it.process) + it.title.len())
            + if buckets.spilled() { buckets.capacity() * size_of_val(&buckets[0]) } else { 0 }
    }
}

impl Profile {
    pub fn bytes(&self) -> usize {
        self.frames.iter().map(Frame::bytes).sum::<usize>()
            + self.stacks.bytes()
            + self.threads.iter().map(Thread::bytes).sum::<usize>()
            + self.queries.iter().chain(&self.objects).map(String::len).sum::<usize>()
            + self.samples.iter().map(Sample::bytes).sum::<usize>()
    }
}
