//! The frames and the locks of threads that are off their CPUs. `bpf/runtimes/python.h` is the twin.

use std::ops::Range;

use super::{Code, Layout};
use crate::reader::Struct;
use crate::{Awaited, Holder, Lock, Memory, SourceFrame, Waiter};

const MOST_INTERPRETERS: usize = 256;
const MOST_THREADS: usize = 16384;
/// From 3.12 on, a frame with at least this owner only marks a call from C, and lies on the native stack.
const OWNED_BY_NATIVE_STACK: u8 = 3;
/// From 3.14 on, a frame's pointer to its code has flags in these.
const REFERENCE_TAGS: u64 = 3;
/// Offsets in the GIL's struct.
const GIL_LAST_HOLDER: u32 = 8;
const GIL_IS_LOCKED: u32 = 16;
const GIL_FUTEXES: Range<u64> = 32..224;
/// From 3.13 on a thread parks on a semaphore on its own stack, with the lock's address before it.
const PARKED_ON_STACK_BYTES: u64 = 4096;

/// Python in one process, and in those forked from it.
pub struct Interpreter {
    pub layout: Layout,
    /// The addresses of the function that runs Python code.
    pub evaluator: Range<u64>,
}

/// One call of a Python function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// None if it is not to be shown.
    pub frame: Option<SourceFrame>,
    /// For the first call that a native frame has made, an address in that frame. Otherwise zero.
    pub anchor: u64,
}

impl Interpreter {
    fn interpreters<'a>(&self, memory: &'a Memory<'a>) -> impl Iterator<Item = Struct<'a>> {
        let (newest, next) =
            (Struct::at(memory, self.layout.interpreters).follow(0), self.layout.next_interpreter);
        newest.into_iter().flat_map(move |it| it.list(next, MOST_INTERPRETERS))
    }

    fn innermost_frame<'a>(&self, state: Struct<'a>) -> Option<Struct<'a>> {
        let Layout { minor, thread_cframe, thread_frame, .. } = self.layout;
        if matches!(minor, 11 | 12) { state.follow(thread_cframe)? } else { state }
            .follow(thread_frame)
    }

    /// A thread may have several states, of which one has its frames.
    fn state_of<'a>(&self, thread_pointer: u64, memory: &'a Memory<'a>) -> Option<Struct<'a>> {
        let Layout { first_thread, next_thread, thread_id, .. } = self.layout;
        let firsts = self.interpreters(memory).filter_map(|it| it.follow(first_thread));
        let states = firsts.flat_map(|it| it.list(next_thread, MOST_THREADS)).take(MOST_THREADS);
        let is_own = |id| Holder::Pthread(id).is(0, thread_pointer);
        states
            .filter(|it| it.word(thread_id).is_some_and(is_own))
            .find(|&it| self.innermost_frame(it).is_some())
    }

    /// Up to `most` of the thread's calls, the innermost first, and whether those are all.
    pub fn calls(
        &self,
        thread_pointer: u64,
        most: usize,
        memory: &Memory<'_>,
    ) -> (Vec<Call>, bool) {
        let (layout, mut calls) = (&self.layout, Vec::<Call>::new());
        let Some(state) = self.state_of(thread_pointer, memory) else {
            return (calls, memory(layout.interpreters, 1).is_some());
        };
        let mut cframe = state.follow(layout.thread_cframe);
        let frames = self.innermost_frame(state).into_iter();
        for (at, frame) in
            frames.flat_map(|it| it.list(layout.previous_frame, usize::MAX)).enumerate()
        {
            let mark = frame.byte(layout.frame_mark).unwrap_or(0);
            if layout.minor >= 12 && mark >= OWNED_BY_NATIVE_STACK && at < 2 * most {
                calls.last_mut().into_iter().for_each(|call| call.anchor = frame.address);
                continue;
            }
            let code =
                frame.word(layout.frame_code).filter(|_| calls.len() < most && at < 2 * most);
            let code = code.and_then(|it| Code::read(layout, it & !REFERENCE_TAGS, memory));
            let Some((code, instruction)) = code.zip(frame.word(layout.frame_instruction)) else {
                return (calls, false);
            };
            let own = cframe.take_if(|_| layout.minor == 10 || layout.minor == 11 && mark != 0);
            cframe = cframe.or_else(|| own?.follow(layout.previous_cframe));
            calls.push(Call {
                frame: code.frame(instruction),
                anchor: own.map_or(0, |it| it.address),
            });
        }
        (calls, true)
    }

    pub(crate) fn awaited(&self, waiter: Waiter, memory: &Memory<'_>) -> Option<Awaited> {
        let layout = &self.layout;
        let has_futex =
            |gil: &Struct| GIL_FUTEXES.contains(&waiter.futex.wrapping_sub(gil.address));
        let gil = match layout.gil {
            0 => self
                .interpreters(memory)
                .filter_map(|it| it.follow(layout.interpreter_gil))
                .find(has_futex),
            shared => Some(Struct::at(memory, shared)).filter(has_futex),
        };
        if let Some(gil) = gil {
            let holder = gil.follow(GIL_LAST_HOLDER).filter(|_| gil.int(GIL_IS_LOCKED) == Some(1));
            let holder = holder.and_then(|it| it.word(layout.thread_id)).map(Holder::Pthread);
            return Some(Awaited { lock: Lock::Gil, holder });
        }
        (layout.minor >= 13 && waiter.futex.wrapping_sub(waiter.sp) < PARKED_ON_STACK_BYTES)
            .then_some(())?;
        let lock = Struct::at(memory, waiter.futex.wrapping_sub(8)).word(0)?;
        Some(Awaited { lock: Lock::Parked(lock), holder: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::garbage;
    use crate::python::layout::PYTHON_3_9;

    #[test]
    fn garbage_is_walked_to_an_end() {
        let broken = garbage::walk_all(|seed, memory| {
            let layout = Layout {
                minor: 9 + seed as u32 % 6,
                code_type: 0,
                gil: seed % 2 * 64,
                ..PYTHON_3_9
            };
            let python = Interpreter { layout, evaluator: 0..0 };
            python.awaited(Waiter { thread_pointer: 2048, sp: 64, futex: 128 }, memory);
            let codes = (0..256).filter_map(|at| Code::read(&layout, 8 * at, memory));
            codes.for_each(|code| _ = code.frame(garbage::hash(seed) >> (seed % 64)));
            !python.calls(2048, 512, memory).1
        });
        assert!(broken > 10, "{broken}");
    }
}
