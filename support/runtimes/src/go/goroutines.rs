//! The goroutines that are parked in a process. One that was so before the trace passes no probe until it wakes.

use super::stacks::{G_SAVED_PC, G_SAVED_SP, G_STACK_HIGH, IS_ARM64};
use super::{PARK, Program, Role, role};
use crate::Memory;
use crate::reader::Struct;

/// A goroutine's saved registers include a pointer to its own struct.
const G_SAVED_SELF: u32 = 72;
const MOST_VARIABLE_BYTES: u64 = 64 << 20;
const MOST_GOROUTINES: u64 = 1 << 20;
const MOST_CALLS: usize = 512;
const RETURN_ADDRESS_BYTES: u64 = if IS_ARM64 { 0 } else { 8 };

/// A frame of a parked goroutine. Addresses are the process's.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// An address inside the instruction that was running.
    pub pc: u64,
    pub function: u64,
    /// The stack pointer at the function's entry.
    pub entry_sp: u64,
}

#[derive(Clone, Debug)]
pub struct Parked {
    /// The address of its struct.
    pub goroutine: u64,
    pub stack_top: u64,
    /// Leaf first.
    pub calls: Vec<Call>,
    pub is_whole: bool,
}

fn saved_registers(goroutine: Struct) -> Option<[u64; 2]> {
    Some([goroutine.after(G_SAVED_SP).word(0)?, goroutine.after(G_SAVED_PC).word(0)?])
}

impl Call {
    /// A function saves an argument that it needs after a call in a place above its return address.
    pub fn first_argument(&self, memory: &Memory<'_>) -> Option<u64> {
        Struct::at(memory, self.entry_sp).word(8)
    }
}

impl Program {
    /// The runtime's list has no symbol in a stripped program. It is the longest slice of goroutines among the variables.
    fn goroutines<'a>(&self, bias: u64, memory: &'a Memory<'a>) -> Option<Vec<Struct<'a>>> {
        let variables = &self.0.variables;
        let length = variables.end.checked_sub(variables.start)?.min(MOST_VARIABLE_BYTES);
        let bytes = memory(variables.start.wrapping_add(bias), length as usize)?;
        let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)));
        let element = |array, at: u64| {
            Struct::at(memory, array)
                .after(8 * at)
                .follow(0)
                .filter(|it| it.word(G_SAVED_SELF) == Some(it.address))
        };
        let is_list = |&&[array, length, room]: &&[u64; 3]| {
            (1..=room).contains(&length)
                && room < array
                && length <= MOST_GOROUTINES
                && room <= 4 * length
                && [0, length - 1].into_iter().all(|at| element(array, at).is_some())
        };
        let &[array, length, _] = words.array_windows().filter(is_list).max_by_key(|it| it[1])?;
        Some((0..length).filter_map(|at| element(array, at)).collect())
    }

    /// None unless the goroutine is parked, or has been woken and has yet to run.
    pub fn parked(&self, goroutine: u64, bias: u64, memory: &Memory<'_>) -> Option<Parked> {
        let own = Struct::at(memory, goroutine);
        let ([mut sp, mut return_address], mut calls) = (saved_registers(own)?, Vec::new());
        let mut step = || {
            let pc = return_address.wrapping_sub(1);
            let function = self.0.function_at(pc.wrapping_sub(bias))?;
            (sp != 0 && (!calls.is_empty() || function.name() == PARK.as_bytes())).then_some(())?;
            let entry_sp = sp.checked_add(function.frame_bytes(pc.wrapping_sub(bias))?.0)?;
            calls.push(Call { pc, function: function.start.wrapping_add(bias), entry_sp });
            if role(&function) == Role::Root {
                return Some(true);
            }
            (role(&function) == Role::Plain && calls.len() < MOST_CALLS).then_some(())?;
            return_address = Struct::at(memory, if IS_ARM64 { sp } else { entry_sp }).word(0)?;
            sp = entry_sp.checked_add(RETURN_ADDRESS_BYTES)?;
            Some(false)
        };
        let is_whole = std::iter::from_fn(&mut step).any(|is_root| is_root);
        let stack_top = own.after(G_STACK_HIGH).word(0)?;
        (!calls.is_empty()).then_some(Parked { goroutine, stack_top, calls, is_whole })
    }

    /// `bias` is how far above the addresses of the link the process has the program.
    pub fn all_parked<'a>(
        &'a self,
        bias: u64,
        memory: &'a Memory<'a>,
    ) -> impl Iterator<Item = Parked> {
        let all = self.goroutines(bias, memory).unwrap_or_default();
        all.into_iter().filter_map(move |it| self.parked(it.address, bias, memory))
    }
}
