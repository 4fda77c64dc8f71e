//! Words for who kept threads waiting: holders, deadlocks and quotas.

use std::collections::BTreeSet;

use xprof_core::{Member, Nanos, Profile, Role, Sample, Standstill, Waker, counted};

use crate::findings::Places;
use crate::text;

const PLACE_FRAMES: usize = 2;
/// Less throttling than this share of all the time is not worth a sentence.
const NOTABLE_PERCENT: f64 = 0.5;

/// Such as `cc1 parser.c (pid 70, thread worker 72)`.
pub fn who(waker: &Waker) -> String {
    let name = if waker.title.is_empty() { &waker.process } else { &waker.title };
    let thread = waker.thread.as_ref().filter(|(tid, _)| Some(tid.0) != waker.pid.map(|pid| pid.0));
    let thread = thread.map(|(tid, own)| match *own == waker.process {
        true => format!(", thread {tid}"),
        false => format!(", thread {own} {tid}"),
    });
    let ids = waker.pid.map(|pid| format!(" (pid {pid}{})", thread.unwrap_or_default()));
    text::printable(&format!("{name}{}", ids.unwrap_or_default()))
}

/// Such as ` in reindex < main`, or a server's state.
pub fn doing(places: &Places, waker: &Waker) -> String {
    let doing = match &waker.state {
        Some(state) => Some(format!(", {state}")),
        None => {
            let place = places.of_wait(waker.stack, None);
            places.callers(waker.stack, place, PLACE_FRAMES).map(|place| format!(" in {place}"))
        }
    };
    let query = waker.query.as_ref().map(|query| format!(", last statement {query}"));
    text::printable(&[doing, query].map(Option::unwrap_or_default).concat())
}

/// Who it is, and what it was doing.
pub fn culprit(places: &Places, waker: &Waker) -> String {
    who(waker) + &doing(places, waker)
}

/// Like `who`, for wakers that have one process name. Such as `8 threads of java`.
pub fn who_all(wakers: &[&Waker]) -> String {
    let names = BTreeSet::from_iter(wakers.iter().map(|it| who(it)));
    let pids = BTreeSet::from_iter(wakers.iter().map(|it| it.pid));
    let what = if pids.len() == names.len() { "processes" } else { "threads" };
    match names.len() {
        1 => who(wakers[0]),
        count => text::printable(&format!("{count} {what} of {}", wakers[0].process)),
    }
}

/// The words between a wait and its culprit.
pub fn link(sample: &Sample, waker: &Waker) -> &'static str {
    match waker.role {
        Role::Woke if sample.handler().is_some() => "meanwhile in",
        Role::Woke => "ended by",
        Role::Held => "held by",
        Role::Holds => "still held by",
        Role::Ran => "behind",
    }
}

/// What a member waits for. A lock's kind follows in its name.
pub fn awaited(member: &Member) -> &str {
    member.waits_for.as_deref().map_or("?", |object| object.strip_prefix("lock ").unwrap_or(object))
}

/// One sentence. `name` marks up the names in it.
pub fn standstill(places: &Places, it: &Standstill, name: impl Fn(&str) -> String) -> String {
    const NAMED_MEMBERS: usize = 4;
    if !it.is_deadlock
        && let [.., waiter, holder] = &it.members[..]
    {
        let (lock, holder) = (name(awaited(waiter)), name(&culprit(places, &holder.who)));
        return format!(
            "Held up: {} waited up to {} behind {holder}, for {lock}.",
            counted(it.waiters, "thread", "threads"),
            it.length
        );
    }
    let link = |member: &Member| {
        format!("{} waits for {}", name(&culprit(places, &member.who)), name(awaited(member)))
    };
    let mut links = Vec::from_iter(it.members.iter().take(NAMED_MEMBERS).map(link));
    links.extend(
        (it.members.len() > NAMED_MEMBERS)
            .then(|| format!("and so on, through {} threads", it.members.len())),
    );
    format!("Deadlock: {}.", links.join("; "))
}

/// The throttled time, and a sentence on it.
pub fn throttling(profile: &Profile) -> Option<(Nanos, String)> {
    const NAMED_CGROUPS: usize = 3;
    let samples = || profile.samples.iter().filter(|it| it.context.is_throttled);
    let time: Nanos = samples().map(|it| it.tally.total_ns).sum();
    if time.percent_of(profile.total()) < NOTABLE_PERCENT {
        return None;
    }
    // Beside version 1 cgroups, every thread may be in the root of version 2, which has no quota.
    let cgroups = samples().filter_map(|it| profile.thread_of(it)?.cgroup.as_deref());
    let cgroups = BTreeSet::from_iter(cgroups.filter(|&path| path != "/"));
    let named = Vec::from_iter(cgroups.into_iter().take(NAMED_CGROUPS)).join(", ");
    let place = if named.is_empty() { named } else { format!(" in {named}") };
    let sentence = format!(
        "Throttled: threads{place} could not run for {time}, because their cgroup had used up its CPU \
         quota. Raise cpu.max, or cpu.cfs_quota_us."
    );
    Some((time, text::printable(&sentence)))
}
