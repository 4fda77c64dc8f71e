//! Waits for the kernel's locks, from contention_begin and contention_end.

use indexmap::IndexMap;
use xprof_core::{LossKind, Nanos, Quantity, StackId, ThreadId};
use xprof_waits::locks::kernel::{self, LINUX, Words};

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
    /// The losses before it began.
    losses: u64,
}

impl Wait {
    fn spins(&self) -> bool {
        SPINNING.contains(&self.words.0)
    }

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
    has_slept: bool,
    /// That wait, and its end.
    earlier: Option<(Wait, Nanos)>,
}

#[derive(Default)]
pub struct Contention {
    threads: IndexMap<Who, Thread>,
    begins: u64,
    ends: u64,
    unpaired: u64,
    /// How often events were lost. A wait that spans a loss counts only if its end is seen.
    losses: u64,
}

impl Contention {
    pub fn lose(&mut self) {
        self.losses += 1;
    }

    fn wait(&self, at: Moment, lock: u64, words: Words) -> Wait {
        Wait {
            thread: at.thread,
            stack: at.stack,
            lock,
            words,
            since: at.time,
            losses: self.losses,
        }
    }

    pub fn begin(&mut self, at: Moment, lock: u64, flags: u32, into: &mut Collector) {
        self.begins += 1;
        into.check_threads(self.threads.len());
        let wait = self.wait(at, lock, kernel::words(flags));
        let thread = self.threads.entry(at.who).or_default();
        if let Some(outer) = &thread.outermost {
            // A mutex spins and then sleeps, and tells of each.
            let goes_on = outer.lock == lock && wait.words.0 == "mutex";
            if (goes_on || outer.lock != lock && wait.spins()) && outer.losses == self.losses {
                return;
            }
            self.unpaired += 1;
        }
        thread.has_slept |= !wait.spins();
        thread.outermost = Some(wait);
    }

    pub fn end(&mut self, at: Moment, lock: u64, into: &mut Collector) {
        self.ends += 1;
        into.check_threads(self.threads.len());
        let unbegun = self.wait(at, lock, ("?", ""));
        let thread = self.threads.entry(at.who).or_default();
        if let Some(wait) = thread.outermost.take_if(|wait| wait.lock == lock) {
            wait.book(at.time, into);
        } else if thread.outermost.is_some() {
            // That of an inner wait.
        } else if !std::mem::replace(&mut thread.has_slept, true) && self.losses == 0 {
            let words = LINUX.kind(&books::names(at.stack, into)).unwrap_or(unbegun.words);
            thread.earlier = Some((Wait { words, since: Nanos::ZERO, ..unbegun }, at.time));
        } else {
            self.unpaired += 1;
        }
    }

    pub fn finish(mut self, into: &mut Collector) {
        if self.begins + self.ends == 0 {
            return;
        }
        // A deadlock has beginnings alone, but so has a trace for which only they were enabled.
        let missing = [("begin", self.begins), ("end", self.ends)].into_iter().find(|it| it.1 == 0);
        let spins = self.threads.values().any(|it| it.outermost.as_ref().is_some_and(Wait::spins));
        let is_halved = missing.is_some() && (self.unpaired > 0 || spins);
        for thread in self.threads.into_values() {
            let open = thread
                .outermost
                .map(|wait| (wait.losses == self.losses, wait, into.window.length_ns));
            for (is_sure, wait, end) in
                thread.earlier.map(|it| (true, it.0, it.1)).into_iter().chain(open)
            {
                if is_sure && !is_halved { wait.book(end, into) } else { self.unpaired += 1 }
            }
        }
        BOOK.change(into, |series| {
            series.records = self.begins + self.ends;
            series.losses.push((LossKind::Unpaired, self.unpaired));
            series.notices.extend(missing.map(|(event, _)| {
                format!("The trace has no contention_{event}. Unless it was recorded too, no time here is right.")
            }));
        });
    }
}
