//! The memory of a stack being unwound: the kernel's copy, and beyond it the thread's own.

use std::collections::HashMap;
use std::io;

use xprof_core::LossKind;

use super::Memory;

const PAGE_BYTES: usize = 4096;
/// Live memory is fetched from a page boundary on, this much at a time.
const FETCH_BYTES: usize = 4 * PAGE_BYTES;

/// Reads up to a number of bytes of a process's memory, at an address.
pub type ReadProcess<'a> = dyn Fn(u64, usize) -> io::Result<Vec<u8>> + 'a;

/// The loss that follows from an error in reading a process.
pub fn why_unreadable(error: io::ErrorKind) -> LossKind {
    if error == io::ErrorKind::TimedOut {
        LossKind::SlowProcess
    } else {
        LossKind::UnreadableProcess
    }
}

/// Bytes of a process's memory, and their address.
pub type Copied<'a> = (u64, &'a [u8]);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Gap {
    /// The address of the word below it.
    pub below: u64,
    pub word: u64,
    pub end: u64,
}

pub struct StackMemory<'a> {
    copies: &'a [Copied<'a>],
    /// The caller must check afterwards that the thread has not run.
    live: Option<&'a ReadProcess<'a>>,
    pages: HashMap<u64, Vec<u8>>,
    /// Each address that has been asked for, with its word if that was there.
    reads: Vec<(u64, Option<u64>)>,
    /// The process as a whole could not be read, as opposed to one address in it.
    pub refusal: Option<LossKind>,
}

/// A page that the kernel could not read arrives as zeros.
fn copied_word((start, copy): Copied<'_>, address: u64) -> Option<u64> {
    let at = usize::try_from(address.checked_sub(start)?).ok()?;
    let word = u64::from_ne_bytes(*copy.get(at..)?.first_chunk()?);
    let in_page = address as usize % PAGE_BYTES;
    let page = at.saturating_sub(in_page)..(at + PAGE_BYTES - in_page).min(copy.len());
    (word != 0 || copy[page].iter().any(|&byte| byte != 0)).then_some(word)
}

impl<'a> StackMemory<'a> {
    pub fn new(copies: &'a [Copied<'a>], live: Option<&'a ReadProcess<'a>>) -> Self {
        Self { copies, live, pages: HashMap::new(), reads: Vec::new(), refusal: None }
    }

    /// The innermost stretch of at least `bytes` between a word that was read and the next that was asked for.
    pub fn first_gap(&mut self, bytes: u64) -> Option<Gap> {
        self.reads.sort_unstable();
        let gap = |&[(below, word), (end, _)]: &[(u64, Option<u64>); 2]| {
            Some(Gap { below, word: word?, end })
        };
        self.reads.array_windows().filter_map(gap).find(|gap| gap.end - gap.below >= bytes)
    }

    fn live_word(&mut self, address: u64) -> Option<u64> {
        let live = self.live.filter(|_| self.refusal.is_none())?;
        let in_page = address as usize % PAGE_BYTES;
        let page = address - in_page as u64;
        if !self.pages.contains_key(&page) {
            use io::ErrorKind::{PermissionDenied, TimedOut};
            let read = live(page, FETCH_BYTES).inspect_err(|error| {
                self.refusal = Some(error.kind())
                    .filter(|kind| matches!(kind, TimedOut | PermissionDenied))
                    .map(why_unreadable);
            });
            for (n, bytes) in read.ok()?.chunks(PAGE_BYTES).enumerate() {
                self.pages.insert(page + (n * PAGE_BYTES) as u64, bytes.to_vec());
            }
        }
        Some(u64::from_ne_bytes(*self.pages.get(&page)?.get(in_page..)?.first_chunk()?))
    }
}

impl Memory for StackMemory<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let copied = self.copies.iter().find_map(|&copy| copied_word(copy, address));
        let word = copied.or_else(|| self.live_word(address));
        self.reads.push((address, word));
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_is_believed_only_on_a_page_that_was_read() {
        let mut copy = vec![0; 16 + PAGE_BYTES];
        copy[0] = 7;
        let copies = [(0x2000 - 16, &copy[..])];
        let mut memory = StackMemory::new(&copies, None);
        let words = [0x1fe8, 0x1ff0, 0x1ff8, 0x2000, 0x3000].map(|address| memory.word(address));
        assert_eq!(words, [None, Some(7), Some(0), None, None]);
    }

    #[test]
    fn a_gap_ends_at_the_next_word_that_was_asked_for() {
        let copy = Vec::from_iter((1..=32u64).flat_map(u64::to_ne_bytes));
        let copies = [(0, &copy[..16]), (160, &copy[160..])];
        let mut memory = StackMemory::new(&copies, None);
        assert_eq!(memory.first_gap(0), None);
        let words = [8, 0, 200, 184, 4000].map(|address| memory.word(address));
        assert_eq!(words, [Some(2), Some(1), Some(26), Some(24), None]);
        assert_eq!(memory.first_gap(100), Some(Gap { below: 8, word: 2, end: 184 }));
        assert_eq!(memory.first_gap(200), Some(Gap { below: 200, word: 26, end: 4000 }));
    }
}
