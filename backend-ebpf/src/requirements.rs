//! What the backend needs from the machine. `check` and `xprof doctor` ask the same questions.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use xprof_core::{
    Detail, Failure, Finding, LockScope, Nanos, Pid, Plan, Request, SocketFamily, Target, Tree,
    Verdict,
};
use xprof_host::{cgroup, machine, process};
use xprof_symbols::functions::is_go;

use crate::capture::EbpfCapture;
use crate::loader::kernel_types::{self, PATH as BTF};
use crate::privileges;
use crate::queue_hooks::Hooks;
use crate::settings::KEPT_NAME_BYTES;
use crate::sys::PAGE_BYTES;

/// What the probes need, by names in the kernel's BTF. Linux 6.1 has all, and distributions carry them back.
pub const FEATURES: [(&str, &str); 2] =
    [("bpf_loop", "loops in BPF"), ("bpf_mem_alloc", "BPF's own allocator")];
const UPROBES: &str = "/sys/bus/event_source/devices/uprobe";
pub const ALL_CALLS_PAY: &str = "Every system call of the machine passes a probe, because neither kernel \
     functions nor the tracepoints of single calls can be hooked";

/// None if it lacks nothing, or has no BTF to tell by.
fn lacking_feature() -> Option<&'static str> {
    let ids = &kernel_types::get().ok()?.ids;
    FEATURES.into_iter().find(|feature| !ids.contains_key(feature.0)).map(|feature| feature.1)
}

fn kernel() -> Verdict {
    let host = machine::host();
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        let cause = format!("the eBPF backend has no probes for {}", host.arch);
        return Verdict::Broken(Failure::new(cause, "trace on an x86-64 or arm64 machine"));
    }
    if machine::page_bytes() != PAGE_BYTES {
        let cause =
            format!("the eBPF backend needs 4 KiB pages, not {} KiB", machine::page_bytes() / 1024);
        return Verdict::Broken(Failure::new(
            cause,
            "boot a kernel built with CONFIG_ARM64_4K_PAGES",
        ));
    }
    if let Some(feature) = lacking_feature() {
        let cause =
            format!("Linux {} is too old for the eBPF backend: it lacks {feature}", host.kernel);
        let fix = "boot Linux 6.1 or newer, or a kernel with its BPF, or install systemtap for xprof to use";
        return Verdict::Broken(Failure::new(cause, fix));
    }
    Verdict::Works(format!("Linux {} on {}", host.kernel, host.arch))
}

fn btf() -> Verdict {
    if Path::new(BTF).exists() {
        return Verdict::Works(BTF.into());
    }
    Verdict::Broken(Failure::new(
        format!("the kernel's type information (BTF) is missing: there is no {BTF}"),
        "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as distributions' are; in a container, mount /sys",
    ))
}

fn proc() -> Verdict {
    if process::proc_is_ours() {
        return Verdict::Works("shows this pid namespace".into());
    }
    let cause = "/proc is missing, or belongs to another pid namespace";
    Verdict::Broken(Failure::new(cause, "mount one: unshare --mount-proc xprof ..."))
}

fn kernel_symbols() -> Verdict {
    // The first few symbols are at address zero on some kernels; functions never are.
    let lines =
        File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::new(file).lines());
    let function = lines.map_while(Result::ok).find(|line| line.contains(" T "));
    if function.is_some_and(|line| !line.starts_with("00000000")) {
        return Verdict::Works("/proc/kallsyms".into());
    }
    let cause = "kernel frames have no names, because /proc/kallsyms hides their addresses";
    Verdict::Limited(Failure::new(cause, privileges::for_kernel_symbols()))
}

fn cgroups() -> Verdict {
    let cause = "--cgroup and --group-by cgroup need the version 2 hierarchy, which is not mounted";
    let missing = || Verdict::Limited(Failure::new(cause, "mount -t cgroup2 none FOLDER"));
    cgroup::mount_point().map_or_else(missing, |path| Verdict::Works(path.display().to_string()))
}

fn uprobes(is_all_go: bool) -> Verdict {
    if !cfg!(target_arch = "x86_64") && !is_all_go {
        let cause = "--function finds the ends of calls only in x86-64 code and in Go programs";
        return Verdict::Limited(Failure::new(cause, "leave it out, and use xprof wall"));
    }
    if Path::new(UPROBES).exists() {
        return Verdict::Works(UPROBES.into());
    }
    let cause = format!("--function needs uprobes, and there is no {UPROBES}");
    Verdict::Limited(Failure::new(cause, "boot a kernel built with CONFIG_UPROBE_EVENTS=y"))
}

fn basics() -> Vec<Finding> {
    let topics = [
        ("kernel", kernel()),
        ("BTF", btf()),
        ("privileges", privileges::to_trace()),
        ("other users", privileges::to_read_others()),
        ("/proc", proc()),
        ("kernel symbols", kernel_symbols()),
    ];
    topics.into_iter().map(|(topic, verdict)| Finding { topic, verdict }).collect()
}

/// What will be less than exact, or why the request cannot be served at all.
pub fn shortcomings(Request { plan, target, .. }: &Request) -> Result<Vec<String>, Failure> {
    let mut notices = Vec::new();
    for finding in basics() {
        match finding.verdict {
            Verdict::Works(_) => {}
            Verdict::Limited(failure) => {
                notices.push(format!("{}; {}.", failure.cause, failure.fix))
            }
            Verdict::Broken(failure) => return Err(failure),
        }
    }
    if !plan.functions().is_empty()
        && let Verdict::Limited(failure) = uprobes(target.programs.iter().all(is_go))
    {
        return Err(failure);
    }
    if let Some(go) = target.programs.iter().find(|it| plan.finds_path() && is_go(it)) {
        let cause =
            format!("{} is a Go program, and why follows threads rather than goroutines", go.name);
        return Err(Failure::new(cause, "use xprof lockwait --function, or --blame --idle"));
    }
    plan.hz().map_or(Ok(()), machine::check_sample_rate)?;
    if let Some(name) = target.exec.as_ref().filter(|name| name.len() > KEPT_NAME_BYTES) {
        let kept = String::from_utf8_lossy(&name[..KEPT_NAME_BYTES]);
        notices.push(format!(
            "The kernel keeps {KEPT_NAME_BYTES} bytes of a name, so every name that starts with {kept} matches."
        ));
    }
    Ok(notices)
}

/// xprof never traces itself, so this attaches every hook of the plan and traces nothing.
fn try_out(plan: Plan) -> Result<EbpfCapture, Failure> {
    let own = Tree { roots: vec![Pid(std::process::id())], follow_children: false, held: false };
    let target = Target { tree: Some(own), exec: Some(b"xprof".into()), ..Target::default() };
    let detail = Detail { blame: !matches!(plan, Plan::Wall { .. }), ..Detail::default() };
    let host = machine::host();
    EbpfCapture::start(Request::new(plan, detail, target, host))
}

fn ready(what: &str) -> Verdict {
    Verdict::Works(format!("load and attach: {what} are ready"))
}

fn queue_probes() -> Verdict {
    let families = vec![SocketFamily::Unix, SocketFamily::Tcp];
    let plan =
        Plan::AcceptLatency { families, port: None, path: None, hz: Some(1), min_ns: Nanos::ZERO };
    match try_out(plan).map(|capture| capture.queue_hooks) {
        Ok(Some(Hooks::Functions)) => {
            Verdict::Works("accept-latency hooks kernel functions".into())
        }
        Ok(Some(Hooks::OwnCalls)) => Verdict::Works(
            "accept-latency hooks system calls, since BPF may not attach to kernel functions"
                .into(),
        ),
        Ok(_) => Verdict::Limited(Failure::new(
            ALL_CALLS_PAY,
            "run with CAP_SYS_ADMIN or mount tracefs, on a kernel built with CONFIG_FTRACE_SYSCALLS=y",
        )),
        Err(failure) => Verdict::Limited(failure),
    }
}

pub fn diagnose() -> Vec<Finding> {
    let mut findings = basics();
    findings.push(Finding { topic: "cgroups", verdict: cgroups() });
    if !findings.iter().any(Finding::is_broken) {
        let wall = Plan::Wall { hz: 1, min_ns: Nanos::ZERO };
        let verdict =
            try_out(wall).map_or_else(Verdict::Broken, |_| ready("oncpu, offcpu and wall"));
        findings.push(Finding { topic: "probes", verdict });
        let lockwait = Plan::LockWait {
            scope: LockScope::Both,
            functions: Vec::new(),
            idle: false,
            min_ns: Nanos::ZERO,
        };
        let verdict =
            try_out(lockwait).map_or_else(Verdict::Limited, |_| ready("lockwait and --blame"));
        findings.push(Finding { topic: "lock probes", verdict });
        findings.push(Finding { topic: "queue probes", verdict: queue_probes() });
        let verdict = match uprobes(false) {
            works @ Verdict::Works(_) => privileges::for_uprobes().map_or(works, Verdict::Limited),
            lacking => lacking,
        };
        findings.push(Finding { topic: "uprobes", verdict });
    }
    findings
}
