//! What xprof says of its own work: how whole the stacks are, what was lost, and what the trace cost.

use xprof_core::{Loss, LossKind, Nanos, Profile};

use super::{cost, unnamed};

/// A loss of less of the time than this gets advice only with `-v`.
const NOTABLE_PERCENT: f64 = 1.0;

/// Rounded down, so that 100% means all.
fn floor_percent(percent: f64) -> String {
    format!("{:.1}%", (percent * 10.0).floor() / 10.0)
}

/// None for an import: another tool's stacks may be broken without a mark.
pub fn wholeness(profile: &Profile, is_verbose: bool) -> Option<String> {
    let (quality, walks) = (profile.quality(), profile.run.walks);
    if quality.all == Nanos::ZERO || profile.run.source.is_import() {
        return None;
    }
    let whole = floor_percent(quality.whole.percent_of(quality.all));
    let mut line = format!("Whole stacks: {whole} of the time");
    let walked = walks.in_kernel.saturating_add(walks.copied);
    if walked > 0 && is_verbose {
        let share = floor_percent(100.0 * walks.in_kernel as f64 / walked as f64);
        let were = if walked == 1 { "was" } else { "were" };
        line += &format!("; {share} of {walked} {were} walked in the kernel");
    }
    Some(line + if profile.losses.is_empty() { ". Nothing was lost." } else { "." })
}

fn loss_lines(profile: &Profile, loss: &Loss, is_verbose: bool) -> Vec<String> {
    let was_asked_for = matches!(loss.kind, LossKind::Idle | LossKind::BelowMinimum);
    let is_slight =
        loss.total_ns > Nanos::ZERO && loss.total_ns.percent_of(profile.total()) < NOTABLE_PERCENT;
    // Nearly every trace has a thread that ran too briefly to be sampled. Its time is in the totals.
    if loss.kind == LossKind::Unsampled && is_slight && !is_verbose {
        return Vec::new();
    }
    let has_advice = is_verbose || profile.samples.is_empty() || !(was_asked_for || is_slight);
    let advice = has_advice.then(|| format!("    advice: {}", loss.kind.explain().1));
    [format!("  {loss}")].into_iter().chain(advice).collect()
}

/// One line, unless something is missing or the trace was dear.
pub fn lines(profile: &Profile, is_verbose: bool) -> Vec<String> {
    let run = &profile.run;
    let brief_cost = run.cost.filter(|cost| cost.probes.is_some() && !is_verbose);
    let brief_cost = brief_cost.map(|cost| format!("Cost: {} of CPU.", cost.total()));
    let first =
        Vec::from_iter(wholeness(profile, is_verbose).into_iter().chain(brief_cost)).join(" ");
    let mut lines = Vec::from_iter((!first.is_empty()).then_some(first));
    lines.extend(profile.losses.iter().flat_map(|loss| loss_lines(profile, loss, is_verbose)));
    lines.extend(if is_verbose {
        unnamed::lines(profile)
    } else {
        Vec::from_iter(unnamed::in_one_line(profile))
    });
    lines.extend(
        cost::sampling(profile)
            .filter(|_| is_verbose || run.sampling.is_some_and(|it| it.skipped > 0)),
    );
    lines.extend(cost::statement(profile).filter(|_| is_verbose));
    lines.extend(cost::advice(run).map(|advice| format!("    advice: {advice}")));
    lines
}
