//! A target's memory, read without waiting for it.
//!
//! Handling a record is tried again and again. Each try notes the reads that it lacks, a loader does those,
//! and the next try gets further.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::io;

use xprof_core::Tid;
use xprof_host::loaders::{Lane, Load, LoadId, Loaders};
use xprof_host::process;
use xprof_symbols::Moment;

/// An address and a length.
type Part = (u64, usize);
type Answer = Result<Vec<u8>, io::ErrorKind>;

/// What has been read for one record.
#[derive(Default)]
pub struct ProcessMemory {
    answers: HashMap<Part, Answer>,
    lacking: RefCell<BTreeSet<Part>>,
    load: Option<Load<Vec<(Part, Answer)>>>,
}

fn read_part(tid: Tid, part @ (address, length): Part) -> (Part, Answer) {
    (part, process::read_memory(tid, address, length).map_err(|error| error.kind()))
}

impl ProcessMemory {
    /// Begins a try.
    pub fn take_answers(&mut self) {
        self.lacking.get_mut().clear();
        if let Some(answers) = self.load.as_ref().and_then(Load::take) {
            self.answers.extend(answers);
            self.load = None;
        }
    }

    /// Up to `length` bytes. It fails with `TimedOut` if they have not been read yet.
    pub fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let answer = self.answers.get(&(address, length)).cloned().unwrap_or_else(|| {
            self.lacking.borrow_mut().insert((address, length));
            Err(io::ErrorKind::TimedOut)
        });
        Ok(answer?)
    }

    pub fn is_lacking(&self) -> bool {
        !self.lacking.borrow().is_empty()
    }

    /// Ends a try. Gives the load to wait for, if the try lacked something.
    pub fn ask(&mut self, moment: Moment, loaders: &Loaders) -> Option<LoadId> {
        let (parts, lane) = (self.lacking.take(), Lane::Process(moment.pid));
        if parts.is_empty() {
            return None;
        }
        self.load.as_ref().map(|load| load.id).or_else(|| loaders.stuck(lane)).or_else(|| {
            let read = move || parts.into_iter().map(|part| read_part(moment.tid, part)).collect();
            Some(self.load.insert(loaders.start(lane, read)).id)
        })
    }

    pub fn bytes(&self) -> usize {
        self.answers.keys().map(|(_, length)| length).sum()
    }
}
