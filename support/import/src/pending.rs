//! The stack of a record that is still being read.

use xprof_core::{Frame, FrameId, FrameKind, Marker, StackId, ThreadId};
use xprof_waits::tracers;

use crate::collector::Collector;
use crate::frames::{Printed, Side, intern};

/// The frames of one record so far, leaf first, for formats that do not mark the kernel's.
#[derive(Default)]
pub struct Pending {
    frames: Vec<(Frame, Side)>,
    /// Where the latest of the record's stacks begins.
    part: usize,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    pub fn last_side(&self) -> Option<Side> {
        self.frames.last().map(|frame| frame.1)
    }

    pub fn push(&mut self, printed: Printed, into: &mut Collector) {
        let side = printed.side();
        self.frames.extend(printed.frames(into).into_iter().map(|frame| (frame, side)));
        into.check_depth(self.frames.len());
    }

    pub fn push_marker(&mut self, marker: Marker) {
        self.frames.push((Frame::new(marker.name(), FrameKind::Marker), Side::Unsure));
    }

    /// The capture says that all frames so far are the kernel's.
    pub fn end_kernel(&mut self) {
        self.frames.iter_mut().filter(|it| it.1 == Side::Unsure).for_each(|it| it.1 = Side::Kernel);
    }

    /// The frames since the last call are one stack, and so all of one side.
    pub fn end_part(&mut self) {
        let start = std::mem::replace(&mut self.part, self.frames.len());
        let part = self.frames.get_mut(start..).unwrap_or_default();
        let side =
            if part.iter().any(|it| it.1 == Side::Kernel) { Side::Kernel } else { Side::User };
        part.iter_mut().filter(|it| it.1 == Side::Unsure).for_each(|frame| frame.1 = side);
    }

    pub fn reverse(&mut self) {
        self.frames.reverse();
    }

    /// The frames from the tracepoint inwards are the tracer's own.
    pub fn drop_tracer(&mut self) {
        let last = self.frames.iter().rposition(|(frame, _)| tracers::is_glue(&frame.name));
        let last = last.filter(|&at| self.frames[..=at].iter().all(|it| it.1 != Side::User));
        self.frames.drain(..last.map_or(0, |at| at + 1));
    }

    /// In samples of the CPU, a tracer's frames are time that it took. They go only from waits.
    pub fn drop_tracer_of_wait(&mut self) {
        let is_switch = |pair: &[(Frame, Side)]| {
            tracers::is_glue(&pair[0].0.name) && pair[1].0.name == "__schedule"
        };
        if let Some(at) = self.frames.windows(2).position(is_switch) {
            self.frames.drain(..=at);
        }
    }

    /// Root first, the user's frames and then the kernel's, whichever stack was printed first. A
    /// frame that does not show its side is the kernel's if a caller of it is.
    fn take_frames(&mut self, into: &mut Collector) -> Vec<FrameId> {
        let is = |side| move |frame: &(Frame, Side)| frame.1 == side;
        let end = self.frames.iter().rposition(is(Side::Kernel)).map_or(0, |last| last + 1);
        let first = self.frames.iter().position(is(Side::Kernel)).unwrap_or(0);
        let start =
            self.frames[..first].iter().rposition(is(Side::User)).map_or(0, |last| last + 1);
        let kernel: Vec<_> = self.frames.drain(start..end).collect();
        let user = self.frames.drain(..).rev().map(|(frame, _)| (frame, Side::User));
        let kernel = kernel.into_iter().rev().map(|(frame, _)| (frame, Side::Kernel));
        user.chain(kernel).map(|(frame, side)| intern(frame, side, into)).collect()
    }

    pub fn take(&mut self, into: &mut Collector) -> StackId {
        let frames = self.take_frames(into);
        into.stack(&frames)
    }

    /// With the other `keys` of an aggregation: the first word is its process, and the rest are
    /// root frames.
    pub fn take_keyed(
        &mut self,
        mut keys: Vec<String>,
        into: &mut Collector,
    ) -> (ThreadId, StackId) {
        let process = keys.iter().position(|key| key.parse::<i128>().is_err());
        let process = process.map(|at| keys.remove(at)).unwrap_or_default();
        let key = |key: String| into.frame(Frame::new(format!("[key: {key}]"), FrameKind::User));
        let mut frames: Vec<FrameId> = keys.into_iter().map(key).collect();
        self.drop_tracer_of_wait();
        frames.extend(self.take_frames(into));
        let is_bare = frames.is_empty() && process.is_empty();
        let stack = if is_bare { into.marked(Marker::NoStack) } else { into.stack(&frames) };
        (into.thread(0, 0, &process), stack)
    }
}
