//! Writes the D script for a request, from the files in `templates`.

mod literal;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xprof_core::{Detail, Failure, Nanos, Plan, Request, SocketFamily};

use crate::Os;
use crate::kind::Kind;
use crate::selection::Selection;

pub const KERNEL_FRAMES: usize = 64;
pub const USER_FRAMES: usize = 100;
/// The time between two prints.
pub const TICK: Nanos = Nanos(250_000_000);
/// Starts a capture. The version of its format follows, and then the `Header`.
pub const MAGIC: &str = "#xprof-dtrace";
pub const VERSION: u32 = 1;
/// Each is a uprobe or a breakpoint, and the compiler's time grows with them.
const MOST_PROBED: usize = 100;
/// D's compiler limits the length of a string.
const LONGEST_DESCRIPTION: usize = 200;

/// What a wait adds to its bucket beside its nanoseconds, whose sum must stay below this. A queue's
/// connections wait side by side, and so need more room.
pub fn one_wait(is_queue: bool) -> u64 {
    10u64.pow(if is_queue { 14 } else { 12 })
}

pub fn follows_switches(plan: &Plan) -> bool {
    !matches!(plan, Plan::OnCpu { .. } | Plan::AcceptLatency { .. })
}

/// Whether every wait is printed by itself, and none added up.
pub fn prints_singly(detail: Detail) -> bool {
    detail.blame || detail.timeline
}

/// What a capture says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub os: Os,
    pub plan: Plan,
    pub detail: Detail,
    pub target: String,
    pub whole_machine: bool,
}

impl Header {
    pub fn of(Request { plan, detail, target, .. }: &Request, os: Os) -> Self {
        Self {
            os,
            plan: plan.clone(),
            detail: *detail,
            target: target.to_string().chars().take(LONGEST_DESCRIPTION).collect(),
            whole_machine: target.is_whole_machine(),
        }
    }
}

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../templates/", $name, ".d"))
    };
}

pub fn write(request: &Request, selection: &Selection, os: Os) -> Result<String, Failure> {
    let plan = &request.plan;
    let is_locks = matches!(plan, Plan::LockWait { .. });
    let is_queues = matches!(plan, Plan::AcceptLatency { .. });
    let has_waits = !matches!(plan, Plan::OnCpu { .. });
    let parts = [
        (os == Os::FreeBSD, template!("freebsd")),
        (os == Os::Linux, template!("linux")),
        (true, template!("macros")),
        (true, template!("opening")),
        (plan.hz().is_some(), template!("samples")),
        (is_locks, template!("locks")),
        (follows_switches(plan), template!("switches")),
        (!plan.functions().is_empty(), template!("functions")),
        (is_queues, template!("queues")),
        (has_waits, template!("waits")),
        (true, template!("closing")),
    ];
    let source: String = parts.into_iter().filter(|part| part.0).map(|part| part.1).collect();
    let settings = json!({
        "os": os,
        "command": plan.name(),
        "header": literal::format(&format!("{MAGIC} {VERSION} {}\n", json!(Header::of(request, os)))),
        "target": target(selection),
        "duration": request.duration.map(|length| length.0.min(1 << 62)),
        "hz": plan.hz(),
        "min": plan.min().0.min(1 << 62),
        "waits": has_waits,
        "switches": follows_switches(plan),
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
        "kinds": kinds(plan),
        "kernel_frames": KERNEL_FRAMES,
        "user_frames": USER_FRAMES,
        "tick": format!("tick-{}ms", TICK.0 / 1_000_000),
        "tick_ns": TICK,
        "one_wait": one_wait(is_queues),
    });
    render(&source, &settings).map_err(|error| {
        Failure::new(format!("the D script could not be written: {error}"), "report this")
    })
}

fn render(source: &str, settings: &Value) -> Result<String, minijinja::Error> {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    let text = engine.render_str(source, Serde(settings))?;
    let paragraphs = text.split("\n\n").map(|part| part.trim_matches('\n'));
    Ok(paragraphs.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n")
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

/// Only those that the plan can meet.
fn kinds(plan: &Plan) -> Vec<(&'static str, u8)> {
    let is_used = |kind: Kind| match plan {
        Plan::AcceptLatency { .. } => kind.is_queue(),
        Plan::LockWait { .. } => !kind.is_queue() && kind != Kind::OnCpu,
        Plan::Wall { .. } => kind <= Kind::OnCpu,
        _ => kind.state().is_some(),
    };
    Kind::ALL
        .iter()
        .filter(|entry| is_used(entry.0))
        .map(|entry| (entry.1, entry.0 as u8))
        .collect()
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
