//! Takes in the user stacks that the kernel finished, and finishes those that it copied.
//!
//! It never waits. Where it lacks a file, a process's mappings or its memory, it has that loaded and gives
//! the stack as far as it got. `awaited` then tells the caller when to try again.

use std::collections::HashMap;
use std::io;

use xprof_core::{LossKind, Nanos, Pid, Tid};
use xprof_host::loaders::{Lane, Load, LoadId, Loaders};
use xprof_host::{machine, process};
use xprof_runtimes::go::Stacks;
use xprof_symbols::unwind::{
    Arrival, Copied, Cursor, End, Gap, Registers, ReturnProbes, Rule, StackMemory, Thread, Visit,
    Walker,
};
use xprof_symbols::{Code, Location, Moment};

use crate::abi::{self, copy_record, hollow, thread, user_stack_record};
use crate::causes::Cause;
use crate::control::Control;
use crate::drainer::Drained;
use crate::glossary::Glossary;
use crate::process_memory::ProcessMemory;
use crate::sideband::Sideband;
use crate::sys::{PAGE_BYTES, Table};
use crate::teacher::Teacher;
use crate::user_stacks::Walked;

/// After running out of open files, no mappings are read for this long.
const REST: Nanos = Nanos(500_000_000);
/// Two pieces. The copy and its first piece hold a smaller frame anyway.
const SMALLEST_HOLLOW: u64 = 2 * abi::MAX_COPY_PAGES as u64 * PAGE_BYTES as u64;
const SAVED_BYTES: u64 = 256;

/// Whether the same stack may be whole if it is taken again later.
pub fn may_pass(flaw: LossKind) -> bool {
    use LossKind::{CopySkipped, SlowFile, SlowProcess, StackLost, TooManyFiles};
    matches!(flaw, CopySkipped | SlowFile | SlowProcess | StackLost | TooManyFiles)
}

type MapsLoad = Load<io::Result<Vec<u8>>>;

pub struct Unwinder {
    pub control: Control,
    pub sideband: Sideband,
    pub code: Code,
    drained: Drained,
    teacher: Teacher,
    loaders: Loaders,
    /// The processes whose /proc/PID/maps is being read, each with the time that it was first needed for.
    snapshots: HashMap<Pid, (Nanos, MapsLoad)>,
    out_of_files_until: Nanos,
    awaited: Option<LoadId>,
}

pub fn moment_of(stack: &user_stack_record) -> Moment {
    Moment { pid: Pid(stack.pid), tid: Tid(stack.tid), time: Nanos(stack.time) }
}

fn read_maps(moment: Moment) -> io::Result<Vec<u8>> {
    let of_thread = process::maps(moment.tid).ok().filter(|maps| !maps.is_empty());
    of_thread.map_or_else(|| process::maps(Tid(moment.pid.0)), Ok)
}

impl Unwinder {
    pub fn new(control: Control, drained: Drained, teacher: Teacher, loaders: Loaders) -> Self {
        let (sideband, snapshots, out_of_files_until, awaited) = Default::default();
        let code = Code::new(loaders.clone());
        Self {
            control,
            sideband,
            code,
            drained,
            teacher,
            loaders,
            snapshots,
            out_of_files_until,
            awaited,
        }
    }

    /// Forgets the files that neither `glossary` nor a live mapping refers to.
    pub fn renew(&mut self, glossary: &Glossary) {
        let statics = glossary.causes.values().flat_map(Cause::statics);
        self.code.retain(glossary.stacks.locations.iter().copied(), statics);
    }

    pub fn catch_up(&mut self, time: Nanos) {
        let Self { sideband, drained, code, control, .. } = self;
        sideband.catch_up(time, || drained.take_sideband(), &mut code.mappings, control);
    }

    /// For when changes of mappings may have been missed. They are read again as they are needed.
    pub fn forget_mappings(&mut self) {
        let now = machine::now();
        self.catch_up(now);
        self.code.mappings.lose_track(now);
        self.control.forget_rules(None);
    }

    /// A load that the work since the last call was short of.
    pub fn take_awaited(&mut self) -> Option<LoadId> {
        let file = self.code.take_awaited();
        self.awaited.take().or(file)
    }

    /// Learns the process's mappings, from /proc if it is older than the trace.
    pub fn prepare(&mut self, moment: Moment) {
        self.catch_up(moment.time);
        self.take_snapshot(moment.pid);
        let may_ask = !self.snapshots.contains_key(&moment.pid) && !self.is_out_of_files();
        if may_ask && self.code.mappings.wants_snapshot(moment.pid, moment.time) {
            let load = self.loaders.start(Lane::Process(moment.pid), move || read_maps(moment));
            self.snapshots.insert(moment.pid, (moment.time, load));
        }
    }

    fn is_out_of_files(&self) -> bool {
        self.out_of_files_until > Nanos::ZERO && machine::now() < self.out_of_files_until
    }

    /// Takes in the process's mappings, if a loader has read them.
    pub fn take_snapshot(&mut self, pid: Pid) {
        let Some((time, maps)) = self.snapshots.get(&pid).and_then(|it| Some((it.0, it.1.take()?)))
        else {
            return;
        };
        self.snapshots.remove(&pid);
        self.catch_up(Nanos::MAX);
        match maps {
            Ok(maps) => self.code.mappings.add_snapshot(pid, time, &maps),
            Err(error) if machine::is_out_of_files(&error) => {
                self.out_of_files_until = machine::now() + REST;
                self.code.mappings.retry_snapshot(pid);
            }
            Err(_) => {}
        }
    }

    /// For work that has met an address in no known mapping. Gives the loss, should it stay so.
    pub fn await_mappings(&mut self, pid: Pid) -> LossKind {
        match self.snapshots.get(&pid) {
            Some((_, load)) => {
                self.awaited = Some(load.id);
                LossKind::SlowProcess
            }
            None if self.is_out_of_files() => LossKind::TooManyFiles,
            None => LossKind::UnreadableProcess,
        }
    }

    fn locate_all(&mut self, stack: &user_stack_record, pcs: &[u64]) -> Vec<Location> {
        let moment = moment_of(stack);
        self.prepare(moment);
        self.code.mappings.confirm(moment.pid, moment.time, stack.code_version);
        pcs.iter().map(|&pc| self.code.locate(moment, pc)).collect()
    }

    fn checked(&mut self, pid: Pid, (frames, end): Walked) -> Walked {
        let why = frames.contains(&Location::Unknown).then(|| self.await_mappings(pid));
        let why = why.filter(|_| end == End::Truncated(LossKind::UnreadableProcess));
        (frames, why.map_or(end, End::Truncated))
    }

    pub fn on_stack(&mut self, stack: &user_stack_record, pcs: &[u64]) -> Walked {
        let frames = self.locate_all(stack, pcs);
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
        self.checked(Pid(stack.pid), (frames, end))
    }

    /// Walks the copy. If that is not enough and the thread is still in the same wait, its stack
    /// has not changed, so the walk is repeated with its live memory.
    pub fn on_copy(
        &mut self,
        (copy, stack): (&copy_record, &user_stack_record),
        pcs: &[u64],
        parts: &[Copied],
        process: &ProcessMemory,
        threads: &Table<u64, thread>,
    ) -> Walked {
        let Some((&pc, walked)) = pcs.split_last() else {
            return (Vec::new(), End::Truncated(LossKind::StackLost));
        };
        let (moment, mut frames) = (moment_of(stack), self.locate_all(stack, walked));
        let read = |address, length| process.read(address, length);
        let mut walk = |memory: &mut StackMemory| {
            let registers = Registers::new(&copy.registers, copy.known_registers);
            let arrival = match copy.after_frame_pointer {
                _ if walked.is_empty() => Arrival::Start,
                0 => Arrival::ByRule,
                _ => Arrival::ByFramePointer,
            };
            let cursor = Cursor { pc, registers, arrival };
            let limit = (abi::MAX_USER_FRAMES as usize).saturating_sub(walked.len());
            let (mut rest, teacher) = (Vec::new(), &mut self.teacher);
            let walker =
                Walker { code: &mut self.code, moment, thread: thread_of(copy), process: &read };
            let end = walker.walk(cursor, memory, limit, |visit| {
                if is_lasting(&visit) {
                    let is_sampled = copy.task == 0 && walked.is_empty() && rest.is_empty();
                    teacher.teach(copy.space, visit.pc, visit.row, is_sampled);
                }
                rest.push(visit.location);
            });
            (rest, end)
        };
        let mut copied = StackMemory::new(parts, None);
        let (mut rest, mut end) = walk(&mut copied);
        let beyond_copy = End::Truncated(LossKind::BeyondCopy);
        // In Go a gap lies between two stacks.
        let gap = copied.first_gap(SMALLEST_HOLLOW).filter(|_| copy.go.system_sp == 0);
        if gap.is_some() || end == beyond_copy {
            self.control.set_hollow(hollow_in(gap.unwrap_or_default(), moment.tid));
        }
        // All that `process` has was read before this look at the thread.
        let is_unchanged = || {
            copy.task == abi::TASK_PORTRAYED.into()
                || threads.get(&copy.task).is_some_and(|it| is_still_in(&it, stack))
        };
        if end == beyond_copy && is_unchanged() {
            let mut live = StackMemory::new(parts, Some(&read));
            (rest, end) = walk(&mut live);
            if end == beyond_copy {
                end = End::Truncated(live.refusal.unwrap_or(LossKind::NoUnwindRule));
            }
        }
        frames.append(&mut rest);
        self.checked(moment.pid, (frames, end))
    }
}

fn thread_of(copy: &copy_record) -> Thread {
    let abi::go_stacks { system_sp, goroutine, low, high, saved_sp, saved_pc, saved_link } =
        copy.go;
    let go =
        Stacks { system_sp, goroutine, goroutine_stack: low..high, saved_sp, saved_pc, saved_link };
    let replaced = copy.replaced.iter().take_while(|it| copy.trampoline != 0 && it.address != 0);
    let replaced = replaced.map(|it| (it.sp, it.address)).collect();
    Thread {
        pointer: copy.thread_pointer,
        return_probes: ReturnProbes { trampoline: copy.trampoline, replaced },
        go: (system_sp != 0).then_some(go),
    }
}

fn hollow_in(Gap { below, word, end }: Gap, tid: Tid) -> hollow {
    // A frame's saved registers lie just below the word at which a walk stops.
    let end = end.saturating_sub(SAVED_BYTES);
    hollow { below, word, end: end - end % PAGE_BYTES as u64, tid: tid.0.into() }
}

/// Whether the kernel may keep the frame's rule. Where this process is unreadable, a relative that
/// shares its address space may not be.
fn is_lasting(visit: &Visit) -> bool {
    let may_pass = matches!(visit.row.rule, Rule::Broken(why) if may_pass(why));
    !visit.is_tentative && !may_pass && visit.location != Location::Unknown
}

/// Whether the thread has not run since `stack` was taken.
fn is_still_in(now: &thread, stack: &user_stack_record) -> bool {
    let (key, since) = now.present_wait();
    let is_late = now.late.since == since && now.late.user_stack == stack.id;
    let is_same =
        now.since == stack.time || [now.key, key].iter().any(|it| it.user_stack == stack.id);
    (is_same || is_late) && now.is_still_waiting()
}
