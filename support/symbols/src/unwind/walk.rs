//! Follows a stack to its root. `walk_frame` in the eBPF backend does the same in the kernel.

use std::io;
use std::rc::Rc;

use xprof_core::LossKind;
use xprof_runtimes::go::{Crossing, Stacks, Switch};

use super::rule::Stuck;
use super::{Memory, ReadProcess, Registers, Row, Rule, Step, arch};
use crate::{Code, Location, Moment};

/// The frame that a walk is at.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    /// An address inside the running instruction: for a caller, the return address less one.
    pub pc: u64,
    pub registers: Registers,
    pub arrival: Arrival,
}

/// How a walk came to a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It is the leaf.
    Start,
    ByRule,
    ByFramePointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    Whole,
    Truncated(LossKind),
}

/// A frame that a walk has come to.
pub struct Visit<'a> {
    pub pc: u64,
    pub location: Location,
    pub registers: &'a Registers,
    pub row: &'a Row,
    /// Something has not been read yet, so this frame or its rule may be wrong.
    pub is_tentative: bool,
}

/// A return probe replaces a return address on the stack by that of a trampoline.
#[derive(Clone, Default)]
pub struct ReturnProbes {
    pub trampoline: u64,
    /// Innermost first: the stack pointer at the probed function's entry, and the true return address.
    pub replaced: Vec<(u64, u64)>,
}

/// What a walk may need to know beside registers and stack.
#[derive(Clone, Default)]
pub struct Thread {
    /// The base of its thread-local storage.
    pub pointer: u64,
    pub return_probes: ReturnProbes,
    /// If the tracer has read them. Otherwise they are read from memory when they are needed.
    pub go: Option<Stacks>,
}

pub struct Walker<'a> {
    pub code: &'a mut Code,
    pub moment: Moment,
    pub thread: Thread,
    /// For generated code. A read that times out makes the rest of the walk tentative.
    pub process: &'a ReadProcess<'a>,
    /// The rule that a runtime has for its generated code at the cursor, if it is that runtime's.
    pub runtime: &'a dyn Fn(&Cursor, &mut dyn Memory) -> Option<Row>,
}

impl Walker<'_> {
    /// Visits at most `limit` frames from `cursor` up.
    pub fn walk(
        mut self,
        mut cursor: Cursor,
        memory: &mut dyn Memory,
        limit: usize,
        mut visit: impl FnMut(Visit<'_>),
    ) -> End {
        let mut is_tentative = false;
        let goroutine = cursor.registers.get(arch::GOROUTINE.0);
        for _ in 0..limit {
            self.thread.return_probes.restore(&mut cursor);
            let location = self.code.locate(self.moment, cursor.pc);
            let generated = self.generated_row(&cursor, location, memory);
            is_tentative |= self.code.is_awaiting()
                || generated.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
            let row = generated.ok().flatten().map_or_else(|| self.code.row(location), Rc::new);
            let stepped = match &row.rule {
                Rule::Switch(switch, step) => {
                    self.cross(&cursor, (*switch, step), goroutine, memory)
                }
                rule => follow(&cursor, rule, memory),
            };
            // Each instruction of such a function is always on the same side of its switch.
            let has_left = matches!(
                (&row.rule, &stepped),
                (Rule::Switch((Switch::LeavesGoroutine, _), _), Err(End::Whole))
            );
            let row = if has_left { Rc::new(Row::single(Rule::Outermost)) } else { row };
            visit(Visit {
                pc: cursor.pc,
                location,
                registers: &cursor.registers,
                row: &row,
                is_tentative,
            });
            match stepped {
                Ok(caller) => cursor = caller,
                Err(end) => return end,
            }
        }
        End::Truncated(LossKind::TooDeep)
    }

    /// Steps from a frame in which Go may have switched stacks. `goroutine` is what the leaf had in Go's register.
    fn cross(
        &mut self,
        cursor: &Cursor,
        (switch, step): ((Switch, u64), &Step),
        goroutine: Option<u64>,
        memory: &mut dyn Memory,
    ) -> Result<Cursor, End> {
        let (Thread { pointer, go, .. }, mut word) = (&mut self.thread, |at| memory.word(at));
        if go.is_none() {
            let candidates = [word(pointer.wrapping_add_signed(arch::GOROUTINE.1)), goroutine];
            *go = candidates.into_iter().flatten().find_map(|g| Stacks::read(g, &mut word));
        }
        let mut cursor = *cursor;
        let [sp, fp] = [arch::SP, arch::FP].map(|it| cursor.registers.get(it));
        match go.as_mut().zip(sp).map(|(stacks, sp)| stacks.cross(switch, (sp, fp), &mut word)) {
            Some(Crossing::At(sp)) => cursor.registers.set(arch::SP, Some(sp)),
            Some(Crossing::Caller { sp, return_address, link }) => {
                cursor.registers.set(arch::SP, Some(sp));
                cursor.registers.set(arch::RETURN_COLUMN, Some(link));
                return Ok(Cursor { pc: return_address.wrapping_sub(1), ..cursor });
            }
            Some(Crossing::Root) => return Err(End::Whole),
            Some(Crossing::Lost) => return Err(End::Truncated(LossKind::NoUnwindRule)),
            None if switch.0 == Switch::LeavesGoroutine => return Err(End::Whole),
            None => return Err(End::Truncated(LossKind::BeyondCopy)),
        }
        take(step, &cursor, memory)
    }

    /// The rule of generated code, unless it is the frame pointer's.
    fn generated_row(
        &self,
        cursor: &Cursor,
        location: Location,
        memory: &mut dyn Memory,
    ) -> io::Result<Option<Row>> {
        const AROUND: u64 = 16;
        let Location::Jit { address, offset, .. } = location else { return Ok(None) };
        if let Some(row) = (self.runtime)(cursor, memory) {
            return Ok(Some(row));
        }
        let before = offset.min(AROUND);
        let code = (self.process)(address.wrapping_sub(before), 2 * AROUND as usize)?;
        Ok(arch::generated_step(&code, before as usize).map(|step| Row::single(Rule::Step(step))))
    }
}

impl ReturnProbes {
    /// Moves a cursor at the trampoline to the true caller.
    fn restore(&self, cursor: &mut Cursor) {
        let is_replaced = cursor.pc.wrapping_add(1) == self.trampoline;
        let Some(sp) = cursor.registers.get(arch::SP).filter(|_| is_replaced) else { return };
        // On x86-64 the function was entered with its return address pushed.
        if let Some((_, address)) = self.replaced.iter().find(|it| it.0.saturating_add(8) >= sp) {
            cursor.pc = (address & arch::ADDRESS_BITS).wrapping_sub(1);
        }
    }
}

fn follow(cursor: &Cursor, rule: &Rule, memory: &mut dyn Memory) -> Result<Cursor, End> {
    match rule {
        Rule::Outermost => Err(End::Whole),
        &Rule::Broken(why) => Err(End::Truncated(why)),
        // A chain of frame pointers ends in a zero. A zero in the register alone proves nothing.
        Rule::FramePointer
            if cursor.arrival == Arrival::ByFramePointer
                && cursor.registers.get(arch::FP) == Some(0) =>
        {
            Err(End::Whole)
        }
        Rule::FramePointer => match take(&arch::frame_pointer_step(), cursor, memory) {
            Ok(caller) => Ok(Cursor { arrival: Arrival::ByFramePointer, ..caller }),
            Err(End::Whole) => Err(End::Truncated(LossKind::NoUnwindRule)),
            Err(end) => Err(end),
        },
        Rule::Step(step) | Rule::Switch(_, step) => take(step, cursor, memory),
    }
}

fn take(step: &Step, cursor: &Cursor, memory: &mut dyn Memory) -> Result<Cursor, End> {
    let registers = step.apply(&cursor.registers, memory).map_err(|stuck| match stuck {
        Stuck::Memory => End::Truncated(LossKind::BeyondCopy),
        Stuck::Rule => End::Truncated(LossKind::NoUnwindRule),
    })?;
    match registers.get(arch::RETURN_ADDRESS).map(|word| word & arch::ADDRESS_BITS) {
        // Many coroutine libraries end a stack so. A leaf's rule is more often wrong, and may lead to any zero.
        Some(0) if cursor.arrival != Arrival::Start => Err(End::Whole),
        Some(0) | None => Err(End::Truncated(LossKind::NoUnwindRule)),
        Some(address) => Ok(Cursor {
            pc: address - u64::from(!step.signal),
            registers,
            arrival: Arrival::ByRule,
        }),
    }
}
