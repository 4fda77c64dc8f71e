//! The variables in which a runtime keeps what a thread waits for and works on.

use std::ops::Range;

use crate::until_zero;

/// Reads up to a number of bytes of a process's memory, at an address.
pub type Memory<'a> = dyn Fn(u64, usize) -> Option<Vec<u8>> + 'a;

/// The places of variables count from the start of the executable's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watched {
    /// The first segment of code, by the addresses of the link.
    pub code: Range<u64>,
    /// Of the pointer to the wait event. None if its values have no known names.
    pub wait_event: Option<i64>,
    /// Of the pointer to the statement's text.
    pub query: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WaitEvent {
    /// As the runtime spells it. For PostgreSQL that is `wait_event_type:wait_event`.
    pub name: String,
    pub is_lock: bool,
}

pub(crate) fn word(memory: &Memory<'_>, address: u64) -> Option<u64> {
    Some(u64::from_ne_bytes(*memory(address, 8)?.first_chunk()?))
}

pub(crate) fn half_word(memory: &Memory<'_>, address: u64) -> Option<u32> {
    Some(u32::from_ne_bytes(*memory(address, 4)?.first_chunk()?))
}

impl Watched {
    pub fn read_wait_event(&self, memory: &Memory<'_>, code_start: u64) -> Option<u32> {
        half_word(memory, word(memory, code_start.wrapping_add_signed(self.wait_event?))?)
    }

    /// Empty between statements.
    pub fn read_query(&self, memory: &Memory<'_>, code_start: u64, most: usize) -> Option<Vec<u8>> {
        match word(memory, code_start.wrapping_add_signed(self.query))? {
            0 => Some(Vec::new()),
            text => Some(until_zero(&memory(text, most)?).into()),
        }
    }
}
