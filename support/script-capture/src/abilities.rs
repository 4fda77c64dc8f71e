//! The options that neither script tracer can honour.

use xprof_core::{Failure, Plan, Request};

use crate::Os;

/// One tracer's reasons for refusing them.
pub struct Limits {
    pub tracer: &'static str,
    pub no_cgroups: &'static str,
    pub no_overhead: &'static str,
    pub no_queries: &'static str,
    pub no_queue_blame: &'static str,
    pub highest_hz: Option<u32>,
}

/// Whether `--function NAME` can stand in a probe's name as it is.
fn is_symbol_pattern(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.*?".contains(&byte))
}

impl Limits {
    pub fn refusal(&self, os: Os, what: &str, why: &str, fix: &str) -> Failure {
        let other = if os == Os::Linux { ", or use --backend ebpf" } else { "" };
        Failure::new(format!("{} cannot do {what}: {why}", self.tracer), format!("{fix}{other}"))
    }

    /// Refuses, by name, an option that cannot be honoured.
    pub fn check(&self, request: &Request, os: Os) -> Result<(), Failure> {
        let Request { plan, detail, target, every, .. } = request;
        let refuse = |what: &str, why: &str, fix: &str| Err(self.refusal(os, what, why, fix));
        if plan.finds_path() {
            return refuse(
                "xprof why",
                "its script does not print every wake-up",
                "run xprof wall --blame",
            );
        }
        if target.cgroup.is_some() {
            return refuse("--cgroup", self.no_cgroups, "select by --pid, --exec or --binary");
        }
        if detail.cgroups {
            return refuse("--group-by cgroup", self.no_cgroups, "group by pid");
        }
        if detail.budget.is_some() {
            return refuse("--overhead", self.no_overhead, "narrow the target");
        }
        if every.is_some() {
            return refuse("--every", "its script has one window", "run xprof with -d in a loop");
        }
        if detail.queries {
            return refuse("--group-by query", self.no_queries, "group by caller");
        }
        if let Some((hz, highest)) = plan.hz().zip(self.highest_hz)
            && hz > highest
        {
            let why = format!("it samples at most {highest} times a second");
            return refuse(&format!("-F {hz}"), &why, "lower -F");
        }
        if detail.blame && matches!(plan, Plan::AcceptLatency { .. }) {
            let fix = "run xprof wall on the server";
            return refuse("accept-latency --blame", self.no_queue_blame, fix);
        }
        if let Some(name) = plan.functions().iter().find(|name| !is_symbol_pattern(name)) {
            let why = "a probe's name may hold only letters, digits and _ . * ?";
            return refuse(&format!("--function {name}"), why, "give the symbol as nm shows it");
        }
        Ok(())
    }
}

/// The notices whose conditions are true.
pub fn those_that_hold<const N: usize>(all: [(bool, &str); N]) -> Vec<String> {
    all.into_iter().filter(|notice| notice.0).map(|notice| notice.1.into()).collect()
}
