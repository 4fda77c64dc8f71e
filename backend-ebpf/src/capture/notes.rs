//! Tells the probes what the inspector has seen: the holders of locks, for waits that get cut short, and what
//! PostgreSQL's blockers are doing. A blocker is committing by the time that it lets go, so only a look can tell
//! what it did while it held the others up.

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use foldhash::HashMap;
use xprof_core::Tid;
use xprof_host::machine;
use xprof_runtimes::Activity;

use crate::abi::thread_note;
use crate::inspector::Look;
use crate::sys::Table;

/// A waker's record may still be on its way with one of so many numbers.
const KEPT_ACTIVITIES: u64 = 4096;

#[derive(Default)]
pub struct Notes {
    /// For each backend that blocks others, how many looks have found it at each activity, and the number of that.
    seen: HashMap<Tid, BTreeMap<Activity, (u32, u64)>>,
    noted: Vec<Tid>,
    last_number: u64,
}

impl Notes {
    pub fn update(
        &mut self,
        look: &Look,
        notes: &Table<u32, thread_note>,
        activities: &mut HashMap<u64, Activity>,
    ) {
        let mut fresh = HashMap::<Tid, thread_note>::default();
        for (&tid, holder) in
            look.waits.keys().filter_map(|tid| Some((tid, look.holder_for(*tid)?)))
        {
            let history = look.server_waits.get(&tid).map_or(0, |wait| wait.history);
            let (switches, holder_tid, holder) =
                (look.threads[&tid].0.switches, holder.0.into(), look.threads[&holder].0.task);
            fresh.insert(
                tid,
                thread_note { switches, history, holder, holder_tid, ..Zeroable::zeroed() },
            );
        }
        self.seen.retain(|tid, _| look.activities.contains_key(tid));
        for (tid, activity) in
            look.activities.iter().filter(|(tid, _)| !look.server_waits.contains_key(tid))
        {
            let counts = self.seen.entry(*tid).or_default();
            let (count, number) = counts.entry(activity.clone()).or_default();
            (self.last_number, *count) = (self.last_number + 1, *count + 1);
            *number = if activities.contains_key(number) { *number } else { self.last_number };
            activities.insert(*number, activity.clone());
            let doing = counts.values().max().map_or(0, |usual| usual.1);
            fresh.insert(
                *tid,
                thread_note { doing, seen_at: machine::now().0, ..Zeroable::zeroed() },
            );
        }
        activities.retain(|number, _| number + KEPT_ACTIVITIES > self.last_number);
        // A full map only leaves a holder unknown.
        fresh.iter().for_each(|(tid, note)| _ = notes.insert(&tid.0, *note));
        let old = std::mem::replace(&mut self.noted, fresh.keys().copied().collect());
        old.iter().filter(|tid| !fresh.contains_key(tid)).for_each(|tid| _ = notes.remove(&tid.0));
    }
}
