//! A hostile process's memory: every walk through it must end, and none may panic.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Memory;

const MOST_READS: u64 = 5_000_000;

pub fn hash(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// Mostly small numbers, which pass for lengths and lead back into a few pages.
fn word(seed: u64, address: u64) -> u64 {
    let bits = hash((seed, address));
    match bits % 16 {
        0 => bits,
        1 => u64::MAX - (bits >> 60),
        2 => 0,
        3..6 => bits >> 60,
        6..9 => 0x0061_6263_2f64_6566,
        _ => (bits >> 56) * 8,
    }
}

/// Calls `walk` with each of many seeds and its memory. Gives how many of those walks found something.
pub fn walk_all(walk: impl Fn(u64, &Memory<'_>) -> bool) -> usize {
    let finds = |&seed: &u64| {
        let reads = Cell::new(0);
        walk(seed, &|address, length| {
            assert!(
                reads.replace(reads.get() + 1) < MOST_READS && length <= 1 << 20,
                "seed {seed}"
            );
            let byte = |at: u64| word(seed, at & !7).to_le_bytes()[at as usize % 8];
            Some((0..length as u64).map(|at| byte(address.wrapping_add(at))).collect())
        })
    };
    (0..150).filter(finds).count()
}
