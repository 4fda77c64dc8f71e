//! Waits and holds by lock name, from lockdep's four events.
//!
//! `acquire` comes before the attempt, `contended` if it must wait, and `acquired` once the lock is
//! taken. A trylock and an annotation such as RCU's have only the first. An attempt that is given up
//! ends with `release`.

use foldhash::HashMap;
use indexmap::IndexMap;
use xprof_core::{LossKind, Nanos, Quantity, StackId, ThreadId, Waker};

use super::books::{self, Book};
use super::fact::Step;
use super::{Moment, Who};
use crate::collector::Collector;

const BOOK: Book = Book {
    name: "lockdep",
    aliases: &["lock", "lock_acquire", "lock_contended", "lock_acquired", "lock_release"],
    quantity: Quantity::LockWait,
};
/// Lockdep follows no more locks in one thread, so beyond this releases were lost.
const MOST_HELD: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Trying,
    Waiting,
    Holding,
}

struct Claim {
    lock: u64,
    name: String,
    thread: ThreadId,
    stack: StackId,
    stage: Stage,
    since: Nanos,
}

impl Claim {
    fn book(&self, end: Nanos, holder: Option<Waker>, into: &mut Collector) {
        if self.stage == Stage::Waiting {
            let mut subject = books::lock_wait(self.thread, self.stack, self.name.clone(), into);
            subject.context.waker = holder.map(Box::new);
            BOOK.wait((subject, None), self.since, end, into);
        } else if let Some(span) = books::clipped(self.since, end, into) {
            let holder = (self.name.clone(), self.thread, self.stack);
            BOOK.change(into, |series| series.add_hold(holder, span));
        }
    }
}

#[derive(Default)]
struct Thread {
    claims: Vec<Claim>,
    /// Those that seem to be from before the trace, with their ends. They are so only if the trace
    /// has the events that would have begun them.
    earlier: Vec<(Claim, Nanos)>,
    /// The first locks that it was seen to use.
    used: Vec<u64>,
}

/// A lock that threads wait for.
#[derive(Default)]
struct Wanted {
    waiters: usize,
    releaser: Option<Waker>,
}

#[derive(Default)]
pub struct Lockdep {
    threads: IndexMap<Who, Thread>,
    wanted: HashMap<u64, Wanted>,
    /// By step.
    events: [u64; 4],
    unpaired: u64,
}

/// Gives who released the lock last.
fn stop_waiting(wanted: &mut HashMap<u64, Wanted>, lock: u64) -> Option<Waker> {
    let entry = wanted.get_mut(&lock)?;
    entry.waiters -= 1;
    if entry.waiters > 0 { entry.releaser.clone() } else { wanted.remove(&lock)?.releaser }
}

impl Lockdep {
    pub fn step(&mut self, at: Moment, step: Step, lock: u64, name: &str, into: &mut Collector) {
        self.events[step as usize] += 1;
        into.check_threads(self.threads.len());
        let thread = self.threads.entry(at.who).or_default();
        let claim = |stage, since| Claim {
            lock,
            name: name.into(),
            thread: at.thread,
            stack: at.stack,
            stage,
            since,
        };
        let is_first_event = thread.used.is_empty();
        let is_first_use = thread.used.len() < MOST_HELD && !thread.used.contains(&lock);
        if is_first_use {
            thread.used.push(lock);
        }
        let fits =
            |it: &Claim| it.lock == lock && (step == Step::Release || it.stage != Stage::Holding);
        let found = thread.claims.iter().rposition(fits).filter(|_| step != Step::Acquire);
        let before = found.map(|at| thread.claims.remove(at));
        let waited = before.as_ref().filter(|it| it.stage == Stage::Waiting);
        let releaser = waited.and_then(|_| stop_waiting(&mut self.wanted, lock));
        match (step, &before) {
            (Step::Acquired, Some(claim)) if waited.is_some() => {
                claim.book(at.time, releaser, into)
            }
            (Step::Acquired, None) if is_first_event => {
                thread.earlier.push((claim(Stage::Waiting, Nanos::ZERO), at.time));
            }
            (Step::Contended, Some(_)) if waited.is_some() => self.unpaired += 1,
            (Step::Release, Some(claim)) => claim.book(at.time, None, into),
            (Step::Release, None) if is_first_use => {
                thread.earlier.push((claim(Stage::Holding, Nanos::ZERO), at.time));
            }
            (Step::Release, None) => self.unpaired += 1,
            _ => {}
        }
        let stage = match step {
            Step::Acquire => Stage::Trying,
            Step::Contended => Stage::Waiting,
            Step::Acquired => Stage::Holding,
            Step::Release => {
                if let Some(wanted) = self.wanted.get_mut(&lock).filter(|_| waited.is_none()) {
                    wanted.releaser = books::waker(at.thread, at.stack, into);
                }
                return;
            }
        };
        if stage == Stage::Waiting {
            self.wanted.entry(lock).or_default().waiters += 1;
        }
        // Often only one of the events is recorded with a stack.
        let has_stack = !into.profile.stack_at(at.stack).is_empty();
        let stack = before.filter(|_| !has_stack).map_or(at.stack, |before| before.stack);
        thread.claims.push(Claim { stack, ..claim(stage, at.time) });
        if thread.claims.len() > MOST_HELD {
            let lost = thread.claims.remove(0);
            (lost.stage == Stage::Waiting).then(|| stop_waiting(&mut self.wanted, lost.lock));
            self.unpaired += 1;
        }
    }

    pub fn finish(self, into: &mut Collector) {
        let [acquires, contended, acquired, releases] = self.events.map(|count| count > 0);
        if !(acquires || contended || acquired || releases) {
            return;
        }
        for thread in self.threads.into_values() {
            for (claim, end) in thread.earlier.into_iter().filter(|_| acquires) {
                claim.book(end, None, into);
            }
            let can_end = |it: &Claim| if it.stage == Stage::Waiting { acquired } else { releases };
            thread
                .claims
                .into_iter()
                .filter(can_end)
                .for_each(|it| it.book(into.window.length_ns, None, into));
        }
        BOOK.change(into, |series| {
            series.records = self.events.iter().sum();
            series.losses.push((LossKind::Unpaired, self.unpaired));
            let lacks = [
                (acquired, "no lock_acquired, which needs CONFIG_LOCK_STAT: it shows no waits, and its holds include them"),
                (releases, "no lock_release, so it shows no holds"),
            ];
            let lacks = lacks.into_iter().filter(|(has, _)| !has);
            series.notices.extend(lacks.map(|(_, lack)| format!("The trace has {lack}.")));
        });
    }
}
