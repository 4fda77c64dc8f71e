//! The sentences on what a trace cost, and on the stacks that it did without.

use xprof_core::{Cost, Nanos, Plan, Profile, Run, Sampling, Source, counted};

/// Taking stacks was dear if it took this much of the target's CPU time, and of one CPU.
const DEAR_PERCENT_OF_TARGET: f64 = 5.0;
const DEAR_PERCENT_OF_WINDOW: f64 = 1.0;

/// What the reader must know of the stacks, if a budget was set.
pub(crate) fn sampling(profile: &Profile) -> Option<String> {
    let Sampling { budget_ppm, waits, total_ns, skipped, skipped_ns } = profile.run.sampling?;
    if skipped == 0 {
        return Some(format!("Every wait has its own stacks, within --overhead {budget_ppm}."));
    }
    let taken = waits.saturating_sub(skipped);
    Some(format!(
        "Sampled for --overhead {budget_ppm}: {taken} of {} had stacks taken, with {:.1}% of their \
         time. The rest is divided among those stacks; each thread's totals are exact.",
        counted(waits, "wait", "waits"),
        (total_ns - skipped_ns).percent_of(total_ns),
    ))
}

pub(crate) fn statement(Profile { run, .. }: &Profile) -> Option<String> {
    let cost @ Cost { probes, own_ns, setup_ns, target_ns } = run.cost?;
    let setup = format!("Starting and naming took {setup_ns} more.");
    let Some(probes) = probes else {
        let unknown = format!("that of {} and its probes is not measured", run.backend);
        return Some(format!("Cost: {own_ns} of CPU in xprof; {unknown}. {setup}"));
    };
    let share = match target_ns.filter(|&target| target > Nanos::ZERO) {
        Some(target) => format!("beside the target's {target}"),
        None => format!("{:.1}% of one CPU", cost.total().percent_of(run.window.length_ns)),
    };
    Some(format!(
        "Cost: {} of CPU, {share}: {} taking stacks, {} timing events, {own_ns} in xprof. {setup}",
        cost.total(),
        probes.stacks_ns,
        probes.timing_ns,
    ))
}

/// How to trace more cheaply, if this trace was dear.
pub(crate) fn advice(run: &Run) -> Option<String> {
    let (cost, Source::Plan(plan)) = (run.cost?, &run.source) else { return None };
    let stacks = cost.probes?.stacks_ns;
    let share = stacks.percent_of(cost.target_ns?);
    let is_dear = share >= DEAR_PERCENT_OF_TARGET
        && stacks.percent_of(run.window.length_ns) >= DEAR_PERCENT_OF_WINDOW;
    let fix = match plan {
        Plan::OnCpu { .. } => "lower -F",
        _ if plan.times_waits()
            && !plan.finds_path()
            && plan.functions().is_empty()
            && run.sampling.is_none() =>
        {
            "--overhead 2% takes them for only some of the frequent short waits"
        }
        _ => return None,
    };
    is_dear.then(|| format!("stacks took {share:.0}% of the target's CPU time; {fix}"))
}
