//! Gives each instruction its frame, by following control from the starts of functions.
//!
//! A function is followed as a whole, and gets frames only if they fit together: each return finds the stack as
//! it was at the entry, and two ways to one instruction agree.

use super::frame::{Frame, Stage};
use super::graph::Graph;
use super::instruction::{Flow, Processor};

/// Crafted code could otherwise have each instruction tried from every other.
const STEPS_FOR_EACH: usize = 16;
/// How far from a case of a `switch` its jump is looked for.
const LONGEST_SWITCH: usize = 4096;

/// How well the frames from a start fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Contradicted,
    /// Unchecked, and it calls with a stack that is not aligned as the ABI demands.
    Unlikely,
    /// The code never returns, and joins no known code.
    Unchecked,
    Confirmed,
}

pub struct Solver<'a> {
    graph: &'a Graph,
    processor: &'a Processor,
    entry: Frame,
    frames: Vec<Option<Frame>>,
    /// What the present try has overwritten.
    undo: Vec<(usize, Option<Frame>)>,
    steps_left: usize,
}

impl<'a> Solver<'a> {
    /// `root` is where a process starts.
    pub fn solve(
        graph: &'a Graph,
        processor: &'a Processor,
        root: Option<usize>,
    ) -> Vec<Option<Frame>> {
        let (count, entry) = (graph.instructions.len(), Frame::at_entry(processor));
        let (frames, steps_left) = (vec![None; count], count * STEPS_FOR_EACH);
        let mut solver = Self { graph, processor, entry, frames, undo: Vec::new(), steps_left };
        root.into_iter().for_each(|at| _ = solver.try_from(at, Frame::ROOT, Fit::Unchecked));
        for at in (0..count).filter(|&at| graph.marks[at].is_entry && Some(at) != root) {
            solver.try_from(at, entry, Fit::Unlikely);
        }
        // What is jumped to is best reached by that jump.
        for is_jumped_to in [false, true] {
            for at in (0..count).filter(|&at| graph.marks[at].is_jumped_to == is_jumped_to) {
                solver.try_unreached(at);
            }
        }
        solver.frames
    }

    /// Code that nothing is known to lead to: what follows a call after all, a case of a `switch`, or a function
    /// that is reached through a pointer.
    fn try_unreached(&mut self, at: usize) {
        let (graph, marks) = (self.graph, self.graph.marks[at]);
        let flow = |at: usize| graph.instructions[at].flow;
        if self.frames[at].is_some()
            || marks.is_entry
            || matches!(flow(at), Flow::Padding | Flow::Trap)
        {
            return;
        }
        let earlier = (0..at).rev().take(LONGEST_SWITCH).take_while(|&it| graph.next(it).is_some());
        let before = earlier.clone().find(|&it| flow(it) != Flow::Padding);
        if before.is_some_and(|it| matches!(flow(it), Flow::Next | Flow::Branch(_))) {
            return;
        }
        let call = before.filter(|&it| matches!(flow(it), Flow::Call(_)));
        let is_switch = |&it: &usize| {
            flow(it) == Flow::Indirect && self.frames[it].is_some_and(|it| it.sp != self.entry.sp)
        };
        let last_switch = earlier.take_while(|&it| !graph.marks[it + 1].is_entry).find(is_switch);
        let later = (at..self.frames.len()).take(LONGEST_SWITCH);
        let next_switch = later.take_while(|&it| !graph.marks[it].is_entry).find(is_switch);
        let sources = [call, last_switch, next_switch].into_iter().flatten();
        let after = |it: usize| self.frames[it]?.after(&graph.instructions[it], self.processor);
        let mut possible = None;
        for frame in Vec::from_iter(sources.filter_map(after).filter(|it| it.stage != Stage::Root))
        {
            match self.try_from(at, frame, Fit::Confirmed) {
                Fit::Confirmed => return,
                Fit::Unchecked => possible = possible.or(Some(frame)),
                Fit::Unlikely | Fit::Contradicted => {}
            }
        }
        let is_doubtful = (possible.is_some() || marks.is_jumped_to) && !marks.is_mentioned;
        let as_function = self.try_from(
            at,
            self.entry,
            if is_doubtful { Fit::Confirmed } else { Fit::Unchecked },
        );
        if let Some(frame) = possible.filter(|_| as_function < Fit::Unchecked) {
            self.try_from(at, frame, Fit::Unchecked);
        }
    }

    /// Keeps the frames if they fit at `least` so well.
    fn try_from(&mut self, start: usize, frame: Frame, least: Fit) -> Fit {
        let fit = self.follow(start, frame).unwrap_or(Fit::Contradicted);
        let changes = self.undo.drain(..).rev().filter(|_| fit < least);
        changes.for_each(|(at, old)| self.frames[at] = old);
        fit
    }

    /// None for a contradiction.
    fn follow(&mut self, start: usize, frame: Frame) -> Option<Fit> {
        let (graph, mut fit) = (self.graph, Fit::Unchecked);
        // A call may not return after all, so what follows it comes last, and yields to other ways there.
        let (mut sure, mut after_calls) = (vec![(start, frame)], Vec::new());
        let mut own = foldhash::HashSet::default();
        while let Some(((at, frame), is_sure)) =
            sure.pop().map(|it| (it, true)).or_else(|| after_calls.pop().map(|it| (it, false)))
        {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let known = self.frames[at];
            let Some(frame) = known.map_or(Some(frame), |known| known.meet(frame)) else {
                (!is_sure).then_some(())?;
                continue;
            };
            if known.is_none() {
                own.insert(at);
            } else if frame.sp.is_some() && !own.contains(&at) {
                fit = Fit::Confirmed;
            }
            if known == Some(frame) {
                continue;
            }
            self.undo.push((at, self.frames[at].replace(frame)));
            let instruction = &graph.instructions[at];
            let frame = frame.after(instruction, self.processor)?;
            let is_misaligned = frame.sp.is_some_and(|sp| sp % 16 != 0);
            if matches!(instruction.flow, Flow::Call(_)) && is_misaligned && fit == Fit::Unchecked {
                fit = Fit::Unlikely;
            }
            let is_inside = |at: &usize| !graph.marks[*at].is_entry;
            let (next, target) = (graph.next(at).filter(is_inside), graph.target(at));
            let leaves = match instruction.flow {
                Flow::Return => true,
                Flow::Jump(_) | Flow::Branch(_) => {
                    sure.extend(target.filter(is_inside).map(|it| (it, frame)));
                    target.is_some_and(|it| !is_inside(&it))
                }
                _ => false,
            };
            if leaves && frame.sp.is_some() {
                (frame.sp == self.entry.sp).then_some(())?;
                fit = Fit::Confirmed;
            }
            match instruction.flow {
                // A thread's root ends by calling exit.
                Flow::SystemCall if frame.stage == Stage::Root => {}
                Flow::Next | Flow::Padding | Flow::SystemCall | Flow::Branch(_) => {
                    sure.extend(next.map(|it| (it, frame)))
                }
                Flow::Call(_) => {
                    after_calls.extend(next.filter(|_| graph.goes_on(at)).map(|it| (it, frame)))
                }
                Flow::Jump(_) | Flow::Indirect | Flow::Return | Flow::Trap => {}
            }
        }
        Some(fit)
    }
}
