//! What is known of a frame before an instruction, and how the instruction changes that.

use super::instruction::{Effect, Flow, Instruction, Processor, Register};

/// Where one of the caller's values is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    In(Register),
    /// At this offset from the CFA.
    At(i32),
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Ordinary,
    /// After a system call and before any other call. If that was clone, this may be the new thread.
    MayBeNewThread,
    /// It has no caller.
    Root,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Where these two registers point, from the CFA.
    pub sp: Option<i32>,
    pub fp: Option<i32>,
    /// The return address, and the caller's frame pointer and base register.
    pub held: [Held; 3],
    pub stage: Stage,
}

impl Frame {
    pub const ROOT: Self = Self { sp: None, fp: None, held: [Held::Lost; 3], stage: Stage::Root };

    pub fn at_entry(processor: &Processor) -> Self {
        let (sp, link) = processor.link.map_or((-8, Held::At(-8)), |link| (0, Held::In(link)));
        let held = [link, Held::In(processor.fp), Held::In(processor.base)];
        Self { sp: Some(sp), fp: None, held, stage: Stage::Ordinary }
    }

    fn pointed(&self, register: Register, offset: i32, processor: &Processor) -> Option<i32> {
        let known = [(processor.sp, self.sp), (processor.fp, self.fp)];
        known.into_iter().find(|it| it.0 == register)?.1?.checked_add(offset)
    }

    fn write(&mut self, register: Register, points_to: Option<i32>, processor: &Processor) {
        self.held
            .iter_mut()
            .filter(|it| **it == Held::In(register))
            .for_each(|it| *it = Held::Lost);
        if register == processor.sp {
            self.sp = points_to;
        } else if register == processor.fp {
            self.fp = points_to;
        }
    }

    fn apply(&mut self, effect: Effect, processor: &Processor) {
        match effect {
            Effect::Set(to, from, offset) => {
                self.write(to, self.pointed(from, offset, processor), processor)
            }
            Effect::Store(stored, base, offset) => {
                let place = self.pointed(base, offset, processor).map(Held::At);
                let held = self.held.iter_mut().filter(|it| **it == Held::In(stored));
                held.zip(place).for_each(|(held, place)| *held = place);
            }
            Effect::Load(loaded, base, offset) => {
                let place = self.pointed(base, offset, processor).map(Held::At);
                self.write(loaded, None, processor);
                // x86's return address has no register of its own. vfork pops it into any.
                let homes = [processor.link.unwrap_or(loaded), processor.fp, processor.base];
                for (held, home) in self.held.iter_mut().zip(homes) {
                    if Some(*held) == place && loaded == home {
                        *held = Held::In(loaded);
                    }
                }
            }
            // This is how the ABI marks the outermost frame.
            Effect::Zero(register)
                if self.stage == Stage::MayBeNewThread && self.held[1] == Held::In(register) =>
            {
                *self = Self::ROOT
            }
            Effect::Zero(register) => self.write(register, None, processor),
        }
    }

    /// The frame after `instruction`. None if no function could have it.
    pub fn after(mut self, instruction: &Instruction, processor: &Processor) -> Option<Self> {
        for effect in instruction.effects.into_iter().flatten() {
            self.apply(effect, processor);
        }
        let mut spoils = instruction.spoils;
        while spoils != 0 {
            self.write(spoils.trailing_zeros() as Register, None, processor);
            spoils &= spoils - 1;
        }
        match (self.stage, instruction.flow) {
            (Stage::Root, _) => return Some(Self::ROOT),
            (Stage::MayBeNewThread, _) if self.sp > Some(0) => return Some(Self::ROOT),
            (_, Flow::SystemCall) => self.stage = Stage::MayBeNewThread,
            (_, Flow::Call(_)) => {
                self.stage = Stage::Ordinary;
                if let Held::In(register) = self.held[0] {
                    self.write(register, None, processor);
                }
            }
            _ => {}
        }
        (self.sp <= Some(0)).then_some(self)
    }

    /// What holds on both of two ways to one instruction. None if they cannot be the same frame.
    pub fn meet(self, other: Self) -> Option<Self> {
        let same = |one: Option<i32>, two| one.filter(|_| one == two);
        let (sp, fp) = (same(self.sp, other.sp), same(self.fp, other.fp));
        let held = std::array::from_fn(|at| {
            if self.held[at] == other.held[at] { self.held[at] } else { Held::Lost }
        });
        let stage = if self.stage == other.stage { self.stage } else { Stage::Ordinary };
        let [is_root, other_is_root] = [self, other].map(|it| it.stage == Stage::Root);
        let differ = self.sp.is_some() && other.sp.is_some() && sp.is_none() && fp.is_none();
        (is_root == other_is_root && !differ).then_some(Self { sp, fp, held, stage })
    }
}
