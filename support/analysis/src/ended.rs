//! Merges ended threads by name, so that memory does not follow every thread that ever lived.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use xprof_core::{Marker, Merged, Nanos, Pid, Profile, Thread, ThreadIdentity};

/// What each entry of the profile's threads becomes. None for one that stays.
pub type Replacements = Vec<Option<Thread>>;

/// A pool's threads often differ only in a number at the end of their names.
fn without_number(name: &str) -> String {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    if stem.len() < name.len() { format!("{stem}*") } else { name.into() }
}

/// The ended threads, less the `kept` ones with the most time.
fn lightest(
    profile: &Profile,
    has_ended: &dyn Fn(&Thread) -> bool,
    kept: usize,
) -> HashSet<ThreadIdentity> {
    let ended = profile.threads.iter().filter(|it| it.tid.0 != 0 && has_ended(it));
    let mut times: HashMap<_, _> = ended.map(|thread| (thread.identity(), Nanos::ZERO)).collect();
    for sample in &profile.samples {
        if let Some(time) = profile.thread_of(sample).and_then(|it| times.get_mut(&it.identity())) {
            *time += sample.tally.total_ns;
        }
    }
    let mut ranked = Vec::from_iter(times);
    ranked.sort_unstable_by_key(|&(identity, time)| (Reverse(time), identity));
    ranked.into_iter().skip(kept).map(|(identity, _)| identity).collect()
}

/// Merges all but `kept` of the ended threads. A process keeps its pid for as long as one of its threads
/// has an entry of its own. Unless `by_name`, the threads of all ended processes become one entry.
pub fn replacements(
    profile: &Profile,
    has_ended: &dyn Fn(&Thread) -> bool,
    kept: usize,
    by_name: bool,
) -> Replacements {
    let mut merging = lightest(profile, has_ended, kept);
    let is_merging =
        Vec::from_iter(profile.threads.iter().map(|it| merging.contains(&it.identity())));
    let entries = || profile.threads.iter().zip(&is_merging);
    let staying = entries().filter(|(thread, is_merging)| !**is_merging && thread.merged.is_none());
    let staying: HashSet<_> = staying.map(|(thread, _)| thread.process_identity()).collect();
    let mut counted = HashSet::default();
    let replace = |(thread, &is_merging): (&Thread, &bool)| {
        let mut counts = thread.merged.or(is_merging.then(Merged::default))?;
        let process = thread.process_identity();
        let has_gone = !staying.contains(&process);
        counts += Merged {
            threads: merging.remove(&thread.identity()).into(),
            processes: (has_gone && thread.pid.0 != 0 && counted.insert(process)).into(),
        };
        let (pid, process_start) = if has_gone { (Pid(0), Nanos::ZERO) } else { process };
        let merged = Thread { pid, process_start, merged: Some(counts), ..Thread::default() };
        let nameless = || String::from(Marker::Merged.name());
        Some(match has_gone && !by_name {
            true => Thread { process: nameless(), name: nameless(), ..merged },
            false => Thread {
                process: thread.process.clone(),
                name: if by_name { without_number(&thread.name) } else { nameless() },
                cgroup: thread.cgroup.clone(),
                ..merged
            },
        })
    };
    entries().map(replace).collect()
}
