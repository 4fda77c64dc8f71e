//! How to get from a frame to its caller.

use xprof_core::LossKind;
use xprof_runtimes::go::Switch;

use super::{Expression, arch};

/// A DWARF register number.
pub type Register = u16;

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    values: [u64; arch::REGISTER_COUNT],
    known: u64,
}

impl Registers {
    /// Bit n of `known` says that `values[n]` is valid.
    pub fn new(values: &[u64], known: u64) -> Self {
        Self { values: std::array::from_fn(|n| values.get(n).copied().unwrap_or(0)), known }
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 == 1)
    }

    pub(super) fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }
}

/// The stack being unwound.
pub trait Memory {
    fn word(&mut self, address: u64) -> Option<u64>;
}

/// The canonical frame address: the stack pointer of the caller, before its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa {
    Offset {
        register: Register,
        offset: i64,
    },
    /// The word at `register + offset`.
    Stored {
        register: Register,
        offset: i64,
    },
    Computed(Expression),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Unknown,
    AtCfa(i64),
    AtRegister(Register, i64),
    InRegister(Register),
    /// The value itself is the CFA plus this.
    NearCfa(i64),
    AtComputed(Expression),
    Computed(Expression),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub cfa: Cfa,
    /// A register that is not listed is unchanged. Assembly may count on that even where the ABI does not.
    pub places: Vec<(Register, Place)>,
    /// The "caller" was interrupted by a signal.
    pub signal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The start of a process or thread.
    Outermost,
    Step(Step),
    /// Go's runtime may have switched stacks in this frame, which has that many bytes. The step applies once
    /// the walk is back on the stack that the frame began on.
    Switch((Switch, u64), Step),
    /// Nothing better is known, so the frame pointer is tried.
    FramePointer,
    Broken(LossKind),
}

/// The rule for an address, which also holds for `before` bytes below it and `after` from it on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub rule: Rule,
    pub before: u64,
    pub after: u64,
}

impl Row {
    pub fn single(rule: Rule) -> Self {
        Self { rule, before: 0, after: 1 }
    }

    pub(crate) fn for_page(rule: Rule, address: u64) -> Self {
        const PAGE: u64 = 4096;
        Self { rule, before: address % PAGE, after: PAGE - address % PAGE }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stuck {
    /// The rule needs a register that is not known, or leads nowhere.
    Rule,
    Memory,
}

impl Step {
    pub fn place_of(&self, register: Register) -> Option<Place> {
        self.places.iter().find(|(listed, _)| *listed == register).map(|&(_, place)| place)
    }

    /// The caller's registers.
    pub(super) fn apply(
        &self,
        now: &Registers,
        memory: &mut dyn Memory,
    ) -> Result<Registers, Stuck> {
        const LARGEST_FRAME: u64 = 16 << 20;
        let sum = |register, offset| {
            now.get(register).map(|value| value.wrapping_add_signed(offset)).ok_or(Stuck::Rule)
        };
        let load = |memory: &mut dyn Memory, address| memory.word(address).ok_or(Stuck::Memory);
        let cfa = match self.cfa {
            Cfa::Offset { register, offset } => sum(register, offset)?,
            Cfa::Stored { register, offset } => load(memory, sum(register, offset)?)?,
            Cfa::Computed(expression) => expression.value(now, None, memory)?,
        };
        // Only a signal leads to another stack.
        if !self.signal && cfa.wrapping_sub(sum(arch::SP, 0)?) > LARGEST_FRAME {
            return Err(Stuck::Rule);
        }
        let mut caller = Registers {
            known: now.known & !(1 << arch::RETURN_COLUMN | 1 << arch::RETURN_ADDRESS),
            ..*now
        };
        caller.set(arch::SP, Some(cfa));
        for &(register, place) in &self.places {
            let value = match place {
                Place::Unknown => Err(Stuck::Rule),
                Place::AtCfa(offset) => load(memory, cfa.wrapping_add_signed(offset)),
                Place::AtRegister(base, offset) => {
                    sum(base, offset).and_then(|at| load(memory, at))
                }
                Place::InRegister(other) => sum(other, 0),
                Place::NearCfa(offset) => Ok(cfa.wrapping_add_signed(offset)),
                Place::AtComputed(it) => {
                    it.value(now, Some(cfa), memory).and_then(|at| load(memory, at))
                }
                Place::Computed(it) => it.value(now, Some(cfa), memory),
            };
            let value = if register == arch::RETURN_ADDRESS { Some(value?) } else { value.ok() };
            caller.set(register, value);
        }
        Ok(caller)
    }
}
