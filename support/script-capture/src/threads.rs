//! Joins the beginning, the waker and the end of each wait that is printed by itself. They come
//! through different buffers, and so in any order.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use xprof_core::{Nanos, Thread, Tid};

use crate::{Ended, Joined, Kind, Reason, Stacks};

pub struct Began {
    pub thread: Thread,
    pub reason: Reason,
    pub stacks: Rc<Stacks>,
}

type Woke = (Thread, Rc<Stacks>);

/// What a thread was doing as the window closed.
pub enum Last {
    Waiting(Box<Joined>),
    Running(Thread, Nanos),
}

/// Records by their own time, each with the tick by which it had come.
type Heard<T> = BTreeMap<Nanos, (Nanos, T)>;

#[derive(Default)]
struct History {
    began: Heard<Began>,
    wakers: Heard<Woke>,
    ended: Vec<Ended>,
    /// The last time at which it came out of a wait.
    running: Option<(Thread, Nanos)>,
    gone: Option<Nanos>,
}

#[derive(Default)]
pub struct Threads {
    histories: BTreeMap<Tid, History>,
    stacks: HashSet<Rc<Stacks>>,
    /// The last tick.
    pub now: Nanos,
}

/// Forgets what came before `horizon`, but for the latest of that, which may be of a wait that goes
/// on, and for what is `needed`.
fn prune<T>(entries: &mut Heard<T>, horizon: Nanos, needed: &HashSet<Nanos>) {
    let latest = entries.iter().rfind(|(_, entry)| entry.0 < horizon).map(|(&time, _)| time);
    entries
        .retain(|time, entry| entry.0 >= horizon || Some(*time) == latest || needed.contains(time));
}

impl History {
    fn join(&self, wait: Ended) -> Joined {
        let stacks = self.began.get(&wait.start).map(|began| began.1.stacks.clone());
        // A thread may be woken while it is still on its way off the CPU.
        let earliest = if wait.ready == wait.start { Nanos::ZERO } else { wait.ready };
        let waker =
            self.wakers.range(earliest..=wait.ready).next_back().map(|(_, it)| it.1.clone());
        Joined { wait, stacks, waker }
    }

    fn last(self, closed: Nanos) -> Option<Last> {
        let resumed = self.running.as_ref().map(|running| running.1);
        // The others are printed only once they are over.
        let can_be_open = |kind: Kind| !kind.is_queue() && kind != Kind::Lockstat;
        let began = self.began.into_iter().map(|(start, (_, began))| (start, began));
        match began.rev().find(|(_, began)| can_be_open(began.reason.kind)) {
            Some((start, Began { thread, reason, stacks }))
                if Some(start) > resumed.max(self.gone) =>
            {
                let wait = Ended { thread, reason, start, ready: closed, end: closed };
                (start < closed).then_some(Last::Waiting(Box::new(Joined {
                    wait,
                    stacks: Some(stacks),
                    waker: None,
                })))
            }
            _ if resumed > self.gone => {
                self.running.map(|(thread, since)| Last::Running(thread, since))
            }
            _ => None,
        }
    }
}

impl Threads {
    fn shared(&mut self, stacks: Rc<Stacks>) -> Rc<Stacks> {
        self.stacks.get(&stacks).cloned().unwrap_or_else(|| {
            self.stacks.insert(stacks.clone());
            stacks
        })
    }

    fn of(&mut self, tid: Tid) -> &mut History {
        self.histories.entry(tid).or_default()
    }

    /// False once the thread has gone and all its waits are settled.
    pub fn is_followed(&self, tid: Tid) -> bool {
        self.histories.contains_key(&tid)
    }

    pub fn began(&mut self, thread: Thread, reason: Reason, stacks: Rc<Stacks>, start: Nanos) {
        let (stacks, now) = (self.shared(stacks), self.now);
        self.of(thread.tid).began.insert(start, (now, Began { thread, reason, stacks }));
    }

    pub fn woken(&mut self, tid: Tid, waker: Thread, stacks: Rc<Stacks>, time: Nanos) {
        let (stacks, now) = (self.shared(stacks), self.now);
        self.of(tid).wakers.insert(time, (now, (waker, stacks)));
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
            let needed = history.ended.iter().flat_map(|wait| [wait.start, wait.ready]).collect();
            prune(&mut history.began, horizon, &needed);
            prune(&mut history.wakers, horizon, &needed);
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
