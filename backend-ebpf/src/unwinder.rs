//! Takes in the user stacks that the kernel finished, and finishes those that it copied.
//!
//! It never waits. Where it lacks a file, a process's mappings or its memory, it has that loaded and gives
//! the stack as far as it got. `awaited` then tells the caller when to try again.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;

use xprof_core::{LossKind, Nanos, Pid, Tid};
use xprof_host::loaders::{Lane, Load, LoadId, Loaders};
use xprof_host::{machine, process};
use xprof_runtimes::Instance;
use xprof_runtimes::go::Stacks;
use xprof_symbols::unwind::{
    Arrival, Copied, Cursor, End, Gap, Registers, ReturnProbes, Rule, StackMemory, Thread, Visit,
    Walker, arch,
};
use xprof_symbols::{Code, Location, Moment};

use crate::abi::{self, Frames, copy_record, hollow, program_record, thread, user_stack_record};
use crate::causes::Cause;
use crate::control::Control;
use crate::drainer::Drained;
use crate::glossary::Glossary;
use crate::process_memory::ProcessMemory;
use crate::runtimes::{RawFrame, Runtimes, hotspot, python};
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
    pub runtimes: Runtimes,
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

pub fn moment_of_program(record: &program_record) -> Moment {
    Moment { pid: Pid(record.pid), tid: Tid(record.tid as u32), time: Nanos(record.time) }
}

fn read_maps(moment: Moment) -> io::Result<Vec<u8>> {
    let of_thread = process::maps(moment.tid).ok().filter(|maps| !maps.is_empty());
    of_thread.map_or_else(|| process::maps(Tid(moment.pid.0)), Ok)
}

impl Unwinder {
    pub fn new(
        control: Control,
        drained: Drained,
        teacher: Teacher,
        runtimes: Runtimes,
        loaders: Loaders,
    ) -> Self {
        let (sideband, snapshots, out_of_files_until, awaited) = Default::default();
        let code = Code::new(loaders.clone());
        Self {
            control,
            sideband,
            code,
            runtimes,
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
        self.runtimes.renew();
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
        let (file, runtime) = (self.code.take_awaited(), self.runtimes.awaited.take());
        self.awaited.take().or(file).or(runtime)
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

    /// Looks for a runtime in a process that is new to the trace, so that even its first stack has all frames.
    pub fn on_program(&mut self, record: &program_record) {
        let moment = moment_of_program(record);
        self.prepare(moment);
        self.await_mappings(moment.pid);
        if self.runtimes.instance_of(0, record.program).is_none()
            && let Some(mapped) = self.code.runtime_of(moment)
        {
            self.runtimes.recognise((record.program, moment), mapped, &self.control, &self.loaders);
        }
    }

    /// A stack in generated code need not lead to its runtime's own.
    fn instance(&mut self, stack: &user_stack_record, frames: &[RawFrame]) -> Option<Instance> {
        self.runtimes.instance_of(stack.instance, stack.program).or_else(|| {
            let has_generated = frames.iter().any(|it| matches!(it.location, Location::Jit { .. }));
            let on_stack = frames.iter().find_map(|it| self.code.runtime_at(it.pc, it.location));
            let mapped = on_stack
                .or_else(|| has_generated.then(|| self.code.runtime_of(moment_of(stack)))?)?;
            self.runtimes.recognise(
                (stack.program, moment_of(stack)),
                mapped,
                &self.control,
                &self.loaders,
            )
        })
    }

    fn locate_all(&mut self, stack: &user_stack_record, sent: &[[u64; 3]]) -> Vec<RawFrame> {
        let moment = moment_of(stack);
        self.prepare(moment);
        if stack.code_version != 0 {
            self.code.mappings.confirm(moment.pid, moment.time, stack.code_version);
        }
        let frame = |&[pc, words @ ..]: &[u64; 3]| RawFrame {
            pc,
            location: self.code.locate(moment, pc),
            words,
            is_from_copy: false,
        };
        sent.iter().map(frame).collect()
    }

    /// Adds the frames of the process's runtime. `waiting` is the thread pointer of a thread that is still in this stack.
    fn complete(
        &mut self,
        (stack, sent): (&user_stack_record, &Frames),
        (mut frames, end): (Vec<RawFrame>, End),
        waiting: &dyn Fn() -> Option<u64>,
        process: &ProcessMemory,
    ) -> Walked {
        let why = frames
            .iter()
            .any(|it| it.location == Location::Unknown)
            .then(|| self.await_mappings(Pid(stack.pid)));
        let end = why
            .filter(|_| end == End::Truncated(LossKind::UnreadableProcess))
            .map_or(end, End::Truncated);
        // A walk that went astray ends in a word that is no code address.
        if frames.len() > 1 {
            frames.pop_if(|last| last.location == Location::Unmapped);
        }
        match self.instance(stack, &frames) {
            None => (frames.iter().map(|it| it.location).collect(), end),
            Some(Instance::HotSpot(vm)) => {
                (hotspot::named(&vm, &frames, process, &mut self.code), end)
            }
            Some(Instance::Python(interpreter)) => {
                let calls = match u32::from(stack.python_end) {
                    abi::END_MISS => waiting()
                        .map(|it| python::present_calls(&interpreter, it, process))
                        .unwrap_or_default(),
                    end => self.runtimes.sent_calls(&interpreter, (&sent.python, end), process),
                };
                python::merged(&interpreter, (&frames, end), calls, &mut self.code)
            }
        }
    }

    pub fn on_stack(
        &mut self,
        stack: &user_stack_record,
        sent: &Frames,
        process: &ProcessMemory,
    ) -> Walked {
        let frames = self.locate_all(stack, &sent.native);
        let end = match u32::from(stack.end) {
            abi::END_WHOLE => End::Whole,
            abi::END_TOO_DEEP => End::Truncated(LossKind::TooDeep),
            abi::END_COPY_SKIPPED => End::Truncated(LossKind::CopySkipped),
            abi::END_FOREIGN => End::Truncated(LossKind::ForeignProgram),
            _ => End::Truncated(
                match frames.last().map(|last| self.code.row(last.location).rule.clone()) {
                    Some(Rule::Broken(why)) => why,
                    _ => LossKind::NoUnwindRule,
                },
            ),
        };
        self.complete((stack, sent), (frames, end), &|| None, process)
    }

    /// Walks on from the last of the frames that the kernel has sent, and teaches it the rules that it lacked.
    fn walk(
        &mut self,
        (copy, stack): (&copy_record, &user_stack_record),
        (walked, [pc, seen, _]): (usize, [u64; 3]),
        memory: &mut StackMemory,
        process: &ProcessMemory,
    ) -> (Vec<RawFrame>, End) {
        let arrival = match copy.after_frame_pointer {
            _ if walked == 0 => Arrival::Start,
            0 => Arrival::ByRule,
            _ => Arrival::ByFramePointer,
        };
        let cursor = Cursor {
            pc,
            registers: Registers::new(&copy.registers, copy.known_registers),
            arrival,
        };
        let vm = match self.runtimes.instance_of(stack.instance, stack.program) {
            Some(Instance::HotSpot(vm)) => Some(vm),
            _ => None,
        };
        let last_stamp = Cell::new(0);
        let walker = Walker {
            code: &mut self.code,
            moment: moment_of(stack),
            thread: thread_of(copy),
            process: &|address, length| process.read(address, length),
            runtime: &|cursor, stack| {
                let (row, stamp) = hotspot::row(
                    vm.as_ref()?,
                    cursor,
                    if cursor.pc == pc { seen } else { 0 },
                    stack,
                    process,
                )?;
                last_stamp.set(stamp);
                Some(row)
            },
        };
        let mut visited = Vec::new();
        let end = walker.walk(
            cursor,
            memory,
            (abi::MAX_USER_FRAMES as usize).saturating_sub(walked),
            |visit| {
                let (stamp, is_leaf) = (last_stamp.take(), walked + visited.len() == 0);
                if is_lasting(&visit) {
                    let space = copy.space.wrapping_add(stamp.wrapping_mul(abi::MIX_FACTOR));
                    self.teacher.teach(space, visit.pc, visit.row, copy.task == 0 && is_leaf);
                }
                let registers = [arch::SP, arch::FP].map(|it| visit.registers.get(it).unwrap_or(0));
                visited.push((visit.pc, visit.location, registers, stamp, is_leaf));
            },
        );
        let frame = |(pc, location, [sp, fp], stamp, is_leaf): (_, _, [u64; 2], _, _)| {
            let words = match &vm {
                Some(vm) => hotspot::words(vm, [pc, sp, fp], stamp, is_leaf, memory),
                None => [sp, 0],
            };
            RawFrame { pc, location, words, is_from_copy: true }
        };
        (visited.into_iter().map(frame).collect(), end)
    }

    /// Walks the copy. If that is not enough and the thread is still in the same wait, its stack
    /// has not changed, so the walk is repeated with its live memory.
    pub fn on_copy(
        &mut self,
        records @ (copy, stack): (&copy_record, &user_stack_record),
        sent: &Frames,
        parts: &[Copied],
        process: &ProcessMemory,
        threads: &Table<u64, thread>,
    ) -> Walked {
        let Some((&last, walked)) = sent.native.split_last() else {
            return (Vec::new(), End::Truncated(LossKind::StackLost));
        };
        let mut frames = self.locate_all(stack, walked);
        let mut copied = StackMemory::new(parts, None);
        let (mut rest, mut end) = self.walk(records, (walked.len(), last), &mut copied, process);
        let beyond_copy = End::Truncated(LossKind::BeyondCopy);
        // In Go a gap lies between two stacks.
        let gap = copied.first_gap(SMALLEST_HOLLOW).filter(|_| copy.go.system_sp == 0);
        if gap.is_some() || end == beyond_copy {
            self.control.set_hollow(hollow_in(gap.unwrap_or_default(), Tid(stack.tid)));
        }
        // All that `process` has was read before this look at the thread.
        let is_unchanged = || {
            copy.task == abi::TASK_PORTRAYED.into()
                || threads.get(&copy.task).is_some_and(|it| is_still_in(&it, stack))
        };
        if end == beyond_copy && is_unchanged() {
            let read = |address, length| process.read(address, length);
            let mut live = StackMemory::new(parts, Some(&read));
            (rest, end) = self.walk(records, (walked.len(), last), &mut live, process);
            if end == beyond_copy {
                end = End::Truncated(live.refusal.unwrap_or(LossKind::NoUnwindRule));
            }
        }
        frames.append(&mut rest);
        let was_known = self.runtimes.instance_of(stack.instance, stack.program).is_some();
        if !was_known && matches!(self.instance(stack, &frames), Some(Instance::HotSpot(_))) {
            return self.on_copy(records, sent, parts, process, threads);
        }
        self.complete(
            (stack, sent),
            (frames, end),
            &|| is_unchanged().then_some(copy.thread_pointer),
            process,
        )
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
