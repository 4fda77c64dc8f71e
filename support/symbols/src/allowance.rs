//! Bounds the memory for all that is read from a target's files. A file's headers can claim gigabytes
//! that cost a sparse file nothing.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use object::ReadRef;
use xprof_host::memory;

/// A byte that is read is in the reader's cache, and again in what is kept of it.
const BYTES_FOR_EACH_READ: u64 = 2;

static CLAIMED: AtomicUsize = AtomicUsize::new(0);

pub fn bytes_of_files() -> usize {
    CLAIMED.load(Relaxed)
}

pub fn left() -> usize {
    memory::budget().files().saturating_sub(bytes_of_files())
}

/// Whether more than half is left, so that memory may be spent to save time.
pub fn is_ample() -> bool {
    left() > bytes_of_files()
}

/// A part of the budget for files, which goes back when this is dropped.
#[derive(Default)]
pub struct Claim {
    bytes: AtomicUsize,
    was_refused: AtomicBool,
}

impl Claim {
    /// False if the budget does not have that much.
    pub fn grow(&self, bytes: u64) -> bool {
        let (bytes, most) =
            (usize::try_from(bytes).unwrap_or(usize::MAX), memory::budget().files());
        let add = |claimed: usize| claimed.checked_add(bytes).filter(|&sum| sum <= most);
        let fits = CLAIMED.try_update(Relaxed, Relaxed, add).is_ok();
        self.bytes.fetch_add(if fits { bytes } else { 0 }, Relaxed);
        self.was_refused.fetch_or(!fits, Relaxed);
        fits
    }

    pub fn shrink_to(&self, bytes: usize) {
        CLAIMED.fetch_sub(self.bytes.fetch_min(bytes, Relaxed).saturating_sub(bytes), Relaxed);
    }

    pub fn was_refused(&self) -> bool {
        self.was_refused.load(Relaxed)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// Data whose reads fail when they would pass the budget.
#[derive(Clone, Copy)]
pub struct Budgeted<'a, R> {
    data: R,
    claim: &'a Claim,
}

impl<'a, R> Budgeted<'a, R> {
    pub fn new(data: R, claim: &'a Claim) -> Self {
        Self { data, claim }
    }

    fn spend(&self, bytes: u64) -> Result<(), ()> {
        self.claim.grow(bytes.saturating_mul(BYTES_FOR_EACH_READ)).then_some(()).ok_or(())
    }
}

impl<'data, R: ReadRef<'data>> ReadRef<'data> for Budgeted<'_, R> {
    fn len(self) -> Result<u64, ()> {
        self.data.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'data [u8], ()> {
        // A read past the end is damage, and no matter of memory.
        offset.checked_add(size).filter(|&end| Ok(end) <= self.len()).ok_or(())?;
        self.spend(size).and_then(|()| self.data.read_bytes_at(offset, size))
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'data [u8], ()> {
        let bytes = self.data.read_bytes_at_until(range, delimiter)?;
        self.spend(bytes.len() as u64).map(|()| bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_that_is_too_large_leaves_the_rest_for_others() {
        let claim = Claim::default();
        assert_eq!([6, u64::MAX / 2, 4].map(|bytes| claim.grow(bytes)), [true, false, true]);
        assert!(claim.was_refused() && claim.bytes.load(Relaxed) == 10);
    }
}
