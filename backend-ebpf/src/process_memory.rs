//! A target's memory, read without waiting for it.
//!
//! Handling a record is tried again and again. Each try notes the *questions* that it lacks answers to, a loader
//! answers those, and the next try gets further.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::io;

use xprof_core::Tid;
use xprof_host::loaders::{Lane, Load, LoadId, Loaders};
use xprof_host::process;
use xprof_runtimes::Memory;
use xprof_symbols::Moment;

use crate::sys::PAGE_BYTES;

const MOST_PAGES: usize = 1024;
/// What an answer is taken to hold, beside the bytes of a plain read.
const ANSWER_BYTES: usize = 512;

/// The type of its answer, and what it is about.
type Question = (TypeId, [u64; 2]);
type Answer = Box<dyn Any + Send>;
type Work = Box<dyn FnOnce(Tid, &Memory<'_>) -> Answer + Send>;

/// What has been read for one record.
#[derive(Default)]
pub struct ProcessMemory {
    answers: HashMap<Question, Answer>,
    lacking: RefCell<HashMap<Question, (usize, Work)>>,
    load: Option<Load<Vec<(Question, Answer)>>>,
    bytes: usize,
}

/// The pages that have been read of one process. Following pointers takes many small reads from few pages.
#[derive(Default)]
pub struct Pages(RefCell<HashMap<u64, Option<Vec<u8>>>>);

impl Pages {
    /// As `fetch` would read.
    pub fn read(&self, address: u64, length: usize, fetch: &Memory<'_>) -> Option<Vec<u8>> {
        let (start, mut pages) = (address as usize % PAGE_BYTES, self.0.borrow_mut());
        if start + length > PAGE_BYTES {
            return fetch(address, length);
        }
        if pages.len() >= MOST_PAGES {
            pages.clear();
        }
        let page =
            pages.entry(address - start as u64).or_insert_with_key(|&page| fetch(page, PAGE_BYTES));
        page.as_ref()?.get(start..start + length).map(Vec::from)
    }
}

/// For a loader, which may wait. It reads through the thread, or through the process once that has ended.
pub fn reading<T>(Moment { pid, tid, .. }: Moment, work: impl FnOnce(&Memory<'_>) -> T) -> T {
    let fetch = |address, length| {
        [tid, Tid(pid.0)].into_iter().find_map(|it| {
            process::read_memory(it, address, length).ok().filter(|it| !it.is_empty())
        })
    };
    let pages = Pages::default();
    work(&|address, length| pages.read(address, length, &fetch))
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

    fn answer_by<T: Clone + Send + 'static>(
        &self,
        about: [u64; 2],
        bytes: usize,
        work: impl FnOnce(Tid, &Memory<'_>) -> T + Send + 'static,
    ) -> Option<T> {
        let question = (TypeId::of::<T>(), about);
        let answer = self.answers.get(&question).and_then(|it| it.downcast_ref()).cloned();
        if answer.is_none() {
            let work: Work = Box::new(|tid, memory| Box::new(work(tid, memory)));
            self.lacking.borrow_mut().insert(question, (bytes, work));
        }
        answer
    }

    /// The result of `work`, or None if a loader has yet to do it. The same type and `about` mean the same work.
    pub fn answer<T: Clone + Send + 'static>(
        &self,
        about: [u64; 2],
        work: impl FnOnce(&Memory<'_>) -> T + Send + 'static,
    ) -> Option<T> {
        self.answer_by(about, ANSWER_BYTES, |_, memory| work(memory))
    }

    /// Up to `length` bytes. It fails with `TimedOut` if they have not been read yet.
    pub fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let read = move |tid, _: &Memory<'_>| {
            process::read_memory(tid, address, length).map_err(|error| error.kind())
        };
        Ok(self
            .answer_by([address, length as u64], length, read)
            .unwrap_or(Err(io::ErrorKind::TimedOut))?)
    }

    pub fn is_lacking(&self) -> bool {
        !self.lacking.borrow().is_empty()
    }

    /// Ends a try. Gives the load to wait for, if the try lacked something.
    pub fn ask(&mut self, moment: Moment, loaders: &Loaders) -> Option<LoadId> {
        let (questions, lane) = (self.lacking.take(), Lane::Process(moment.pid));
        if questions.is_empty() {
            return None;
        }
        self.load.as_ref().map(|load| load.id).or_else(|| loaders.stuck(lane)).or_else(|| {
            self.bytes += questions.values().map(|it| it.0).sum::<usize>();
            let answer_all = move |memory: &Memory<'_>| {
                questions
                    .into_iter()
                    .map(|(question, (_, work))| (question, work(moment.tid, memory)))
                    .collect()
            };
            Some(self.load.insert(loaders.start(lane, move || reading(moment, answer_all))).id)
        })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
