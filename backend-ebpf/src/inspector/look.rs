//! The steps of one look.

use std::collections::{HashMap, HashSet};
use std::io;

use xprof_core::{Nanos, Tid};
use xprof_host::machine;

use super::owners::Search;
use super::sight::{self, Eyes, Sight};
use super::{Look, Order};
use crate::abi::{self, sighting};

/// Each round can follow the waits one process further out of the target.
const MOST_ROUNDS: usize = 12;
/// After this long a look makes do with the waits that it has examined.
const TIME_LIMIT: Nanos = Nanos(500_000_000);

struct Known {
    switches: u64,
    since: Nanos,
    /// A wait is examined once, unless it is for a lock with a holder. Whichever wait closes a cycle finds it.
    is_done_with: bool,
}

/// What lasts from one look to the next.
pub struct Watch {
    eyes: Eyes,
    known: HashMap<Tid, Known>,
}

impl Watch {
    pub fn new(eyes: Eyes) -> Self {
        Self { eyes, known: HashMap::new() }
    }

    /// Takes note of the target's waits, and gives those that are to be examined.
    fn starts(&mut self, order: &Order, now: Nanos) -> io::Result<Vec<sighting>> {
        let (mut before, mut starts) = (std::mem::take(&mut self.known), Vec::new());
        for (tid, seen) in self.eyes.threads(&HashSet::new())?.threads {
            let old = before.remove(&tid).filter(|known| known.switches == seen.switches);
            let is_due =
                order.examines_all || old.as_ref().is_some_and(|known| !known.is_done_with);
            starts.extend(is_due.then_some(seen));
            self.known.insert(
                tid,
                old.unwrap_or(Known { switches: seen.switches, since: now, is_done_with: false }),
            );
        }
        // Pipes and children are many, and matter least.
        starts.sort_by_key(|it| {
            (
                matches!(it.awaited, abi::AWAITS_READER | abi::AWAITS_WRITER | abi::AWAITS_CHILD),
                it.tid,
            )
        });
        starts.truncate(abi::MAX_WANTED as usize / 2);
        Ok(starts)
    }

    pub fn look(&mut self, order: &Order) -> io::Result<Look> {
        let now = machine::now();
        let starts = self.starts(order, now)?;
        if starts.is_empty() {
            return Ok(Look::default());
        }
        let mut search = Search::new(order);
        search.processes.extend(starts.iter().map(|it| sight::process(it.pid)));
        let mut pending = Vec::from_iter(starts.iter().rev().map(|it| Tid(it.tid)));
        for _ in 0..MOST_ROUNDS {
            search.sight = self.eyes.threads(&search.processes)?;
            search.pages.clear();
            let mut put_off = Vec::new();
            while let Some(tid) = pending.pop().filter(|_| machine::now() - now < TIME_LIMIT) {
                match search.examine(tid) {
                    Some(further) => pending.extend(further),
                    None => put_off.push(tid),
                }
            }
            search.openers.extend(self.eyes.openers(&std::mem::take(&mut search.inodes))?);
            pending = put_off;
            if pending.is_empty() || search.processes.len() > abi::MAX_WANTED as usize {
                break;
            }
        }
        let last = match search.look.waits.is_empty() {
            true => Sight::default(),
            false => self.eyes.threads(&search.sight.asked)?,
        };
        Ok(self.conclude(search, &last, now))
    }

    fn conclude(
        &mut self,
        Search { mut look, examined, .. }: Search,
        last: &Sight,
        now: Nanos,
    ) -> Look {
        look.waits.retain(|tid, wait| {
            let is_unchanged = last.threads.get(tid).is_some_and(|it| {
                it.is_asleep != 0 && it.switches == examined[tid] || look.gil_waiters.contains(tid)
            });
            is_unchanged && wait.behind.iter().all(|other| last.threads.contains_key(other))
        });
        look.server_waits.retain(|tid, _| look.waits.contains_key(tid));
        for (tid, switches) in &examined {
            if let Some(known) = self.known.get_mut(tid).filter(|known| known.switches == *switches)
            {
                known.is_done_with = !look.waits.get(tid).is_some_and(|wait| wait.is_lock);
            }
        }
        for &tid in look.waits.iter().flat_map(|(tid, wait)| wait.behind.iter().chain([tid])) {
            let seen = last.threads[&tid];
            let known = self.known.get(&tid).filter(|known| known.switches == seen.switches);
            look.threads.insert(tid, (seen, known.map_or(now, |known| known.since)));
        }
        look
    }
}
