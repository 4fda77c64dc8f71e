//! What an instruction does, as far as frames are concerned.

/// A DWARF register number.
pub type Register = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Does nothing, and may lie between two functions.
    Padding,
    SystemCall,
    /// With its target, if the instruction holds that.
    Call(Option<u64>),
    Jump(u64),
    /// A jump with a condition.
    Branch(u64),
    /// To a computed address: a `switch`, or a call that returns in this function's place.
    Indirect,
    Return,
    Trap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The first register becomes the second plus the offset.
    Set(Register, Register, i32),
    /// The first register is written to where the second and the offset point.
    Store(Register, Register, i32),
    Load(Register, Register, i32),
    Zero(Register),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// In order.
    pub effects: [Option<Effect>; 3],
    /// Bit n says that register n gets some other value, after the effects.
    pub spoils: u32,
}

impl Instruction {
    pub fn new(address: u64, length: u8, flow: Flow) -> Self {
        Self { address, length, flow, effects: [None; 3], spoils: 0 }
    }

    pub fn with(self, effects: &[Effect]) -> Self {
        Self { effects: std::array::from_fn(|at| effects.get(at).copied()), ..self }
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.length.into())
    }
}

/// The instructions of some code, and the addresses that they take as values.
#[derive(Default)]
pub struct Listing {
    pub instructions: Vec<Instruction>,
    pub mentioned: Vec<u64>,
}

pub struct Processor {
    /// Adds the code at an address to a listing.
    pub decode: fn(&[u8], u64, &mut Listing),
    pub sp: Register,
    pub fp: Register,
    /// A second register whose caller's value is followed.
    pub base: Register,
    /// Where a call leaves its return address. None for the top of the stack.
    pub link: Option<Register>,
}
