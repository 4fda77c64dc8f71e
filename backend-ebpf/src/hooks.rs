//! Which probes a request needs, and where they go.

use std::fs::File;

use xprof_core::{Failure, Plan, Request};
use xprof_symbols::functions::{self, Function};

use crate::abi;
use crate::control::Control;
use crate::loader::Placed;
use crate::probes::Probes;

/// The kernel takes up to a tenth of a second to remove each.
const MOST_UPROBES: usize = 300;

pub fn find_functions(
    request: &Request,
    notices: &mut Vec<String>,
) -> Result<Vec<Function>, Failure> {
    if request.plan.functions().is_empty() {
        return Ok(Vec::new());
    }
    let found = functions::find(
        &request.target.programs,
        request.plan.functions(),
        &request.debug_folders,
        notices,
    )?;
    let probes: usize =
        found.iter().map(|function| 1 + function.returns.len() + function.departures.len()).sum();
    if probes > MOST_UPROBES {
        let cause = format!(
            "--function matches {}, for {probes} probes; the limit is {MOST_UPROBES}",
            xprof_core::counted(found.len() as u64, "function", "functions")
        );
        return Err(Failure::new(cause, "use a narrower pattern"));
    }
    Ok(found)
}

/// These follow the target's processes, and so come before the sweeps that find those.
pub const LIFE_CYCLE: [Placed; 3] = [
    ("xprof_free", "sched_process_free"),
    ("xprof_fork", "sched_wakeup_new"),
    ("xprof_exec", "sched_process_exec"),
];

/// Every wake-up of the machine pays for these, so they are attached only once they are asked for: see wakeups.h.
pub const ON_REQUEST: [(u32, Placed); 2] = [
    (abi::HOOK_WAKEUP, ("xprof_wakeup", "sched_wakeup")),
    (abi::HOOK_WAKING, ("xprof_waking", "sched_waking")),
];

pub fn follows_switches(Request { plan, detail, .. }: &Request) -> bool {
    match plan {
        Plan::OnCpu { .. } => false,
        Plan::AcceptLatency { .. } => detail.blame,
        _ => true,
    }
}

/// The other programs that a trace cannot do without.
pub fn tracepoints(request: &Request, watch: u32) -> Vec<Placed> {
    let (target, follows_switches) = (&request.target, follows_switches(request));
    let wants_kernel_locks = watch & abi::WATCH_KERNEL_LOCKS != 0;
    let for_waits = [
        ("xprof_switch", "sched_switch", true),
        ("xprof_cgroup", "cgroup_attach_task", target.cgroup.is_some()),
        ("xprof_rename", "task_rename", target.exec.is_some()),
        ("xprof_contend", "contention_begin", wants_kernel_locks),
        ("xprof_acquire", "contention_end", wants_kernel_locks),
    ];
    let needed = for_waits.into_iter().filter(|&(_, _, is_needed)| follows_switches && is_needed);
    needed.map(|(program, tracepoint, _)| (program, tracepoint)).collect()
}

/// What the trace will load as it starts, with what takes longest first.
pub fn to_preload(request: &Request, watch: u32) -> Vec<Placed> {
    let mut programs = tracepoints(request, watch);
    programs.extend(request.plan.period().map(|_| ("xprof_sample", "")));
    programs.push(("xprof_adopt", "task"));
    programs
}

/// Attaches the programs that have been asked for and are not there yet.
pub fn attach_requested(probes: &mut Probes, control: &Control) -> Result<(), Failure> {
    let missing = control.take_hook_requests();
    for (hook, (program, tracepoint)) in ON_REQUEST.into_iter().filter(|it| missing & it.0 != 0) {
        probes.hook(program, tracepoint)?;
        control.note_hook(hook);
    }
    Ok(())
}

/// The returns come first, so that no call is seen to begin and not to end.
pub fn place_in_go(
    probes: &mut Probes,
    file: &File,
    (entry, returns): (u64, &[u64]),
    cookie: u64,
    name: &str,
) -> Result<(), Failure> {
    returns
        .iter()
        .try_for_each(|&offset| probes.place("xprof_go_return", file, offset, cookie, name))?;
    probes.place("xprof_go_call", file, entry, cookie, name)
}

pub fn attach(
    probes: &mut Probes,
    request: &Request,
    watch: u32,
    functions: &[Function],
    notices: &mut Vec<String>,
) -> Result<(), Failure> {
    let target = &request.target;
    for (program, tracepoint) in tracepoints(request, watch) {
        match probes.hook(program, tracepoint) {
            // A distribution may have carried BPF back without these tracepoints.
            Err(failure) if tracepoint == "contention_begin" && request.plan.locks().has_user() => {
                notices.push(format!("Kernel locks are missing: xprof {}.", failure.cause));
                break;
            }
            hooked => hooked?,
        }
    }
    for (number, function) in (0..).zip(functions) {
        let file = &target.programs[function.program].file;
        if function.go_address.is_some() {
            place_in_go(probes, file, (function.entry, &function.returns), number, &function.name)?;
            continue;
        }
        let is_jumped_to = functions.iter().any(|other| {
            other.program == function.program && other.jumps_to.contains(&function.entry)
        });
        let cookie = number | u64::from(is_jumped_to) << abi::COOKIE_JUMPED_TO_BIT;
        let returns = function.returns.iter().map(|&offset| ("xprof_return", offset));
        let departures = function.departures.iter().map(|&offset| ("xprof_returned", offset));
        for (program, offset) in returns.chain(departures).chain([("xprof_call", function.entry)]) {
            probes.place(program, file, offset, cookie, &function.name)?;
        }
    }
    Ok(())
}
