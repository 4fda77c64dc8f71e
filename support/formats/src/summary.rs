//! The report for people: time by state, the top stacks, and what could not be seen.

use std::cmp::Reverse;
use std::collections::HashSet;

use xprof_core::{FrameKind, Label, Loss, Nanos, Plan, Profile, StackId};

use crate::fold::{Line, fold, labels, roots};
use crate::table::table;
use crate::{GroupBy, View, listeners, text};

const TOP_STACKS: usize = 8;
const SHOWN_FRAMES: usize = 10;
/// Every wait ends in these, so they tell nothing.
const SCHEDULER: [&str; 4] = ["__schedule", "schedule", "sched_switch", "mi_switch"];

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn finish(lines: Vec<String>) -> String {
    lines.iter().map(|line| text::printable(line) + "\n").collect()
}

pub fn full(profile: &Profile, view: &View) -> String {
    let title = format!("{} of {}", profile.run.plan.quantity(), profile.run.target);
    let mut lines = vec![text::shortened(&title, view.width), headline(profile)];
    for paragraph in listeners::paragraphs(profile) {
        lines.push(String::new());
        lines.extend(paragraph);
    }
    if !profile.samples.is_empty() {
        for table in tables(profile, view) {
            lines.push(String::new());
            lines.extend(table);
        }
        lines.extend([String::new(), "Top stacks, innermost frame first:".into()]);
        lines.extend(top_stacks(profile, view));
        lines.push(String::new());
    }
    lines.extend(gaps(profile));
    lines.extend(profile.notices.iter().map(|notice| format!("note: {notice}")));
    finish(lines)
}

/// What is said on stderr beside a report in another format, less the notices already `told`.
pub fn brief(profile: &Profile, told: &[String]) -> String {
    let notices = profile.notices.iter().filter(|notice| !told.contains(notice));
    let notices = notices.map(|notice| format!("note: {notice}"));
    let listeners = listeners::paragraphs(profile).into_iter().flatten();
    finish(
        [headline(profile)]
            .into_iter()
            .chain(listeners)
            .chain(gaps(profile))
            .chain(notices)
            .collect(),
    )
}

fn headline(profile: &Profile) -> String {
    let (quantity, window) = (profile.run.plan.quantity(), profile.run.window.length_ns);
    if profile.samples.is_empty() {
        return format!("No {quantity} was recorded in a window of {window}.");
    }
    let known = profile.threads.iter().filter(|thread| thread.tid.0 != 0);
    let threads: HashSet<_> = known.map(|thread| (thread.pid, thread.tid)).collect();
    let processes: HashSet<_> = threads.iter().map(|thread| thread.0).collect();
    format!(
        "{} of {quantity} in a window of {window}, from {} in {}.",
        profile.total(),
        counted(threads.len(), "thread", "threads"),
        counted(processes.len(), "process", "processes"),
    )
}

fn tables(profile: &Profile, view: &View) -> Vec<Vec<String>> {
    let by = |keys: &[GroupBy]| {
        let title: Vec<&str> = keys.iter().map(|key| key.name()).collect();
        table(profile, view, &title.join(", "), |sample| {
            Some(keys.iter().map(|key| key.value(profile, sample)).collect::<Vec<_>>().join(", "))
        })
    };
    let mut tables = match (&profile.run.plan, &view.group_by[..]) {
        (Plan::LockWait { .. }, []) => vec![by(&[GroupBy::Lock]), by(&[GroupBy::Caller])],
        (Plan::AcceptLatency { .. }, []) => Vec::new(),
        (Plan::LockWait { .. } | Plan::AcceptLatency { .. }, keys) => vec![by(keys)],
        (_, []) => vec![states(profile)],
        (_, keys) => vec![states(profile), by(keys)],
    };
    tables.push(table(profile, view, "wait event", |sample| sample.context.wait_event.clone()));
    tables.retain(|table| !table.is_empty());
    tables
}

fn states(profile: &Profile) -> Vec<String> {
    let mut states: Vec<_> = profile.by_state().into_iter().collect();
    states.sort_by_key(|(_, tally)| Reverse(tally.total_ns));
    let mut lines = vec![format!(
        "  {:<9} {:>10} {:>7} {:>10} {:>10}",
        "state", "time", "share", "count", "longest"
    )];
    let total = profile.total();
    for (kind, tally) in states {
        let (time, share, count) = (tally.total_ns, tally.total_ns.percent_of(total), tally.count);
        let longest =
            if tally.histogram.is_empty() { "-".into() } else { tally.max_ns.to_string() };
        lines.push(format!("  {kind:<9} {time:>10} {share:>6.1}% {count:>10} {longest:>10}"));
    }
    lines
}

fn top_stacks(profile: &Profile, view: &View) -> Vec<String> {
    let mut ranked: Vec<(String, Line)> = fold(profile, view).into_iter().collect();
    ranked.sort_by_key(|(_, line)| Reverse(view.unit.exact(&line.tally)));
    let amount = |line: &Line| Nanos(view.unit.exact(&line.tally));
    let (total, mut lines) = (ranked.iter().map(|(_, line)| amount(line)).sum(), Vec::new());
    for (_, line @ Line { sample, tally }) in ranked.iter().take(TOP_STACKS) {
        let (time, share) = (tally.total_ns, amount(line).percent_of(total));
        let (labels, roots) = (labels(sample).join(" "), roots(profile, view, sample).join(" "));
        // Blame divides a connection's time among several lines.
        let is_part = matches!(sample.label, Label::Listener(_)) && sample.context.waker.is_some();
        let count = if is_part { String::new() } else { format!(", {}x", tally.count) };
        lines.push(format!("  {share:>5.1}% {time:>10}  {labels} {roots}{count}"));
        lines.extend(stack_lines(profile, sample.stack));
        if let Some(waker) = &sample.context.waker {
            let link = if is_part { "meanwhile in" } else { "ended by" };
            lines.push(format!("    {link} {}", text::frame(&waker.process)));
            lines.extend(stack_lines(profile, waker.stack));
        }
    }
    if let Some(rest) = ranked.get(TOP_STACKS..).filter(|rest| !rest.is_empty()) {
        let time: Nanos = rest.iter().map(|(_, line)| line.tally.total_ns).sum();
        let others = counted(rest.len(), "other stack", "other stacks");
        let share = rest.iter().map(|(_, line)| amount(line)).sum::<Nanos>().percent_of(total);
        lines.push(format!("  {share:>5.1}% {time:>10}  {others}"));
    }
    lines.iter().map(|line| text::shortened(line, view.width)).collect()
}

fn stack_lines(profile: &Profile, stack: StackId) -> impl Iterator<Item = String> {
    let names = |kernel: bool| {
        let frames = profile
            .frames_of(stack)
            .rev()
            .filter(|frame| (frame.kind == FrameKind::Kernel) == kernel);
        let frames = frames.skip_while(|frame| kernel && SCHEDULER.contains(&&*frame.name));
        frames.map(|frame| text::frame(&frame.name)).collect::<Vec<_>>()
    };
    [("kernel", names(true)), ("user", names(false))].into_iter().filter_map(|(side, names)| {
        let more = if names.len() > SHOWN_FRAMES { " < …" } else { "" };
        let shown = names[..names.len().min(SHOWN_FRAMES)].join(" < ");
        (!names.is_empty()).then(|| format!("    {side:>6}: {shown}{more}"))
    })
}

/// Rounded down, so that 100% means all.
fn floor_percent(percent: f64) -> String {
    format!("{:.1}%", (percent * 10.0).floor() / 10.0)
}

fn gaps(profile: &Profile) -> Vec<String> {
    let (quality, walks) = (profile.quality(), profile.run.walks);
    let mut lines = Vec::new();
    if quality.all > Nanos::ZERO {
        let mut line = format!(
            "Whole stacks: {} of the time",
            floor_percent(quality.whole.percent_of(quality.all))
        );
        let walked = walks.in_kernel.saturating_add(walks.copied);
        if walked > 0 {
            let share = floor_percent(100.0 * walks.in_kernel as f64 / walked as f64);
            line += &format!("; {share} of {walked} were walked in the kernel");
        }
        lines.push(line + if profile.losses.is_empty() { ". Nothing was lost." } else { "." });
    }
    for Loss { kind, count, total_ns } in &profile.losses {
        let (what, advice) = kind.explain();
        let size = if *total_ns == Nanos::ZERO { count.to_string() } else { total_ns.to_string() };
        lines.extend([format!("  {size} {what}"), format!("    advice: {advice}")]);
    }
    lines
}
