//! User stacks: takes in those that the kernel finished, and finishes those that it copied.

use std::collections::{HashMap, HashSet};
use std::io;

use indexmap::IndexSet;
use xprof_core::{LossKind, Nanos, Pid, Tid};
use xprof_host::process;
use xprof_symbols::unwind::{self, Cursor, End, Registers, Rule};
use xprof_symbols::{Code, Location, Moment};

use crate::abi::{self, copy_record, thread, user_stack_record};
use crate::control::Control;
use crate::live_stack::StackMemory;
use crate::sideband::Sideband;
use crate::sys::Table;
use crate::teacher::Teacher;

/// Frames are leaf first, as positions in `UserStacks::locations`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct UserStack {
    pub frames: Box<[u32]>,
    pub end: End,
}

/// What a stack id from the kernel turned out to mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum UserStackRef {
    None,
    Known(u32),
    /// Its frames have not arrived. If they never do, its time is lost.
    Pending(u64),
}

#[derive(Default)]
pub struct UserStacks {
    pub locations: IndexSet<Location>,
    pub stacks: IndexSet<UserStack>,
    ids: HashMap<u64, u32>,
}

impl UserStacks {
    fn insert(&mut self, id: u64, mut frames: Vec<Location>, end: End) {
        // A walk that went astray ends in a word that is no code address.
        if frames.len() > 1 && frames.last() == Some(&Location::Unmapped) {
            frames.pop();
        }
        let frames = frames.into_iter().map(|at| self.locations.insert_full(at).0 as u32).collect();
        self.ids.insert(id, self.stacks.insert_full(UserStack { frames, end }).0 as u32);
    }

    /// A ticket is good for one use.
    pub fn resolve(&mut self, id: u64) -> UserStackRef {
        let known =
            if abi::is_ticket(id) { self.ids.remove(&id) } else { self.ids.get(&id).copied() };
        match known {
            Some(index) => UserStackRef::Known(index),
            None if id == u64::from(abi::STACK_NONE) => UserStackRef::None,
            None => UserStackRef::Pending(id),
        }
    }

    /// For a reference that was pending when it was made.
    pub fn arrived(&self, id: u64) -> Option<u32> {
        self.ids.get(&id).copied()
    }
}

pub struct Unwinder {
    pub control: Control,
    pub sideband: Sideband,
    pub code: Code,
    pub stacks: UserStacks,
    teacher: Teacher,
    /// Processes whose memory did not answer. Each is waited for only once.
    stuck: HashSet<Pid>,
}

fn moment_of(stack: &user_stack_record) -> Moment {
    Moment { pid: Pid(stack.pid), tid: Tid(stack.tid), time: Nanos(stack.time) }
}

impl Unwinder {
    pub fn new(control: Control, sideband: Sideband, teacher: Teacher) -> Self {
        let (code, stacks, stuck) = Default::default();
        Self { control, sideband, code, stacks, teacher, stuck }
    }

    pub fn catch_up(&mut self, time: Nanos) {
        self.sideband.catch_up(time, &mut self.code.mappings, &self.control);
    }

    /// Learns the process's mappings, from /proc if it is older than the trace.
    pub fn prepare(&mut self, moment: Moment) {
        self.catch_up(moment.time);
        if !self.code.mappings.wants_snapshot(moment.pid, moment.time) {
            return;
        }
        let maps = match process::maps(moment.tid) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                self.stuck.insert(moment.pid);
                return;
            }
            Ok(maps) if !maps.is_empty() => maps,
            _ => process::maps(Tid(moment.pid.0)).unwrap_or_default(),
        };
        self.catch_up(Nanos::MAX);
        self.code.mappings.add_snapshot(moment.pid, moment.time, &maps);
    }

    fn locate_all(&mut self, moment: Moment, pcs: &[u64]) -> Vec<Location> {
        self.prepare(moment);
        pcs.iter().map(|&pc| self.code.locate(moment, pc)).collect()
    }

    pub fn on_stack(&mut self, stack: &user_stack_record, pcs: &[u64]) {
        let frames = self.locate_all(moment_of(stack), pcs);
        let end = match u32::from(stack.end) {
            abi::END_WHOLE => End::Whole,
            abi::END_TOO_DEEP => End::Truncated(LossKind::TooDeep),
            abi::END_COPY_SKIPPED => End::Truncated(LossKind::CopySkipped),
            abi::END_FOREIGN => End::Truncated(LossKind::ForeignProgram),
            _ => {
                End::Truncated(match frames.last().map(|&last| self.code.row(last).rule.clone()) {
                    Some(Rule::Broken(why)) => why,
                    _ => LossKind::NoUnwindRule,
                })
            }
        };
        self.stacks.insert(stack.id, frames, end);
    }

    /// Walks the copy. If that is not enough and the thread is still in the same wait, its stack
    /// has not changed, so the walk is repeated with its live memory.
    pub fn on_copy(
        &mut self,
        copy: &copy_record,
        stack: &user_stack_record,
        pcs: &[u64],
        bytes: &[u8],
        threads: &Table<u64, thread>,
    ) {
        let Some((&pc, walked)) = pcs.split_last() else { return };
        let moment = moment_of(stack);
        let mut frames = self.locate_all(moment, walked);
        let still_waiting = || {
            threads.get(&copy.task).is_some_and(|now| {
                let same_wait = now.since == stack.time || now.key.user_stack == stack.id;
                same_wait
                    && now.key.state != u64::from(abi::STATE_ON_CPU)
                    && now.ran_after_window == 0
            })
        };
        let memory = |live| StackMemory::new(copy.stack_address, bytes, live);
        let (mut rest, mut end) = self.walk(copy, moment, pc, walked.len(), &mut memory(None));
        let beyond_copy = End::Truncated(LossKind::BeyondCopy);
        if end == beyond_copy && self.stuck.contains(&moment.pid) {
            end = End::Truncated(LossKind::UnreadableProcess);
        } else if end == beyond_copy && still_waiting() {
            let mut live = memory(Some(moment.tid));
            let (more, live_end) = self.walk(copy, moment, pc, walked.len(), &mut live);
            if live.refusal == Some(io::ErrorKind::TimedOut) {
                self.stuck.insert(moment.pid);
            }
            if still_waiting() {
                rest = more;
                end = match live.refusal {
                    _ if live_end != beyond_copy => live_end,
                    Some(_) => End::Truncated(LossKind::UnreadableProcess),
                    None => End::Truncated(LossKind::NoUnwindRule),
                };
            }
        }
        frames.append(&mut rest);
        self.stacks.insert(stack.id, frames, end);
    }

    /// Walks on from `pc`, which is `depth` frames above the leaf, teaching each rule on the way.
    fn walk(
        &mut self,
        copy: &copy_record,
        moment: Moment,
        pc: u64,
        depth: usize,
        memory: &mut StackMemory<'_>,
    ) -> (Vec<Location>, End) {
        let registers = Registers::new(&copy.registers, copy.known_registers);
        let cursor = Cursor { pc, registers, after_frame_pointer: copy.after_frame_pointer != 0 };
        let limit = (abi::MAX_USER_FRAMES as usize).saturating_sub(depth);
        let mut frames = Vec::new();
        let end =
            unwind::walk(&mut self.code, moment, cursor, memory, limit, |pc, location, row| {
                let sampled = copy.task == 0 && depth == 0 && frames.is_empty();
                // A relative that shares the space may be readable where this process is not.
                if location != Location::Unknown {
                    self.teacher.teach(copy.space, pc, row, sampled);
                }
                frames.push(location);
            });
        (frames, end)
    }
}
