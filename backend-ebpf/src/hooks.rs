//! Which probes a request needs, and where they go.

use std::fs::File;

use xprof_core::{Failure, Plan, Request};
use xprof_symbols::functions::{self, Function};

use crate::abi;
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

/// The programs that a trace cannot do without, each with its tracepoint.
pub fn tracepoints(request: &Request, watch: u32) -> Vec<(&'static str, &'static str)> {
    let Request { plan, target, detail, .. } = request;
    let follows_switches = match plan {
        Plan::OnCpu { .. } => false,
        Plan::AcceptLatency { .. } => detail.blame,
        _ => true,
    };
    let wants_wakers = watch & abi::WATCH_WAKERS != 0;
    let wants_kernel_locks = watch & abi::WATCH_KERNEL_LOCKS != 0;
    let mut hooks = vec![
        ("xprof_free", "sched_process_free"),
        ("xprof_fork", "sched_wakeup_new"),
        ("xprof_exec", "sched_process_exec"),
    ];
    let for_waits = [
        ("xprof_switch", "sched_switch", true),
        ("xprof_wakeup", "sched_wakeup", wants_wakers || !plan.states().is_empty()),
        ("xprof_waking", "sched_waking", wants_wakers || watch & abi::WATCH_OBJECTS != 0),
        ("xprof_cgroup", "cgroup_attach_task", target.cgroup.is_some()),
        ("xprof_rename", "task_rename", target.exec.is_some()),
        ("xprof_contend", "contention_begin", wants_kernel_locks),
        ("xprof_acquire", "contention_end", wants_kernel_locks),
    ];
    let needed = for_waits.into_iter().filter(|&(_, _, is_needed)| follows_switches && is_needed);
    hooks.extend(needed.map(|(program, tracepoint, _)| (program, tracepoint)));
    hooks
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
    if let Err(failure) = probes.hook("xprof_mmap", "vm_unmapped_area") {
        let effect = "Just after a dlclose, frames may be named after the library that went";
        notices.push(format!("{effect}: xprof {}.", failure.cause));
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
