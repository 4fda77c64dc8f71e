//! The variables in which a runtime keeps what a thread waits for and works on.

use std::ops::Range;

use crate::reader::{half_word, word};
use crate::{Memory, until_zero};

/// The places of variables count from the start of the executable's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watched {
    /// The first segment of code, by the addresses of the link.
    pub code: Range<u64>,
    /// Of the pointer to the wait event. None if its values have no known names.
    pub wait_event: Option<i64>,
    /// Of the pointer to the statement's text.
    pub query: i64,
    /// Of the pointer to a struct, and the place in that of the pointer to the lock that the thread waits for.
    pub awaited_lock: Option<(i64, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WaitEvent {
    /// As the runtime spells it. For PostgreSQL that is `wait_event_type:wait_event`.
    pub name: String,
    pub is_lock: bool,
}

/// A process that waits for one of its runtime's own locks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// Its address.
    pub lock: u64,
    /// Such as `ShareLock on transaction 731`.
    pub wanted: String,
    /// Their pids, in the process's own namespace.
    pub blockers: Vec<u32>,
    /// The blockers do not hold it, but are ahead in its queue.
    pub is_only_queued: bool,
}

/// What a process is doing, in its runtime's words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Activity {
    pub state: &'static str,
    /// Its latest, as it may be shown.
    pub statement: Option<String>,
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
