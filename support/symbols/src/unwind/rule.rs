//! How to get from a frame to its caller.

use xprof_core::LossKind;

use super::arch;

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

    fn set(&mut self, register: Register, value: Option<u64>) {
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
    /// The word at `register + offset`, plus `addend`.
    Stored {
        register: Register,
        offset: i64,
        addend: i64,
    },
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Unknown,
    AtCfa(i64),
    AtRegister(Register, i64),
    InRegister(Register),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub cfa: Cfa,
    /// A callee-saved register that is not listed is unchanged.
    pub places: Vec<(Register, Place)>,
    /// The "caller" was interrupted by a signal.
    pub signal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The start of a process or thread.
    Outermost,
    Step(Step),
    /// There is no unwind data, so the frame pointer is tried.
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
    pub(crate) fn single(rule: Rule) -> Self {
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
        let mut load = |address| memory.word(address).ok_or(Stuck::Memory);
        let cfa = match self.cfa {
            Cfa::Offset { register, offset } => sum(register, offset)?,
            Cfa::Stored { register, offset, addend } => {
                load(sum(register, offset)?)?.wrapping_add_signed(addend)
            }
        };
        // Only a signal leads to another stack.
        if !self.signal && cfa.wrapping_sub(sum(arch::SP, 0)?) > LARGEST_FRAME {
            return Err(Stuck::Rule);
        }
        let mut caller = Registers { known: now.known & arch::CALLEE_SAVED, ..*now };
        caller.set(arch::SP, Some(cfa));
        for &(register, place) in &self.places {
            let value = match place {
                Place::Unknown => Err(Stuck::Rule),
                Place::AtCfa(offset) => load(cfa.wrapping_add_signed(offset)),
                Place::AtRegister(base, offset) => sum(base, offset).and_then(&mut load),
                Place::InRegister(other) => sum(other, 0),
            };
            let value = if register == arch::RETURN_ADDRESS { Some(value?) } else { value.ok() };
            caller.set(register, value);
        }
        Ok(caller)
    }
}
