//! Joins a large stack's copy with its further pieces, which the probes send ahead of it.

use std::borrow::Cow;
use std::collections::VecDeque;

use crate::abi::{MAX_COPY_PAGES, Record, user_stack_record};

/// A piece whose copy never comes is pushed out by later ones.
const MOST_PIECES: usize = 256;
const PAGE: u64 = 4096;
const STEP: u64 = MAX_COPY_PAGES as u64 * PAGE;

struct Piece {
    owner: (u32, u64),
    address: u64,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Pieces(VecDeque<Piece>);

fn owner(stack: &user_stack_record) -> (u32, u64) {
    (stack.tid, stack.time)
}

impl Pieces {
    pub fn add(&mut self, stack: &user_stack_record, address: u64, bytes: &[u8]) {
        if self.0.len() == MOST_PIECES {
            self.0.pop_front();
        }
        self.0.push_back(Piece { owner: owner(stack), address, bytes: bytes.into() });
    }

    /// The `bytes` of `record`, made longer if it is a copy that has pieces.
    pub fn join<'a>(&mut self, record: &Record, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut joined = Cow::Borrowed(bytes);
        let Record::Copy(copy, stack, _, copied) = record else { return joined };
        let mut next = (copy.stack_address / PAGE * PAGE).wrapping_add(STEP);
        self.0.retain(|piece| {
            let is_its_own = piece.owner == owner(stack);
            if is_its_own && piece.address == next {
                // Unreadable pages at the end of a piece are not sent.
                let offset = next.wrapping_sub(copy.stack_address) as usize;
                joined.to_mut().resize(bytes.len() - copied.len() + offset, 0);
                joined.to_mut().extend(&piece.bytes);
                next = next.wrapping_add(STEP);
            }
            !is_its_own
        });
        joined
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;
    use crate::abi::copy_record;

    #[test]
    fn a_copy_takes_its_own_pieces_up_to_a_missing_one() {
        let stack = |tid| user_stack_record { tid, ..Zeroable::zeroed() };
        let mut pieces = Pieces::default();
        pieces.add(&stack(2), PAGE + STEP, b"another's");
        pieces.add(&stack(1), PAGE + STEP, b"second");
        pieces.add(&stack(1), PAGE + 3 * STEP, b"fourth");
        let copy = copy_record { stack_address: PAGE + 8, ..Zeroable::zeroed() };
        let joined = pieces.join(&Record::Copy(copy, stack(1), vec![], b"first"), b"head first");
        let gap = vec![0; STEP as usize - 8 - b"first".len()];
        assert_eq!(*joined, [&b"head first"[..], &gap, b"second"].concat());
        assert_eq!(pieces.0.len(), 1);
    }
}
