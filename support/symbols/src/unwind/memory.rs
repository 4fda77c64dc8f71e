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

pub struct StackMemory<'a> {
    start: u64,
    copy: &'a [u8],
    /// The caller must check afterwards that the thread has not run.
    live: Option<&'a ReadProcess<'a>>,
    pages: HashMap<u64, Vec<u8>>,
    /// The process as a whole could not be read, as opposed to one address in it.
    pub refusal: Option<LossKind>,
}

impl<'a> StackMemory<'a> {
    pub fn new(start: u64, copy: &'a [u8], live: Option<&'a ReadProcess<'a>>) -> Self {
        Self { start, copy, live, pages: HashMap::new(), refusal: None }
    }

    /// A page that the kernel could not read arrives as zeros.
    fn copied_word(&self, address: u64) -> Option<u64> {
        let at = usize::try_from(address.checked_sub(self.start)?).ok()?;
        let word = u64::from_ne_bytes(*self.copy.get(at..)?.first_chunk()?);
        let in_page = address as usize % PAGE_BYTES;
        let page = at.saturating_sub(in_page)..(at + PAGE_BYTES - in_page).min(self.copy.len());
        (word != 0 || self.copy[page].iter().any(|&byte| byte != 0)).then_some(word)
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
        self.copied_word(address).or_else(|| self.live_word(address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_is_believed_only_on_a_page_that_was_read() {
        let mut copy = vec![0; 16 + PAGE_BYTES];
        copy[0] = 7;
        let mut memory = StackMemory::new(0x2000 - 16, &copy, None);
        let words = [0x1fe8, 0x1ff0, 0x1ff8, 0x2000, 0x3000].map(|address| memory.word(address));
        assert_eq!(words, [None, Some(7), Some(0), None, None]);
    }
}
