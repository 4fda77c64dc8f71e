//! Joins the beginning, the waker and the end of each wait that is printed by itself. They come
//! through different buffers, and so in any order.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use xprof_core::{Nanos, Thread, Tid};

use super::records::{Ended, Reason};
use super::stacks::Stacks;

pub struct Began {
    pub thread: Thread,
    pub reason: Reason,
    pub stacks: Rc<Stacks>,
}

pub type Woke = (Thread, Rc<Stacks>);

/// A wait with all that was heard of it.
pub struct Joined {
    pub wait: Ended,
    pub stacks: Option<Rc<Stacks>>,
    pub waker: Option<Woke>,
}

/// What a thread was doing as the window closed.
pub enum Last {
    Waiting(Joined),
    Running(Thread, Nanos),
}

#[derive(Default)]
struct History {
    began: BTreeMap<Nanos, Began>,
    wakers: BTreeMap<Nanos, Woke>,
    ended: Vec<Ended>,
    /// The last time at which it came out of a wait.
    running: Option<(Thread, Nanos)>,
    gone: Option<Nanos>,
}

#[derive(Default)]
pub struct Threads {
    histories: BTreeMap<Tid, History>,
    stacks: HashSet<Rc<Stacks>>,
}

/// Forgets the entries that were followed by another before `horizon`.
fn prune<T>(entries: &mut BTreeMap<Nanos, T>, horizon: Nanos) {
    if let Some((&last, _)) = entries.range(..horizon).next_back() {
        *entries = entries.split_off(&last);
    }
}

impl History {
    fn join(&self, wait: Ended) -> Joined {
        let stacks = self.began.get(&wait.start).map(|began| began.stacks.clone());
        // A thread may be woken while it is still on its way off the CPU.
        let earliest = if wait.ready == wait.start { Nanos::ZERO } else { wait.ready };
        let waker = self.wakers.range(earliest..=wait.ready).next_back().map(|it| it.1.clone());
        Joined { wait, stacks, waker }
    }

    fn last(mut self, closed: Nanos) -> Option<Last> {
        let resumed = self.running.as_ref().map(|running| running.1);
        match self.began.pop_last() {
            Some((start, Began { thread, reason, stacks }))
                if Some(start) > resumed.max(self.gone) =>
            {
                let wait = Ended { thread, reason, start, ready: closed, end: closed };
                (start < closed).then_some(Last::Waiting(Joined {
                    wait,
                    stacks: Some(stacks),
                    waker: None,
                }))
            }
            _ if resumed > self.gone => {
                self.running.map(|(thread, since)| Last::Running(thread, since))
            }
            _ => None,
        }
    }
}

impl Threads {
    fn shared(&mut self, stacks: Stacks) -> Rc<Stacks> {
        self.stacks.get(&stacks).cloned().unwrap_or_else(|| {
            let stacks = Rc::new(stacks);
            self.stacks.insert(stacks.clone());
            stacks
        })
    }

    fn of(&mut self, tid: Tid) -> &mut History {
        self.histories.entry(tid).or_default()
    }

    pub fn began(&mut self, thread: Thread, reason: Reason, stacks: Stacks, start: Nanos) {
        let stacks = self.shared(stacks);
        self.of(thread.tid).began.insert(start, Began { thread, reason, stacks });
    }

    pub fn woken(&mut self, tid: Tid, waker: Thread, stacks: Stacks, time: Nanos) {
        let stacks = self.shared(stacks);
        self.of(tid).wakers.insert(time, (waker, stacks));
    }

    pub fn running(&mut self, thread: Thread, time: Nanos) {
        let running = &mut self.of(thread.tid).running;
        if running.as_ref().is_none_or(|known| known.1 < time) {
            *running = Some((thread, time));
        }
    }

    pub fn ended(&mut self, wait: Ended) {
        self.running(wait.thread.clone(), wait.end);
        self.of(wait.thread.tid).ended.push(wait);
    }

    pub fn gone(&mut self, tid: Tid, time: Nanos) {
        let gone = &mut self.of(tid).gone;
        *gone = Some(time).max(*gone);
    }

    /// The waits that ended before `horizon`, by when all records of that time have come.
    pub fn settle(&mut self, horizon: Nanos) -> Vec<Joined> {
        let mut settled = Vec::new();
        self.histories.retain(|_, history| {
            let due: Vec<Ended> = history.ended.extract_if(.., |wait| wait.end < horizon).collect();
            settled.extend(due.into_iter().map(|wait| history.join(wait)));
            prune(&mut history.began, horizon);
            prune(&mut history.wakers, horizon);
            let began = history.began.keys().next_back().copied();
            let latest = began.max(history.running.as_ref().map(|running| running.1));
            history.gone.is_none_or(|gone| gone >= horizon || Some(gone) < latest)
        });
        self.stacks.retain(|stacks| Rc::strong_count(stacks) > 1);
        settled
    }

    pub fn into_last(self, closed: Nanos) -> impl Iterator<Item = Last> {
        self.histories.into_values().filter_map(move |history| history.last(closed))
    }
}
