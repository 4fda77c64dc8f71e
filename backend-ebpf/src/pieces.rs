//! Joins a stack's copy with its further pieces, which the probes send ahead of it.

use std::borrow::Cow;
use std::collections::VecDeque;

use crate::abi::{Record, user_stack_record};

/// A piece whose copy never comes is pushed out by later ones.
const MOST_PIECES: usize = 256;

/// The records, each with the tid and the time of its copy.
#[derive(Default)]
pub struct Pieces(VecDeque<((u32, u64), Vec<u8>)>);

fn owner(stack: &user_stack_record) -> (u32, u64) {
    (stack.tid, stack.time)
}

impl Pieces {
    pub fn add(&mut self, stack: &user_stack_record, record: &[u8]) {
        if self.0.len() == MOST_PIECES {
            self.0.pop_front();
        }
        self.0.push_back((owner(stack), record.into()));
    }

    /// The `bytes` of `record`, followed by the records of its pieces if it is a copy.
    pub fn join<'a>(&mut self, record: &Record, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let Record::Copy(_, stack, ..) = record else { return bytes.into() };
        let own = self.0.iter().filter(|piece| piece.0 == owner(stack)).map(|piece| &piece.1[..]);
        let parts = Vec::from_iter([bytes].into_iter().chain(own));
        let joined = if parts.len() == 1 { bytes.into() } else { parts.concat().into() };
        self.0.retain(|piece| piece.0 != owner(stack));
        joined
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::{Zeroable, bytes_of};

    use super::*;
    use crate::abi::{RECORD_COPY, RECORD_PIECE, copy_record};

    #[test]
    fn a_copy_takes_its_own_pieces() {
        let stack = |tid| user_stack_record { tid, ..Zeroable::zeroed() };
        let record = |kind, tid, stack_address, bytes: &[u8]| {
            let stack_bytes = bytes.len() as u64;
            let copy = copy_record { kind, stack_address, stack_bytes, ..Zeroable::zeroed() };
            [bytes_of(&copy), bytes_of(&stack(tid)), bytes].concat()
        };
        let mut pieces = Pieces::default();
        for (tid, address, bytes) in [(1, 200, "second"), (2, 200, "another's"), (1, 900, "last")] {
            pieces.add(&stack(tid), &record(RECORD_PIECE, tid, address, bytes.as_bytes()));
        }
        let first = record(RECORD_COPY, 1, 100, b"first");
        let joined = pieces.join(&Record::decode(&first).unwrap(), &first);
        let Some(Record::Copy(.., parts)) = Record::decode(&joined) else { panic!() };
        assert_eq!(parts, [(100, &b"first"[..]), (200, b"second"), (900, b"last")]);
        assert_eq!(pieces.0.len(), 1);
    }
}
