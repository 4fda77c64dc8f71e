//! This kernel's verifier accepts every probe, with room to spare.

use std::collections::BTreeMap;

use xprof_tests::{Bracket, Sandbox, Setting, await_that, cases, kernel_version};

use crate::bpf_state::programs;

cases![Guest, Ebpf, OldGo: each_is_loaded_within_the_verifiers_budget];

#[cfg(not(target_arch = "aarch64"))]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../backend-ebpf/objects/xprof.x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../backend-ebpf/objects/xprof.aarch64.o");

/// The kernel keeps this much of a program's name.
const NAME_BYTES: usize = 15;

/// The verifier skips what a request leaves off, so these ask for all that goes together.
const WIDEST: [&str; 4] = [
    "oncpu --every 1h --group-by query",
    "wall --blame --timeline --overhead 2 --every 1h --group-by query",
    "lockwait --user --kernel --blame --timeline --overhead 2 --every 1h --group-by query",
    "accept-latency --blame",
];

/// The verifier gives up after looking at a million instructions. The rest is left for kernels that
/// prune less well. Linux 6.12 looks at more of the same program than 6.1 does.
fn budget() -> f64 {
    if kernel_version() <= [6, 1] { 120_000.0 } else { 200_000.0 }
}

/// Each of the object's programs.
fn all_programs() -> Vec<String> {
    aya_obj::Object::parse(OBJECT).unwrap().programs.into_keys().collect()
}

const ON_FUNCTIONS: [&str; 6] = [
    "xprof_tcp_listen",
    "xprof_unix_listen",
    "xprof_graft",
    "xprof_connected",
    "xprof_connecting",
    "xprof_unix_arrival",
];

fn has_a_hook_here(program: &str) -> bool {
    let (version, is_arm) = (kernel_version(), cfg!(target_arch = "aarch64"));
    match program {
        "xprof_resume" => version >= [6, 16],
        // The tracepoint's arguments changed.
        "xprof_completion" => version >= [6, 13],
        "xprof_old_completion" => version < [6, 13],
        "xprof_call" | "xprof_return" | "xprof_returned" => !is_arm,
        _ => !(ON_FUNCTIONS.contains(&program) && is_arm && version < [6, 4]),
    }
}

/// The most instructions that the verifier has looked at, by a program's name.
#[derive(Default)]
struct Work(BTreeMap<String, f64>);

impl Work {
    fn add(&mut self, sandbox: &Sandbox, wrapper: &[&str], request: &str) {
        self.add_with(sandbox, wrapper, request, &["xprof_fork"]);
    }

    /// Starts xprof, and looks at what it has loaded once the `awaited` are among that.
    fn add_with(&mut self, sandbox: &Sandbox, wrapper: &[&str], request: &str, awaited: &[&str]) {
        let words = Vec::from_iter(request.split(' ').chain(["-o", "out.json"]));
        let xprof = sandbox.wrapped(wrapper, &words);
        xprof.await_stderr("tracing");
        for &name in awaited {
            await_that(name, || programs(&xprof).iter().any(|it| it.name_as_str() == Some(name)));
        }
        for program in programs(&xprof) {
            let most = self.0.entry(program.name_as_str().unwrap().into()).or_default();
            *most = most.max(program.verified_instruction_count().unwrap().into());
        }
        xprof.signal(libc::SIGINT);
        xprof.finish().expect_status(0);
    }
}

fn each_is_loaded_within_the_verifiers_budget(sandbox: &Sandbox) {
    // One of its functions ends by jumping to a library, which takes a probe of its own.
    let (workload, function) = if cfg!(target_arch = "x86_64") {
        ("calls", " --function timed_plain --function timed_library")
    } else {
        ("portable", "")
    };
    let program = sandbox.workload(workload);
    let target = format!("--pid 1 --binary {} --exec {} --cgroup /", &*program, program.name);
    let [cpu, wall, locks, queues] = WIDEST.map(|request| format!("{request} {target}"));
    let mut work = Work::default();
    let path = format!("why --min 1s{function} {target}");
    for request in [&cpu, &wall, &(locks + function), &path, &queues] {
        work.add(sandbox, &[], request);
    }
    // These probes are loaded only when the holder of a lock is running.
    let holder = sandbox.spawn(&[&sandbox.workload("culprits"), "spinner"]);
    holder.await_stdout("stuck");
    work.add_with(
        sandbox,
        &[],
        &format!("offcpu --pid {}", holder.pid()),
        &["xprof_glimpse", "xprof_portray"],
    );
    drop(holder);
    let go = sandbox.ready(&[&sandbox.workload("go-old-stripped"), "waits"]);
    work.add(sandbox, &[], &format!("{} --function main.timedCall --pid {}", WIDEST[2], go.pid()));
    let _no_functions = Setting::change("/proc/sys/kernel/ftrace_enabled", "0");
    let _perf_events = Setting::allow_perf_events();
    work.add(sandbox, &[], &queues);
    work.add(sandbox, &Sandbox::WITHOUT_TRACEFS, &queues);

    let found = |name: &str| work.0.get(&name[..name.len().min(NAME_BYTES)]);
    let expected = Vec::from_iter(all_programs().into_iter().filter(|it| has_a_hook_here(it)));
    let missing = Vec::from_iter(expected.iter().filter(|name| found(name).is_none()));
    assert!(missing.is_empty() && !expected.is_empty(), "not loaded: {missing:?}");
    for (name, &instructions) in &work.0 {
        Bracket { least: 0.0, most: budget() }.assert_holds(name, instructions);
    }
}
