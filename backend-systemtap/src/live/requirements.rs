//! What the backend needs from the machine. `check` and `xprof doctor` ask the same questions.

use std::path::{Path, PathBuf};

use xprof_core::{Backend, Failure, Finding, Nanos, Plan, Request, Target, Verdict};
use xprof_host::{machine, process};
use xprof_script_capture::{functions_at_risk, privileges, trial_request};

use super::{SystemTap, headers};

pub fn runner() -> Result<PathBuf, Failure> {
    xprof_script_driver::find("staprun").ok_or_else(|| {
        let fix = "install systemtap, or for --module only systemtap-runtime";
        Failure::new("there is no staprun on PATH", fix)
    })
}

pub fn compiler() -> Result<PathBuf, Failure> {
    xprof_script_driver::find("stap").ok_or_else(|| {
        let fix = "install systemtap. Or build the module on another machine with xprof module, and \
             give --module";
        Failure::new("there is no stap on PATH", fix)
    })
}

fn kernel() -> Result<String, Failure> {
    if !Path::new("/proc/modules").exists() || machine::sysctl("kernel/modules_disabled") == Some(1)
    {
        let cause = "SystemTap needs to load a module, which this kernel does not allow";
        return Err(Failure::new(cause, "use --backend ebpf"));
    }
    if !process::has_machines_pids() {
        let cause = "SystemTap numbers processes as the machine does, and this is a container";
        return Err(Failure::new(cause, "run xprof outside it, or use --backend ebpf"));
    }
    Ok("loads modules".into())
}

pub fn functions(target: &Target) -> Result<(), Failure> {
    functions_at_risk(target, "SystemTap")
}

pub fn check(request: &Request, is_built: bool) -> Result<(), Failure> {
    runner().and(privileges("SystemTap"))?;
    if !is_built {
        compiler().and(headers::find(request.host.kernel.as_ref()))?;
    }
    request.plan.hz().map_or(Ok(()), machine::check_sample_rate)?;
    kernel().and(functions(&request.target))
}

pub fn diagnose(backend: &SystemTap) -> Vec<Finding> {
    let shown = |path: PathBuf| path.display().to_string();
    let mut findings = vec![
        Finding::of("staprun", runner().map(shown), Verdict::Broken),
        Finding::of("privileges", privileges("SystemTap"), Verdict::Broken),
        Finding::of("kernel", kernel(), Verdict::Broken),
        Finding::of("stap", compiler().map(shown), Verdict::Limited),
        Finding::of(
            "headers",
            headers::find(machine::host().kernel.as_ref()).map(shown),
            Verdict::Limited,
        ),
    ];
    if findings.iter().all(|finding| matches!(finding.verdict, Verdict::Works(_))) {
        let request = trial_request(Plan::Wall { hz: 997, min_ns: Nanos::ZERO });
        let ran = backend.start(request).and_then(|mut capture| capture.stop(&|| false));
        let works = |()| "the script for wall compiles and runs".into();
        findings.push(Finding::of("probes", ran.map(works), Verdict::Broken));
    }
    findings
}
