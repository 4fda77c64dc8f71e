//! Whole stacks in the summary: the largest, and those of deadlocks and holders.

use xprof_core::{FrameKind, Nanos, StackId, Standstill, Tally, counted};

use super::tables::LEAST_PERCENT;
use crate::findings::{Findings, Places};
use crate::fold::{Line, fold, labels, roots};
use crate::functions::is_scheduler;
use crate::{View, culprits, text};

/// Of the program's own frames and those above them.
const SHOWN_CALLERS: usize = 8;
/// Beside all deadlocks.
const SHOWN_HOLDERS: usize = 3;

/// Innermost first. Between the leaf and the call that the program made, frames are left out, so that
/// the program's own function is always in sight.
fn stack_lines(places: &Places, stack: StackId, width: usize) -> Vec<String> {
    let (ids, place) = (places.ids(stack), places.of_wait(stack, None));
    let user = ids.iter().take_while(|&&id| places.frame(id).kind != FrameKind::Kernel).count();
    let name = |&id| text::short_name(&places.frame(id).name);
    let kernel = ids[user..].iter().rev().skip_while(|&&id| is_scheduler(places.frame(id)));
    let kernel = Vec::from_iter(kernel.map(name)).join(" < ");

    let call = place.function.map_or(user, |_| user.min(place.depth + 2));
    let inner = match &ids[call..user] {
        [_, _, .., leaf] => vec![name(leaf), "…".into()],
        few => few.iter().rev().map(name).collect(),
    };
    let outer = ids[..call].iter().rev().take(SHOWN_CALLERS).map(name);
    let names = Vec::from_iter(
        inner.into_iter().chain(outer).chain((call > SHOWN_CALLERS).then(|| "…".into())),
    );

    let kernel = (!kernel.is_empty())
        .then(|| text::shortened(&format!("    kernel: {kernel}"), Some(width)));
    let user = (!names.is_empty())
        .then(|| text::wrapped("      user: ", &names.join(" < "), &" ".repeat(12), width));
    kernel.into_iter().chain(user.into_iter().flatten()).collect()
}

/// A paragraph for each, with the stacks of a deadlock's members or of the holder.
pub fn standstills(findings: &Findings, width: usize) -> Vec<Vec<String>> {
    let (places, all) = (&findings.places, &findings.profile.standstills);
    let paragraph = |it: &Standstill| {
        let mut lines = vec![match findings.is_grave(it) {
            true => "Who waits for whom:".into(),
            false => culprits::standstill(places, it, str::to_owned),
        }];
        for (at, member) in it.members.iter().enumerate() {
            let (who, is_last) = (culprits::who(&member.who), at + 1 == it.members.len());
            lines.push(match is_last && !it.is_deadlock {
                true => format!("  {who} holds it"),
                false => format!("  {who} waits for {}", culprits::awaited(member)),
            });
            if is_last || it.is_deadlock {
                lines.extend(stack_lines(places, member.who.stack, width));
            }
        }
        lines
    };
    let deadlocks = all.iter().filter(|it| it.is_deadlock).count();
    all.iter().take(deadlocks + SHOWN_HOLDERS).map(paragraph).collect()
}

/// Without `-v`, the stacks that are set aside come last, and only the largest of them unless there is little else.
pub fn largest(findings: &Findings, view: &View, most: usize) -> Vec<String> {
    let Findings { profile, measure, places, classes, .. } = findings;
    let amount = |tally: &Tally| Nanos(measure.exact(tally));
    let total = Nanos(measure.sum(profile.samples.iter().map(|it| &it.tally)));
    let ranks_all_alike = view.is_verbose || findings.rest().is_some();
    let (mut groups, mut rest, mut others) =
        ([Vec::<Line>::new(), Vec::new()], Tally::default(), 0);
    for line in fold(profile, view) {
        let is_aside =
            !ranks_all_alike && line.members.iter().all(|id| classes[id.0 as usize].is_set_aside());
        let (ranked, room) = (&mut groups[usize::from(is_aside)], if is_aside { 1 } else { most });
        let is_slight =
            !view.shows_small() && amount(&line.tally).percent_of(total) < LEAST_PERCENT;
        let kept = if is_slight { ranked.len() } else { room.min(ranked.len() + 1) };
        ranked.insert(ranked.partition_point(|it| amount(&it.tally) >= amount(&line.tally)), line);
        for Line { tally, .. } in ranked.drain(kept..) {
            rest.merge(&Tally::untimed(tally.count, tally.total_ns));
            others += 1;
        }
    }
    let ranked = Vec::from_iter(groups.into_iter().flatten());
    let figures = |tally: &Tally| {
        format!("  {:>5.1}% {:>10}", amount(tally).percent_of(total), measure.total(tally.total_ns))
    };
    let mut lines = Vec::from_iter(
        (!ranked.is_empty()).then(|| "The largest stacks, innermost frame first:".into()),
    );
    for Line { sample, tally, .. } in &ranked {
        let names = [labels(sample), roots(profile, view, sample)].concat().join(" ");
        // Blame divides a connection's time among several lines.
        let is_uncounted =
            sample.handler().is_some() || tally.count == 0 && profile.run.source.is_import();
        let count = (!is_uncounted).then(|| format!("{}x", tally.count));
        let about = Vec::from_iter([names].into_iter().filter(|it| !it.is_empty()).chain(count));
        lines.push(format!("{}  {}", figures(tally), about.join(", ")).trim_end().into());
        lines.extend(stack_lines(places, sample.stack, view.columns()));
        if let Some(waker) = &sample.context.waker {
            lines.push(format!(
                "    {} {}",
                culprits::link(sample, waker),
                text::frame(&waker.process)
            ));
            if view.is_verbose || waker.pid.is_some() {
                lines.extend(stack_lines(places, waker.stack, view.columns()));
            }
        }
    }
    lines.extend((others > 0).then(|| {
        format!("{}  {}", figures(&rest), counted(others, "other stack", "other stacks"))
    }));
    lines
}
