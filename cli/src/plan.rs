//! Turns a command's options into a plan.

use xprof_core::{Detail, Failure, LockScope, Plan, State, Target};
use xprof_formats::GroupBy;

use crate::args::{Locks, Rate, Tracing, Waits};
use crate::{Error, USAGE};

/// Primes, so that samples do not fall in step with the target's own timers.
const DEFAULT_HZ: u32 = 997;
const WHOLE_MACHINE_HZ: u32 = 99;

fn hz(rate: &Rate, target: &Target) -> u32 {
    rate.frequency.unwrap_or(if target.is_whole_machine() { WHOLE_MACHINE_HZ } else { DEFAULT_HZ })
}

pub fn oncpu(rate: &Rate, target: &Target) -> Plan {
    Plan::OnCpu { hz: hz(rate, target) }
}

pub fn offcpu(wanted: &[State], waits: &Waits) -> Plan {
    let states = State::ALL.into_iter().filter(|state| wanted.is_empty() || wanted.contains(state));
    Plan::OffCpu { states: states.collect(), min_ns: waits.min.unwrap_or_default() }
}

pub fn wall(rate: &Rate, waits: &Waits, target: &Target) -> Plan {
    Plan::Wall { hz: hz(rate, target), min_ns: waits.min.unwrap_or_default() }
}

pub fn lockwait(locks: &Locks, waits: &Waits) -> Result<Plan, Error> {
    let scope = match (locks.kernel, locks.user) {
        (true, false) => LockScope::Kernel,
        (false, true) => LockScope::User,
        (false, false) if !locks.function.is_empty() => LockScope::Neither,
        _ => LockScope::Both,
    };
    if locks.idle && !scope.has_user() {
        let failure = Failure::new(
            "--idle applies to user locks, which are not being traced",
            "add --user, or leave --idle out",
        );
        return Err(Error::WithStatus(failure, USAGE));
    }
    let (functions, min_ns) = (locks.function.clone(), waits.min.unwrap_or_default());
    Ok(Plan::LockWait { scope, functions, idle: locks.idle, min_ns })
}

pub fn detail(waits: &Waits, options: &Tracing) -> Detail {
    let queries = options.output.group_by.contains(&GroupBy::Query);
    Detail { blame: waits.blame, timeline: waits.timeline, queries }
}
