//! What DTrace cannot do with a request.

use xprof_core::{Failure, Request};
use xprof_script_capture::{Limits, Os};

const LIMITS: Limits = Limits {
    tracer: "DTrace",
    no_cgroups: "it knows no cgroups",
    no_overhead: "its script cannot time its own work",
    no_queries: "its script does not read PostgreSQL's memory",
    no_queue_blame: "D cannot go through a listener's threads",
    highest_hz: Some(5000),
};

/// Refuses, by name, an option that cannot be honoured.
pub fn check(request @ Request { plan, target, .. }: &Request, os: Os) -> Result<(), Failure> {
    LIMITS.check(request, os)?;
    if !plan.functions().is_empty() && target.tree.as_ref().is_some_and(|tree| tree.held) {
        let why = "it probes functions only in a process that is already running";
        let fix = "start the program, and give --pid";
        return Err(LIMITS.refusal(os, "--function with a command", why, fix));
    }
    Ok(())
}
