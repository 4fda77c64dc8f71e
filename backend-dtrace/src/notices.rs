//! What DTrace does less well than it should, and when a user is told so.
//!
//! `xprof script` tells all that applies to its plan, since there is no result yet. A trace or a
//! capture tells only what bears on its result.

use xprof_core::{Detail, Label, Nanos, Plan, Profile, Request, Tally};
use xprof_script_capture::{Os, Selection, TICK};

use crate::script::prints_singly;

/// Beyond this share of the time, estimated extremes are worth a note.
const NOTABLE_SHARE: f64 = 0.1;

/// When a limit bears on a result.
enum Bearing {
    /// It leaves no trace in the result.
    Always,
    If(fn(&Profile) -> bool),
    /// The report counts it as a loss, with advice of its own.
    AsLoss,
}

fn has_lock(profile: &Profile, fits: impl Fn(&str) -> bool) -> bool {
    profile.samples.iter().any(|sample| matches!(&sample.label, Label::Lock(name) if fits(name)))
}

fn has_estimates(profile: &Profile) -> bool {
    let is_summed = |tally: &&Tally| tally.count > 1 && tally.max_ns < TICK;
    let tallies = profile.samples.iter().filter(|it| it.label != Label::OnCpu).map(|it| &it.tally);
    let summed = tallies.filter(is_summed).fold(Nanos::ZERO, |sum, it| sum + it.total_ns);
    summed.0 as f64 > NOTABLE_SHARE * profile.total().0 as f64
        || profile.listeners.iter().any(|it| it.tally.count > 1 && it.tally.min_ns < TICK)
}

fn has_unexplained_lock(profile: &Profile) -> bool {
    has_lock(profile, |name| name.starts_with("umtx") || name.starts_with("futex"))
}

/// A kernel lock's wait has no waker, where every other lock's has one or has lost it.
fn has_unblamed_lock(profile: &Profile) -> bool {
    profile.samples.iter().any(|it| it.context.waker.is_none())
}

fn may_have_missed_connections(profile: &Profile) -> bool {
    profile.listeners.is_empty() || profile.listeners.iter().any(|it| it.queued_before_start > 0)
}

fn may_have_multipath(profile: &Profile) -> bool {
    let mut over_tcp = profile.listeners.iter().filter(|it| it.name.starts_with("tcp:"));
    over_tcp.any(|it| it.queued_before_start > 0 && it.never_accepted > 0)
}

fn limits(plan: &Plan, detail: Detail, os: Os) -> impl Iterator<Item = (Bearing, String)> {
    use Bearing::{Always, AsLoss, If};
    let has_waits = !matches!(plan, Plan::OnCpu { .. });
    let is_queues = matches!(plan, Plan::AcceptLatency { .. });
    let is_singly = prints_singly(detail);
    let (user_locks, kernel_locks) = (plan.locks().has_user(), plan.locks().has_kernel());
    let has_functions = !plan.functions().is_empty();
    let all = [
        (
            true,
            AsLoss,
            "DTrace follows frame pointers: code without them breaks a stack, and a leaf function \
             may hide its caller.",
        ),
        (
            true,
            AsLoss,
            "DTrace names frames from the symbols of live processes, so a short-lived one may have \
             none.",
        ),
        (
            plan.times_waits(),
            AsLoss,
            "DTrace has no user stack of a thread that waits throughout the trace.",
        ),
        (
            has_waits && !is_singly,
            If(has_estimates),
            "DTrace adds up short waits by powers of two, so their extremes and percentiles are \
             estimates.",
        ),
        (
            is_singly,
            AsLoss,
            "For --blame and --timeline DTrace prints every wait, and drops some of a busy target's.",
        ),
        (
            user_locks,
            If(has_unexplained_lock),
            "DTrace knows user locks by address. A wait for a futex or a umtx may be a thread with \
             nothing to do.",
        ),
        (
            kernel_locks && os == Os::Linux,
            Always,
            "On Linux DTrace sees a kernel lock only when a thread sleeps for it uninterruptibly, \
             and without its name.",
        ),
        (
            kernel_locks && os == Os::FreeBSD && detail.blame,
            If(has_unblamed_lock),
            "lockstat does not tell who released a kernel lock.",
        ),
        (
            has_functions,
            Always,
            "For --function DTrace attaches to the processes that are running at the start, and \
             misses calls that had begun by then.",
        ),
        (
            has_functions && os == Os::Linux,
            Always,
            "Its probes of returns can crash Go, and code that throws through a timed function.",
        ),
        (
            is_queues,
            If(may_have_missed_connections),
            "DTrace sees neither overflows nor a connection that is queued throughout. A listener \
             that the target never accepts from needs --port or --path.",
        ),
        (
            is_queues && os == Os::Linux,
            If(may_have_multipath),
            "DTrace's times for connections of multipath TCP are wrong.",
        ),
    ];
    all.into_iter().filter(|limit| limit.0).map(|(_, bearing, text)| (bearing, text.into()))
}

/// For a script that xprof does not run itself.
pub fn without_snapshot(plan: &Plan) -> Option<String> {
    plan.times_waits().then(|| {
        "A script that is run by hand misses threads that wait throughout, since they fire no \
         probe."
            .into()
    })
}

pub fn for_script(Request { plan, detail, target, .. }: &Request, os: Os) -> Vec<String> {
    let all = limits(plan, *detail, os).map(|limit| limit.1);
    all.chain(Selection::notices(target, "DTrace", os)).chain(without_snapshot(plan)).collect()
}

pub fn before_trace(Request { plan, detail, target, .. }: &Request, os: Os) -> Vec<String> {
    let certain = limits(plan, *detail, os).filter(|limit| matches!(limit.0, Bearing::Always));
    certain.map(|limit| limit.1).chain(Selection::notices(target, "DTrace", os)).collect()
}

pub fn on_result(plan: &Plan, profile: &Profile, os: Os) -> Vec<String> {
    let bears = |(bearing, _): &(Bearing, String)| match bearing {
        Bearing::Always => true,
        Bearing::If(holds) => holds(profile),
        Bearing::AsLoss => false,
    };
    limits(plan, profile.run.detail, os).filter(bears).map(|limit| limit.1).collect()
}
