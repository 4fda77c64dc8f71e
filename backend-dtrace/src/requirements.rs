//! What the backend needs from the machine. `check` and `xprof doctor` ask the same questions.

use std::path::PathBuf;

use xprof_core::{
    Detail, Failure, Finding, LockScope, Nanos, Pid, Plan, Request, SocketFamily, Target, Tree,
    Verdict,
};
use xprof_host::{machine, user};

use crate::{NAME, Os};

pub fn tracer() -> Result<PathBuf, Failure> {
    xprof_script_driver::find(NAME).ok_or_else(|| {
        let fix = match Os::THIS {
            Os::FreeBSD => "put /usr/sbin on PATH; a system built WITHOUT_CDDL has no DTrace",
            Os::Linux => "install Oracle's DTrace (the package dtrace), or use --backend ebpf",
        };
        Failure::new("there is no dtrace on PATH", fix)
    })
}

fn privileges() -> Result<String, Failure> {
    match user::is_root() {
        true => Ok("root".into()),
        false => Err(Failure::new(
            "DTrace needs root privileges, which this process lacks",
            "run the same command as root, or with sudo",
        )),
    }
}

#[cfg(target_os = "freebsd")]
fn surroundings() -> Result<String, Failure> {
    if machine::is_jailed() {
        let fix = "run xprof on the jail's host, where its processes can be traced too";
        return Err(Failure::new("DTrace does not work inside a jail", fix));
    }
    Ok(match machine::has_module("dtraceall") {
        true => "the kernel has DTrace's modules".into(),
        false => "dtrace loads its kernel modules at first use".into(),
    })
}

#[cfg(target_os = "linux")]
fn surroundings() -> Result<String, Failure> {
    match xprof_host::process::has_machines_pids() {
        true => Ok("process numbers are the machine's".into()),
        false => Err(Failure::new(
            "DTrace numbers processes as the machine does, and this is a container",
            "run xprof outside it, or use --backend ebpf",
        )),
    }
}

/// Linux's probes of a return replace the return address.
#[cfg(target_os = "linux")]
fn functions(target: &Target) -> Result<(), Failure> {
    let at_risk = target
        .programs
        .iter()
        .find(|program| xprof_symbols::functions::reads_return_addresses(program));
    at_risk.map_or(Ok(()), |program| {
        let cause = format!(
            "DTrace cannot do --function on {}: probing returns can crash Go, and code that throws",
            program.name
        );
        Err(Failure::new(cause, "use --backend ebpf"))
    })
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn check(request: &Request) -> Result<(), Failure> {
    tracer().and(privileges()).and(surroundings())?;
    #[cfg(target_os = "linux")]
    functions(&request.target)?;
    Ok(())
}

/// Traces nothing but a name that no process has, below xprof.
fn try_out(plan: Plan) -> Result<String, Failure> {
    let own = Tree { roots: vec![Pid(std::process::id())], follow_children: true, held: false };
    let target =
        Target { tree: Some(own), exec: Some(b"xprof doctor".into()), ..Target::default() };
    let (name, detail, host) = (plan.name(), Detail::default(), machine::host());
    let request = Request { plan, detail, target, duration: None, events: false, host };
    crate::start(request)?.stop(&|| false)?;
    Ok(format!("the script for {name} compiles and runs"))
}

pub fn diagnose() -> Vec<Finding> {
    let finding = |topic, result: Result<String, Failure>, failed: fn(Failure) -> Verdict| {
        Finding { topic, verdict: result.map_or_else(failed, Verdict::Works) }
    };
    let mut findings = vec![
        finding("dtrace", tracer().map(|path| path.display().to_string()), Verdict::Broken),
        finding("privileges", privileges(), Verdict::Broken),
        finding("system", surroundings(), Verdict::Broken),
    ];
    let min_ns = Nanos::ZERO;
    if !findings.iter().any(Finding::is_broken) {
        findings.push(finding("probes", try_out(Plan::Wall { hz: 1, min_ns }), Verdict::Broken));
    }
    if !findings.iter().any(Finding::is_broken) {
        let (scope, families) = (LockScope::Both, vec![SocketFamily::Unix, SocketFamily::Tcp]);
        let locks = Plan::LockWait { scope, functions: Vec::new(), idle: false, min_ns };
        let queues = Plan::AcceptLatency { families, port: None, path: None, hz: None, min_ns };
        findings.push(finding("lock probes", try_out(locks), Verdict::Limited));
        findings.push(finding("queue probes", try_out(queues), Verdict::Limited));
    }
    findings
}
