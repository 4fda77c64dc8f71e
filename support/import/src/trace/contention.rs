//! Waits for the kernel's locks, from contention_begin and contention_end.

use indexmap::IndexMap;
use xprof_core::{LossKind, Nanos, Quantity, StackId, ThreadId};
use xprof_symbols::locks::kernel::{self, LINUX, Words};

use super::books::{self, Book};
use super::{Moment, Who};
use crate::collector::Collector;

const BOOK: Book = Book {
    name: "contention",
    aliases: &["lock", "contention_begin", "contention_end"],
    quantity: Quantity::LockWait,
};
const SPINNING: [&str; 2] = ["spinlock", "rwlock"];

struct Wait {
    thread: ThreadId,
    stack: StackId,
    lock: u64,
    words: Words,
    since: Nanos,
}

impl Wait {
    fn book(self, end: Nanos, into: &mut Collector) {
        let named = into.options.kallsyms.as_ref().and_then(|symbols| symbols.variable(self.lock));
        let (name, (kind, mode)) =
            (named.unwrap_or_else(|| format!("{:#x}", self.lock)), self.words);
        let subject =
            books::lock_wait(self.thread, self.stack, format!("{kind} {name}{mode}"), into);
        BOOK.wait((subject, None), self.since, end, into);
    }
}

#[derive(Default)]
struct Thread {
    /// No time is counted twice, so a wait inside this one is part of it.
    outermost: Option<Wait>,
    /// Until then, an end without a beginning is that of a wait from before the trace.
    has_waited: bool,
}

#[derive(Default)]
pub struct Contention {
    threads: IndexMap<Who, Thread>,
    events: u64,
    unpaired: u64,
}

impl Contention {
    pub fn begin(&mut self, at: Moment, lock: u64, flags: u32, into: &mut Collector) {
        self.events += 1;
        into.check_threads(self.threads.len());
        let (thread, words) = (self.threads.entry(at.who).or_default(), kernel::words(flags));
        if let Some(outer) = &thread.outermost {
            // A mutex spins and then sleeps, and tells of each.
            let goes_on = outer.lock == lock && words.0 == "mutex";
            if goes_on || outer.lock != lock && SPINNING.contains(&words.0) {
                return;
            }
            self.unpaired += 1;
        }
        thread.has_waited = true;
        thread.outermost =
            Some(Wait { thread: at.thread, stack: at.stack, lock, words, since: at.time });
    }

    pub fn end(&mut self, at: Moment, lock: u64, into: &mut Collector) {
        self.events += 1;
        into.check_threads(self.threads.len());
        let thread = self.threads.entry(at.who).or_default();
        if let Some(wait) = thread.outermost.take_if(|wait| wait.lock == lock) {
            wait.book(at.time, into);
        } else if !std::mem::replace(&mut thread.has_waited, true) {
            let words = LINUX.kind(&books::names(at.stack, into)).unwrap_or(("?", ""));
            Wait { thread: at.thread, stack: at.stack, lock, words, since: Nanos::ZERO }
                .book(at.time, into);
        } else if thread.outermost.is_none() {
            self.unpaired += 1;
        }
    }

    pub fn finish(self, into: &mut Collector) {
        if self.events == 0 {
            return;
        }
        for wait in self.threads.into_values().filter_map(|thread| thread.outermost) {
            wait.book(into.window, into);
        }
        BOOK.change(into, |series| {
            series.records = self.events;
            series.losses.push((LossKind::Unpaired, self.unpaired));
        });
    }
}
