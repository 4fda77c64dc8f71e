//! What the backend needs from the machine. `check` and `xprof doctor` ask the same questions.

use std::path::PathBuf;

use xprof_core::{Failure, Finding, LockScope, Nanos, Plan, Request, SocketFamily, Verdict};
use xprof_script_capture::{privileges, trial_request};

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

#[cfg(target_os = "freebsd")]
fn surroundings() -> Result<String, Failure> {
    if xprof_host::machine::is_jailed() {
        let fix = "run xprof on the jail's host, where its processes can be traced too";
        return Err(Failure::new("DTrace does not work inside a jail", fix));
    }
    Ok(match xprof_host::machine::has_module("dtraceall") {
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

#[cfg(target_os = "macos")]
fn surroundings() -> Result<String, Failure> {
    Err(Failure::new("xprof has no scripts for this system's DTrace", "trace on Linux or FreeBSD"))
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn check(request: &Request) -> Result<(), Failure> {
    tracer().and(privileges("DTrace")).and(surroundings())?;
    #[cfg(target_os = "linux")]
    xprof_script_capture::functions_at_risk(&request.target, "DTrace")?;
    Ok(())
}

fn try_out(plan: Plan) -> Result<String, Failure> {
    let name = plan.name();
    crate::start(trial_request(plan))?.stop(&|| false)?;
    Ok(format!("the script for {name} compiles and runs"))
}

pub fn diagnose() -> Vec<Finding> {
    let mut findings = vec![
        Finding::of("dtrace", tracer().map(|path| path.display().to_string()), Verdict::Broken),
        Finding::of("privileges", privileges("DTrace"), Verdict::Broken),
        Finding::of("system", surroundings(), Verdict::Broken),
    ];
    let min_ns = Nanos::ZERO;
    if !findings.iter().any(Finding::is_broken) {
        findings.push(Finding::of(
            "probes",
            try_out(Plan::Wall { hz: 1, min_ns }),
            Verdict::Broken,
        ));
    }
    if !findings.iter().any(Finding::is_broken) {
        let (scope, families) = (LockScope::Both, vec![SocketFamily::Unix, SocketFamily::Tcp]);
        let locks = Plan::LockWait { scope, functions: Vec::new(), idle: false, min_ns };
        let queues = Plan::AcceptLatency { families, port: None, path: None, hz: None, min_ns };
        findings.push(Finding::of("lock probes", try_out(locks), Verdict::Limited));
        findings.push(Finding::of("queue probes", try_out(queues), Verdict::Limited));
    }
    findings
}
