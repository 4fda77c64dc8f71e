//! Finds deadlocks, and the threads at the heads of the queues for locks.

use std::collections::{BTreeMap, BTreeSet};

use xprof_core::Tid;

/// A thread's wait.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blocked {
    /// The threads of which any one may end it. The first is the likeliest.
    pub behind: Vec<Tid>,
    /// It is for a lock, and not for a thread, a child or a pipe.
    pub is_lock: bool,
    /// It can end without any of them, as by a timeout.
    pub may_end: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// Each waits for the next. In a deadlock the last waits for the first.
    pub members: Vec<Tid>,
    pub is_deadlock: bool,
    /// All whose waits lead there.
    pub waiters: Vec<Tid>,
}

type Waits = BTreeMap<Tid, Blocked>;

/// The threads that can never run again: all who could end their waits are such threads too.
fn stuck(waits: &Waits) -> BTreeSet<Tid> {
    let mut stuck = BTreeSet::from_iter(
        waits.iter().filter(|it| !it.1.may_end && !it.1.behind.is_empty()).map(|it| *it.0),
    );
    let mut dependents = BTreeMap::<Tid, Vec<Tid>>::new();
    for &tid in &stuck {
        waits[&tid].behind.iter().for_each(|other| dependents.entry(*other).or_default().push(tid));
    }
    let mut free = Vec::from_iter(dependents.keys().copied().filter(|tid| !stuck.contains(tid)));
    while let Some(tid) = free.pop() {
        free.extend(dependents.remove(&tid).into_iter().flatten().filter(|it| stuck.remove(it)));
    }
    stuck
}

/// Deadlocks, and for each thread that holds others up the longest line of lock waits behind it.
pub fn chains(waits: &Waits) -> Vec<Chain> {
    let stuck = stuck(waits);
    let next = |tid: &Tid| {
        waits.get(tid).filter(|it| it.is_lock || stuck.contains(tid))?.behind.first().copied()
    };
    let mut chains = Vec::<Chain>::new();
    // The chain that each thread leads to, and in how many steps.
    let mut known = BTreeMap::<Tid, (usize, usize)>::new();
    for &start in waits.keys().filter(|tid| next(tid).is_some()) {
        let (mut path, mut on_path, mut at) = (Vec::new(), BTreeSet::new(), start);
        while !known.contains_key(&at) && on_path.insert(at) {
            let Some(holder) = next(&at) else { break };
            path.push(std::mem::replace(&mut at, holder));
        }
        let (index, steps) = *known.entry(at).or_insert_with(|| {
            let is_deadlock = stuck.contains(&at);
            let cycle = path.iter().copied().skip_while(|&tid| tid != at);
            let members = if is_deadlock { cycle.collect() } else { vec![at] };
            chains.push(Chain { members, is_deadlock, waiters: Vec::new() });
            (chains.len() - 1, 0)
        });
        let chain = &mut chains[index];
        for (further, &tid) in (1..).zip(path.iter().rev()) {
            known.entry(tid).or_insert((index, steps + further));
        }
        chain.waiters.extend(&path);
        if !chain.is_deadlock && known[&start].1 >= chain.members.len() {
            let line = std::iter::successors(Some(start), next);
            chain.members = line.take(known[&start].1 + 1).collect();
        }
    }
    chains.retain(|chain| chain.is_deadlock || chain.members.len() > 1);
    chains
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A wait is `l` for a lock, `t` for one with a timeout, or `j` for a join.
    fn found(waits: &[(u32, char, &[u32])]) -> Vec<(bool, Vec<u32>, usize)> {
        let wait = |&(tid, kind, behind): &(u32, char, &[u32])| {
            let behind = behind.iter().copied().map(Tid).collect();
            (Tid(tid), Blocked { behind, is_lock: kind != 'j', may_end: kind == 't' })
        };
        let plain = |it: Chain| {
            (it.is_deadlock, it.members.iter().map(|tid| tid.0).collect(), it.waiters.len())
        };
        chains(&waits.iter().map(wait).collect()).into_iter().map(plain).collect()
    }

    #[test]
    fn a_cycle_is_a_deadlock_and_those_behind_it_are_counted() {
        assert_eq!(
            found(&[(1, 'j', &[2]), (2, 'l', &[3]), (3, 'l', &[2]), (4, 'l', &[3])]),
            [(true, vec![2, 3], 4)]
        );
        assert_eq!(found(&[(1, 'l', &[1])]), [(true, vec![1], 1)]);
        assert_eq!(found(&[(1, 'j', &[2]), (2, 'j', &[1])]), [(true, vec![1, 2], 2)]);
    }

    #[test]
    fn a_way_out_is_no_deadlock() {
        assert_eq!(found(&[(1, 'j', &[2, 3]), (2, 'j', &[1])]), []);
        assert_eq!(found(&[(1, 'l', &[2]), (2, 'j', &[])]), [(false, vec![1, 2], 1)]);
        assert!(found(&[(1, 'l', &[2]), (2, 't', &[1])]).iter().all(|chain| !chain.0));
    }

    #[test]
    fn a_queue_leads_to_its_head_by_the_longest_line() {
        let waits =
            [(1, 'l', &[9][..]), (2, 'l', &[9]), (3, 'l', &[2]), (9, 'j', &[8]), (5, 'j', &[6])];
        assert_eq!(found(&waits), [(false, vec![3, 2, 9], 3)]);
    }
}
