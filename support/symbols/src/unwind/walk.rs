//! Follows a stack to its root. `walk_frame` in the eBPF backend does the same in the kernel.

use std::io;
use std::rc::Rc;

use xprof_core::LossKind;

use super::rule::Stuck;
use super::{Memory, ReadProcess, Registers, Row, Rule, arch};
use crate::{Code, Location, Moment};

/// The frame that a walk is at.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    /// An address inside the running instruction: for a caller, the return address less one.
    pub pc: u64,
    pub registers: Registers,
    /// The walk came here by a frame pointer.
    pub after_frame_pointer: bool,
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
    pub row: &'a Row,
    /// Something has not been read yet, so this frame or its rule may be wrong.
    pub is_tentative: bool,
}

pub struct Walker<'a> {
    pub code: &'a mut Code,
    pub moment: Moment,
    /// For generated code. A read that times out makes the rest of the walk tentative.
    pub process: &'a ReadProcess<'a>,
}

impl Walker<'_> {
    /// Visits at most `limit` frames from `cursor` up.
    pub fn walk(
        self,
        mut cursor: Cursor,
        memory: &mut dyn Memory,
        limit: usize,
        mut visit: impl FnMut(Visit<'_>),
    ) -> End {
        let mut is_tentative = false;
        for _ in 0..limit {
            let location = self.code.locate(self.moment, cursor.pc);
            let generated = self.generated_row(location);
            is_tentative |= self.code.is_awaiting()
                || generated.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
            let row = generated.ok().flatten().map_or_else(|| self.code.row(location), Rc::new);
            visit(Visit { pc: cursor.pc, location, row: &row, is_tentative });
            match step(&cursor, &row.rule, memory) {
                Ok(caller) => cursor = caller,
                Err(end) => return end,
            }
        }
        End::Truncated(LossKind::TooDeep)
    }

    /// The rule of generated code that sets up no frame pointer.
    fn generated_row(&self, location: Location) -> io::Result<Option<Row>> {
        const AROUND: u64 = 16;
        let Location::Jit { address, offset, .. } = location else { return Ok(None) };
        let before = offset.min(AROUND);
        let code = (self.process)(address.wrapping_sub(before), 2 * AROUND as usize)?;
        Ok(arch::generated_step(&code, before as usize).map(|step| Row::single(Rule::Step(step))))
    }
}

fn step(cursor: &Cursor, rule: &Rule, memory: &mut dyn Memory) -> Result<Cursor, End> {
    let by_frame_pointer = *rule == Rule::FramePointer;
    let step = match rule {
        Rule::Outermost => return Err(End::Whole),
        &Rule::Broken(why) => return Err(End::Truncated(why)),
        // A chain of frame pointers ends in a zero. A zero in the register alone proves nothing.
        Rule::FramePointer
            if cursor.after_frame_pointer && cursor.registers.get(arch::FP) == Some(0) =>
        {
            return Err(End::Whole);
        }
        Rule::FramePointer => &arch::frame_pointer_step(),
        Rule::Step(step) => step,
    };
    let registers = step.apply(&cursor.registers, memory).map_err(|stuck| match stuck {
        Stuck::Memory => End::Truncated(LossKind::BeyondCopy),
        Stuck::Rule => End::Truncated(LossKind::NoUnwindRule),
    })?;
    let return_address = registers.get(arch::RETURN_ADDRESS).map(|word| word & arch::ADDRESS_BITS);
    let pc = return_address
        .filter(|&address| address != 0)
        .ok_or(End::Truncated(LossKind::NoUnwindRule))?;
    Ok(Cursor {
        pc: pc - u64::from(!step.signal),
        registers,
        after_frame_pointer: by_frame_pointer,
    })
}
