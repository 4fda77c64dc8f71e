//! Words for who kept threads waiting: holders, deadlocks and quotas.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use xprof_core::{FrameId, FrameKind, Member, Nanos, Profile, StackId, Standstill, Waker, counted};
use xprof_waits::locks::Vocabulary;

use crate::{functions, text};

const PLACE_FRAMES: usize = 3;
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

/// The innermost frames that are the program's own, and not the kernel's or the C library's.
fn place(profile: &Profile, stack: StackId) -> Option<String> {
    static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(Vocabulary::default);
    let is_own = |id: &FrameId| {
        let frame = &profile.frames[id.0 as usize];
        let path = frame.module.map_or("", |id| &profile.modules[id.0 as usize].path);
        !matches!(frame.kind, FrameKind::Kernel | FrameKind::Marker)
            && !VOCABULARY.is_library(path.rsplit('/').next().unwrap_or(path))
    };
    let stack = &profile.stacks[stack.0 as usize];
    let innermost = stack.iter().rposition(is_own)?;
    let frames = stack[..=innermost].iter().rev().take_while(|id| is_own(id)).count();
    Some(functions::callers(profile, stack, innermost, frames.min(PLACE_FRAMES)))
}

/// Who it is, and what it was doing.
pub fn culprit(profile: &Profile, waker: &Waker) -> String {
    let doing = match &waker.state {
        Some(state) => Some(format!(", {state}")),
        None => place(profile, waker.stack).map(|place| format!(" in {place}")),
    };
    let query = waker.query.as_ref().map(|query| format!(", last statement {query}"));
    text::printable(&[who(waker), doing.unwrap_or_default(), query.unwrap_or_default()].concat())
}

/// What a member waits for. A lock's kind follows in its name.
pub fn awaited(member: &Member) -> &str {
    member.waits_for.as_deref().map_or("?", |object| object.strip_prefix("lock ").unwrap_or(object))
}

/// One sentence. `name` marks up the names in it.
pub fn standstill(profile: &Profile, it: &Standstill, name: impl Fn(&str) -> String) -> String {
    const NAMED_MEMBERS: usize = 4;
    if !it.is_deadlock
        && let [.., waiter, holder] = &it.members[..]
    {
        let (lock, holder) = (name(awaited(waiter)), name(&culprit(profile, &holder.who)));
        return format!(
            "Held up: {} waited up to {} behind {holder}, for {lock}.",
            counted(it.waiters, "thread", "threads"),
            it.length
        );
    }
    let link = |member: &Member| {
        format!("{} waits for {}", name(&culprit(profile, &member.who)), name(awaited(member)))
    };
    let mut links = Vec::from_iter(it.members.iter().take(NAMED_MEMBERS).map(link));
    links.extend(
        (it.members.len() > NAMED_MEMBERS)
            .then(|| format!("and so on, through {} threads", it.members.len())),
    );
    format!("Deadlock: {}.", links.join("; "))
}

pub fn throttling(profile: &Profile) -> Option<String> {
    const NAMED_CGROUPS: usize = 3;
    let samples = || profile.samples.iter().filter(|it| it.context.is_throttled);
    let time: Nanos = samples().map(|it| it.tally.total_ns).sum();
    let percent = Some(time.percent_of(profile.total())).filter(|&it| it >= NOTABLE_PERCENT)?;
    // Beside version 1 cgroups, every thread may be in the root of version 2, which has no quota.
    let cgroups = samples().filter_map(|it| profile.thread_of(it)?.cgroup.as_deref());
    let cgroups = BTreeSet::from_iter(cgroups.filter(|&path| path != "/"));
    let named = Vec::from_iter(cgroups.into_iter().take(NAMED_CGROUPS)).join(", ");
    let place = if named.is_empty() { named } else { format!(" in {named}") };
    Some(text::printable(&format!(
        "Throttled: threads{place} could not run for {time} ({percent:.0}% of the time), because their cgroup had used up its CPU \
         quota. Raise cpu.max, or cpu.cfs_quota_us."
    )))
}

pub fn idleness(profile: &Profile) -> Option<String> {
    let idle = profile.samples.iter().filter(|it| it.context.is_idle);
    let time =
        Some(idle.map(|it| it.tally.total_ns).sum()).filter(|&time: &Nanos| time > Nanos::ZERO)?;
    let percent = time.percent_of(profile.total());
    Some(format!(
        "Idle: {time} ({percent:.0}%) was spent waiting for work. --no-idle leaves that out."
    ))
}
