//! Divides a wait that is still open among those who had its lock or its CPU. The twin of `bpf/blame/shares.h`.

use foldhash::HashMap;
use xprof_core::{Nanos, Tid};

use crate::abi::{self, history};

/// What is known of who caused the open waits.
#[derive(Default)]
pub struct Culprits {
    pub histories: HashMap<u64, history>,
    /// By waiter, the waker id of its lock's present holder.
    pub holders: HashMap<Tid, u64>,
}

impl history {
    /// The latest first. The oldest of a full history has only its end.
    fn latest_turns(&self) -> impl Iterator<Item = abi::turn> {
        let turns = u64::from(abi::HISTORY_TURNS);
        (1..=self.count.min(turns)).map(move |steps| {
            let turn = self.turns[((self.count - steps) % turns) as usize];
            if steps == turns { abi::turn { who: abi::WAKER_UNKNOWN.into(), ..turn } } else { turn }
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.latest_turns().map(|turn| turn.who).chain([self.present])
    }
}

/// Each waker with its time, the main one first. `last` gets the time since the latest turn.
pub fn divide(
    history: Option<&history>,
    last: u64,
    [from, to]: [Nanos; 2],
    throttled: Nanos,
) -> Vec<(u64, Nanos)> {
    let (mut shares, mut who, mut cursor) = (Vec::new(), last, to);
    for turn in history.into_iter().flat_map(history::latest_turns) {
        let start = Nanos(turn.end).clamp(from, cursor);
        shares.push((who, cursor - start));
        (who, cursor) = (turn.who, start);
    }
    shares.push((who, cursor - from));
    let is_vague = |who: u64| [abi::WAKER_IDLE, abi::WAKER_UNKNOWN].map(u64::from).contains(&who);
    shares.sort_by_key(|share| !is_vague(share.0));
    let throttled = throttled.min(to - from);
    let mut unplaced = throttled;
    for (_, time) in &mut shares {
        (*time, unplaced) = (*time - unplaced, unplaced - *time);
    }
    shares.push((abi::WAKER_THROTTLED.into(), throttled));
    shares.retain(|share| share.1 > Nanos::ZERO);
    shares.sort_by_key(|share| std::cmp::Reverse(share.1));
    shares
}
