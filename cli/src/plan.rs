//! Turns a command's options into a plan.

use xprof_core::{Detail, LockScope, Plan, Request, SocketFamily, State, Target};
use xprof_formats::GroupBy;
use xprof_host::{binary, machine};

use crate::args::{Locks, Path, Queues, Selection, Traced, Tracing, Waits};
use crate::{Error, naming, target};

/// Primes, so that samples do not fall in step with the target's own timers.
const DEFAULT_HZ: u32 = 997;
const WHOLE_MACHINE_HZ: u32 = 99;

pub fn hz(asked: Option<u32>, target: &Target) -> u32 {
    asked.unwrap_or(if target.is_whole_machine() { WHOLE_MACHINE_HZ } else { DEFAULT_HZ })
}

fn check_pids(traced: &Traced) -> Result<(), Error> {
    let Selection { pid, command, .. } = &traced.options().target;
    if pid.is_empty() || command.is_empty() || matches!(traced, Traced::Why { .. }) {
        return Ok(());
    }
    Err(Error::usage("only xprof why takes --pid beside a command", "leave one of them out"))
}

/// For this machine.
pub fn request(traced: &Traced) -> Result<Request, Error> {
    let options = traced.options();
    check_pids(traced)?;
    let mut target = target::resolve(&options.target)?;
    let (plan, detail) = of(traced, &target)?;
    if !plan.functions().is_empty() {
        target.programs = target::programs(&options.target)?;
    }
    if plan.locks().has_user() || !plan.functions().is_empty() {
        target.launched =
            options.target.command.first().map(|it| binary::of_command(it)).unwrap_or_default();
    }
    Ok(Request {
        duration: options.duration,
        events: traced.events(),
        every: options.every,
        debug_folders: naming::debug_folders(&options.names)?,
        ..Request::new(plan, detail, target, machine::host())
    })
}

pub fn of(traced: &Traced, target: &Target) -> Result<(Plan, Detail), Error> {
    let asked = |waits: &Waits| (waits.blame, waits.timeline);
    let (plan, (blame, timeline)) = match traced {
        Traced::Oncpu { rate, .. } => {
            (Plan::OnCpu { hz: hz(rate.frequency, target) }, (false, false))
        }
        Traced::Offcpu { state, waits, .. } => (offcpu(state, waits), asked(waits)),
        Traced::Wall { rate, waits, .. } => {
            let (hz, min_ns) = (hz(rate.frequency, target), waits.min.unwrap_or_default());
            (Plan::Wall { hz, min_ns }, asked(waits))
        }
        Traced::Lockwait { locks, waits, .. } => (lockwait(locks, waits)?, asked(waits)),
        Traced::AcceptLatency { queues, .. } => {
            (accept_latency(queues, target)?, (queues.blame, queues.timeline))
        }
        Traced::Why { path, rate, options } => {
            (why(path, hz(rate.frequency, target), options)?, (true, true))
        }
    };
    let [queries, cgroups] = [GroupBy::Query, GroupBy::Cgroup]
        .map(|key| traced.options().output.group_by.contains(&key));
    if blame && traced.options().every.is_some() && matches!(plan, Plan::AcceptLatency { .. }) {
        let cause = "accept-latency divides --blame over the whole window, so it cannot do --every";
        return Err(Error::usage(cause, "leave one of them out"));
    }
    let budget = traced.options().overhead;
    if budget.is_some() && !plan.times_waits() {
        let fix =
            if plan.hz().is_some() { "lower -F instead" } else { "narrow the target instead" };
        let cause = format!("--overhead applies to offcpu, wall and lockwait, not {}", plan.name());
        return Err(Error::usage(cause, fix));
    }
    Ok((plan, Detail { blame, timeline, queries, cgroups, budget }))
}

fn why(Path { thread, function, min }: &Path, hz: u32, options: &Tracing) -> Result<Plan, Error> {
    let has_start =
        !options.target.pid.is_empty() || !options.target.command.is_empty() || thread.is_some();
    if !has_start && function.is_empty() && min.is_none() {
        return Err(Error::usage(
            "why needs a thread to start from",
            "give --pid or -- COMMAND; or --min, for the slow stretches of all threads",
        ));
    }
    if options.overhead.is_some() {
        return Err(Error::usage(
            "why needs the stack of every wait, so it cannot do --overhead",
            "narrow the target instead",
        ));
    }
    if options.every.is_some() {
        return Err(Error::usage(
            "a path may cross any moment, so why cannot do --every",
            "use --min, with which one trace can run for hours",
        ));
    }
    Ok(Plan::Why { hz, functions: function.clone(), slow_ns: *min, thread: thread.clone() })
}

fn offcpu(wanted: &[State], waits: &Waits) -> Plan {
    let states = State::ALL.into_iter().filter(|state| wanted.is_empty() || wanted.contains(state));
    Plan::OffCpu { states: states.collect(), min_ns: waits.min.unwrap_or_default() }
}

fn lockwait(locks: &Locks, waits: &Waits) -> Result<Plan, Error> {
    let scope = match (locks.kernel, locks.user) {
        (true, false) => LockScope::Kernel,
        (false, true) => LockScope::User,
        (false, false) if !locks.function.is_empty() => LockScope::Neither,
        _ => LockScope::Both,
    };
    if locks.idle && !scope.has_user() {
        return Err(Error::usage(
            "--idle applies to user locks, which are not being traced",
            "add --user, or leave --idle out",
        ));
    }
    let (functions, min_ns) = (locks.function.clone(), waits.min.unwrap_or_default());
    Ok(Plan::LockWait { scope, functions, idle: locks.idle, min_ns })
}

/// `--port` and `--path` each leave only their own family, or together both.
fn families(queues: &Queues) -> Result<Vec<SocketFamily>, Error> {
    let selected =
        [(SocketFamily::Unix, queues.path.is_some()), (SocketFamily::Tcp, queues.port.is_some())];
    let implied: Vec<_> =
        selected.iter().filter(|family| family.1).map(|family| family.0).collect();
    match queues.family {
        None if implied.is_empty() => Ok(selected.map(|family| family.0).into()),
        None => Ok(implied),
        Some(named) if implied.iter().all(|&family| family == named) => Ok(vec![named]),
        Some(_) => Err(Error::usage(
            "--port selects TCP listeners and --path unix ones, but the other family was named",
            "leave unix or tcp out",
        )),
    }
}

fn accept_latency(queues: &Queues, target: &Target) -> Result<Plan, Error> {
    Ok(Plan::AcceptLatency {
        families: families(queues)?,
        port: queues.port,
        path: queues.path.clone(),
        hz: queues.blame.then(|| hz(queues.frequency, target)),
        min_ns: queues.min.unwrap_or_default(),
    })
}
