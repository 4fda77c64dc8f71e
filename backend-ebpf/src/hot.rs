//! The totals of the most frequent keys, which the probes keep in an array.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::SeqCst;

use crate::abi::{HOT_SLOTS, hot_totals, key, wait_totals};
use crate::sys::Shared;

const SLOT_WORDS: usize = size_of::<hot_totals>() / size_of::<u64>();

pub struct HotTotals(Shared);

impl HotTotals {
    pub fn new(map: BorrowedFd<'_>) -> io::Result<Self> {
        Shared::map(map, HOT_SLOTS as usize * size_of::<hot_totals>()).map(Self)
    }

    /// Empties and frees the slots of the keys that `are_over`, to which nothing adds any more.
    pub fn take(&self, mut are_over: impl FnMut(&key) -> bool) -> Vec<(key, wait_totals)> {
        let take_slot = |slot: usize| {
            let word = |at: usize| self.0.word((slot * SLOT_WORDS + at) * size_of::<u64>());
            let words: [u64; SLOT_WORDS] = std::array::from_fn(|at| word(at).load(SeqCst));
            let hot_totals { key, totals, .. } =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words));
            // A slot that has just been claimed has no key yet. The owner's word is cleared last.
            (key.thread != 0 && are_over(&key)).then(|| {
                (0..SLOT_WORDS).rev().for_each(|at| word(at).store(0, SeqCst));
                (key, totals)
            })
        };
        (0..HOT_SLOTS as usize).filter_map(take_slot).collect()
    }
}
