//! DWARF expressions in unwind data, for those that have no simpler form.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Value};

use super::rule::Stuck;
use super::{Memory, Registers};

const LONGEST: usize = 31;
const MOST_STEPS: u32 = 256;
pub(super) const ENCODING: gimli::Encoding =
    gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expression {
    bytes: [u8; LONGEST],
    length: u8,
}

impl Expression {
    pub(super) fn new(code: &[u8]) -> Option<Self> {
        let mut bytes = [0; LONGEST];
        bytes.get_mut(..code.len())?.copy_from_slice(code);
        Some(Self { bytes, length: code.len() as u8 })
    }

    /// An expression for a register starts with the `cfa` on its stack.
    pub(super) fn value(
        &self,
        now: &Registers,
        cfa: Option<u64>,
        memory: &mut dyn Memory,
    ) -> Result<u64, Stuck> {
        let code = EndianSlice::new(&self.bytes[..self.length.into()], LittleEndian);
        let mut evaluation = gimli::Expression(code).evaluation(ENCODING);
        evaluation.set_max_iterations(MOST_STEPS);
        cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| Stuck::Rule)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let word = memory.word(address).ok_or(Stuck::Memory)?;
                    evaluation
                        .resume_with_memory(Value::Generic(word & u64::MAX >> (64 - 8 * size)))
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(now.get(register.0).ok_or(Stuck::Rule)?)),
                _ => return Err(Stuck::Rule),
            };
        }
        match evaluation.as_result() {
            [gimli::Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Stuck::Rule),
        }
    }
}
