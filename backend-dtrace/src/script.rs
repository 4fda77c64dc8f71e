//! Writes the D script for a request, from the files in `templates`.

use serde_json::{Value, json};
use xprof_core::{Detail, Failure, Plan, Request, SocketFamily};
use xprof_script_capture::{Dialect, Header, Kind, Os, Selection, TICK, literal, render};

use crate::dialect::Output;

pub const KERNEL_FRAMES: usize = 64;
pub const USER_FRAMES: usize = 100;
/// Each is a uprobe or a breakpoint, and the compiler's time grows with them.
const MOST_PROBED: usize = 100;

/// What a wait adds to its bucket beside its nanoseconds, whose sum must stay below this. A queue's
/// connections wait side by side, and so need more room.
pub fn one_wait(is_queue: bool) -> u64 {
    10u64.pow(if is_queue { 14 } else { 12 })
}

/// Whether every wait is printed by itself, and none added up.
pub fn prints_singly(detail: Detail) -> bool {
    detail.blame || detail.timeline
}

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../templates/", $name, ".d"))
    };
}

/// `live` has the settings of a trace whose user frames xprof names itself.
pub fn write(
    request: &Request,
    selection: &Selection,
    os: Os,
    live: Option<Value>,
) -> Result<String, Failure> {
    let plan = &request.plan;
    let reads_memory = live.is_some() && cfg!(target_arch = "x86_64");
    let is_locks = matches!(plan, Plan::LockWait { .. });
    let is_queues = matches!(plan, Plan::AcceptLatency { .. });
    let has_waits = !matches!(plan, Plan::OnCpu { .. });
    let parts = [
        (reads_memory, template!("memory")),
        (os == Os::FreeBSD, template!("freebsd")),
        (os == Os::Linux, template!("linux")),
        (true, template!("macros")),
        (true, template!("opening")),
        (live.is_some(), template!("mappings")),
        (reads_memory && plan.times_waits(), template!("sleepers")),
        (plan.hz().is_some(), template!("samples")),
        (is_locks, template!("locks")),
        (plan.times_waits(), template!("switches")),
        (!plan.functions().is_empty(), template!("functions")),
        (is_queues, template!("queues")),
        (has_waits, template!("waits")),
        (true, template!("closing")),
    ];
    let header = json!(Header::of(request, os));
    let kinds =
        Kind::used_by(plan).filter(|entry| !matches!(entry.1, Kind::Futex | Kind::KernelLock));
    let settings = json!({
        "os": os,
        "live": live,
        "reads_memory": reads_memory,
        "command": plan.name(),
        "header": literal::format(&format!("{} {} {header}\n", Output::MAGIC, Output::VERSION)),
        "target": target(selection),
        "duration": request.duration.map(|length| length.0.min(1 << 62)),
        "hz": plan.hz(),
        "min": plan.min().0.min(1 << 62),
        "waits": has_waits,
        "switches": plan.times_waits(),
        "splits": !plan.states().is_empty(),
        "measures_cpu": matches!(plan, Plan::Wall { .. }),
        "locks": match plan {
            Plan::LockWait { scope, .. } => {
                json!({ "user": scope.has_user(), "kernel": scope.has_kernel() })
            }
            _ => Value::Null,
        },
        "whole_machine": request.target.is_whole_machine(),
        "functions": functions(plan.functions(), selection)?,
        "queues": is_queues.then(|| json!({
            "unix": plan.watches(SocketFamily::Unix),
            "tcp": plan.watches(SocketFamily::Tcp),
        })),
        "events": request.events,
        "blame": request.detail.blame,
        "singly": prints_singly(request.detail),
        "kinds": Vec::from_iter(kinds.map(|(name, kind)| (name, kind as u8))),
        "kernel_frames": KERNEL_FRAMES,
        "user_frames": USER_FRAMES,
        "tick": format!("tick-{}ms", TICK.0 / 1_000_000),
        "tick_ns": TICK,
        "one_wait": one_wait(is_queues),
    });
    render(&parts, &settings)
}

fn target(selection: &Selection) -> Value {
    let tree = selection.tree.as_ref().map(|tree| {
        json!({
            "roots": tree.roots,
            "members": selection.members,
            "held": tree.held,
            "follow": tree.follow_children,
            "adopts": tree.follow_children && !tree.held,
        })
    });
    let names: Vec<Vec<String>> = selection
        .names
        .iter()
        .map(|names| names.iter().map(|name| literal::string(name)).collect())
        .collect();
    json!({ "tree": tree, "names": names, "own_pid": selection.own_pid })
}

fn functions(names: &[String], selection: &Selection) -> Result<Value, Failure> {
    if names.is_empty() {
        return Ok(Value::Null);
    }
    let pids = &selection.probed;
    if pids.is_empty() {
        return Err(Failure::new(
            "DTrace cannot do --function here: it probes functions only in a running process",
            "start the program, and give --pid",
        ));
    }
    if pids.len() * names.len() > MOST_PROBED {
        return Err(Failure::new(
            format!("--function would need more than {MOST_PROBED} pairs of process and name"),
            "give fewer names, or --pid with --no-children",
        ));
    }
    let probes = |edge: &str| -> Vec<String> {
        let of = |pid| names.iter().map(move |name| format!("pid{pid}:a.out:{name}:{edge}"));
        pids.iter().flat_map(of).collect()
    };
    Ok(json!({ "entries": probes("entry"), "returns": probes("return") }))
}
