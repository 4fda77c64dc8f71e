//! The report for people: time by state, the top stacks, and what could not be seen.

use std::cmp::Reverse;
use std::collections::HashSet;

use xprof_core::{
    FrameKind, Label, Merged, Nanos, Profile, Quantity, Role, Scale, StackId, Standstill, Tally,
    counted,
};

use crate::fold::{Line, fold, labels, roots};
use crate::functions::is_scheduler;
use crate::groups::Tables;
use crate::measure::Measure;

use crate::{View, cost, culprits, listeners, table, text, unnamed};

const TOP_STACKS: usize = 8;
const SHOWN_FRAMES: usize = 10;
/// Beside all deadlocks.
const SHOWN_HOLDERS: usize = 3;

pub(crate) fn finish(lines: Vec<String>) -> String {
    lines.iter().map(|line| text::printable(line) + "\n").collect()
}

/// What the weights are, in a word or two.
pub(crate) fn quantity(profile: &Profile) -> String {
    match (profile.run.source.quantity(), profile.run.source.scale()) {
        (Quantity::Unstated, Scale::Time { .. }) => "time".into(),
        (Quantity::Unstated, Scale::Numbers { unit: Some(unit), .. }) => unit,
        (quantity, _) => quantity.to_string(),
    }
}

pub(crate) fn title(profile: &Profile) -> String {
    let link = if profile.run.source.is_import() { "in" } else { "of" };
    format!("{} {link} {}", quantity(profile), profile.run.target)
}

pub fn full(profile: &Profile, view: &View) -> String {
    let measure = &Measure::of(profile, view);
    let mut lines = vec![text::shortened(&title(profile), view.width), headline(profile)];
    let tags = Vec::from_iter(profile.run.tags.iter().map(|(key, value)| format!("{key}={value}")));
    lines.extend((!tags.is_empty()).then(|| format!("Tags: {}", tags.join(", "))));
    let causes = causes(profile, view.width).into_iter().chain(listeners::paragraphs(profile));
    for paragraph in causes.chain(tables(profile, measure, view)) {
        lines.push(String::new());
        lines.extend(paragraph);
    }
    if !profile.samples.is_empty() {
        lines.extend([String::new(), "Top stacks, innermost frame first:".into()]);
        lines.extend(top_stacks(profile, measure, view));
        lines.push(String::new());
    }
    lines.extend(culprits::idleness(profile));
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
            .chain(causes(profile, None).into_iter().flatten())
            .chain(listeners)
            .chain(gaps(profile))
            .chain(notices)
            .collect(),
    )
}

/// For a log.
pub fn in_one_line(profile: &Profile) -> String {
    let losses = profile.losses.iter().map(|loss| format!("{loss}."));
    let deadlocks = profile.standstills.iter().filter(|it| it.is_deadlock);
    let deadlocks = deadlocks.map(|it| culprits::standstill(profile, it, str::to_owned));
    Vec::from_iter([headline(profile)].into_iter().chain(deadlocks).chain(losses)).join(" ")
}

pub(crate) fn shown_standstills(profile: &Profile) -> impl Iterator<Item = &Standstill> {
    let deadlocks = profile.standstills.iter().filter(|it| it.is_deadlock).count();
    profile.standstills.iter().take(deadlocks + SHOWN_HOLDERS)
}

/// A paragraph for each standstill, with the stacks of a deadlock's members or of the holder, and one on throttling.
fn causes(profile: &Profile, width: Option<usize>) -> Vec<Vec<String>> {
    let paragraph = |it: &Standstill| {
        let mut lines = Vec::new();
        for (at, member) in it.members.iter().enumerate() {
            let (who, is_last) = (culprits::who(&member.who), at + 1 == it.members.len());
            lines.push(match is_last && !it.is_deadlock {
                true => format!("  {who} holds it"),
                false => format!("  {who} waits for {}", culprits::awaited(member)),
            });
            lines.extend(
                stack_lines(profile, member.who.stack).filter(|_| is_last || it.is_deadlock),
            );
        }
        let details = lines.iter().map(|line| text::shortened(line, width));
        [culprits::standstill(profile, it, str::to_owned)].into_iter().chain(details).collect()
    };
    shown_standstills(profile)
        .map(paragraph)
        .chain(culprits::throttling(profile).map(|it| vec![it]))
        .collect()
}

pub(crate) fn headline(profile: &Profile) -> String {
    let (quantity, measure) = (quantity(profile), Measure::of(profile, &View::default()));
    let window = profile.window().map(|it| format!(" in a window of {it}")).unwrap_or_default();
    if profile.samples.is_empty() {
        return format!("No {quantity} was recorded{window}.");
    }
    // An event trace also names threads that it only mentions.
    let known: Vec<_> = match profile.run.source.is_import() {
        true => profile.samples.iter().filter_map(|sample| profile.thread_of(sample)).collect(),
        false => profile.threads.iter().collect(),
    };
    let mut merged = Merged::default();
    profile.threads.iter().filter_map(|thread| thread.merged).for_each(|counts| merged += counts);
    let known = known.into_iter().filter(|thread| thread.tid.0 != 0);
    let threads: HashSet<_> = known.map(|thread| thread.identity()).collect();
    let processes: HashSet<_> = threads.iter().map(|(process, ..)| *process).collect();
    let from = match profile.run.source.is_import() {
        true if threads.is_empty() => String::new(),
        true if processes.iter().any(|(pid, _)| pid.0 == 0) => {
            let tids: HashSet<_> = threads.iter().map(|thread| thread.1).collect();
            format!(", from {}", counted(tids.len() as u64, "thread", "threads"))
        }
        _ => format!(
            ", from {} in {}",
            counted(merged.threads.saturating_add(threads.len() as u64), "thread", "threads"),
            counted(
                merged.processes.saturating_add(processes.len() as u64),
                "process",
                "processes"
            )
        ),
    };
    let total = measure.shown(profile.total().0);
    match measure.unit.as_str() {
        "" => format!("A total {quantity} of {total}{window}{from}."),
        unit if unit == quantity => format!("{total}{window}{from}."),
        _ => format!("{total} of {quantity}{window}{from}."),
    }
}

fn tables(profile: &Profile, measure: &Measure, view: &View) -> Vec<Vec<String>> {
    let all = Tables { profile, measure };
    let (mut lines, asked) = (Vec::new(), all.by(&view.group_by));
    let mut tables = match profile.run.source.quantity() {
        Quantity::LockWait if view.group_by.is_empty() => vec![all.locks(), all.callers()],
        Quantity::AcceptLatency if view.group_by.is_empty() && profile.listeners.is_empty() => {
            vec![all.listeners()]
        }
        Quantity::LockWait | Quantity::AcceptLatency => vec![asked],
        _ => {
            lines.push(states(profile, measure));
            vec![asked]
        }
    };
    let unasked = [all.culprits(), all.objects()].into_iter().chain(all.holds());
    let unasked = unasked
        .chain([all.wait_events()])
        .chain(view.group_by.is_empty().then(|| all.titled_processes()));
    let unasked =
        Vec::from_iter(unasked.filter(|it| tables.iter().all(|shown| shown.topic != it.topic)));
    tables.extend(unasked);
    lines.extend(tables.into_iter().map(|it| table::lines(it, measure, view)));
    lines.retain(|table| !table.is_empty());
    lines
}

fn states(profile: &Profile, measure: &Measure) -> Vec<String> {
    let mut states = Tables { profile, measure }.states().groups;
    states.sort_by_key(|state| Reverse(state.sum.total_ns));
    let line = |[kind, time, share, count, longest]: [&str; 5]| {
        format!("  {kind:<9} {time:>10} {share:>7} {count:>10} {longest:>10}")
    };
    let amount = if measure.scale.is_time() { "time" } else { "weight" };
    let head = (!states.is_empty()).then(|| line(["state", amount, "share", "count", "longest"]));
    let total = profile.total();
    let rows = states.iter().map(|state| {
        let tally = &state.sum;
        let share = format!("{:.1}%", tally.total_ns.percent_of(total));
        let is_uncounted = tally.count == 0 && profile.run.source.is_import();
        let count = if is_uncounted { "-".into() } else { tally.count.to_string() };
        let longest =
            if tally.histogram.is_empty() { "-".into() } else { tally.max_ns.to_string() };
        line([&state.name, &measure.total(tally.total_ns), &share, &count, &longest])
    });
    head.into_iter().chain(rows).collect()
}

fn top_stacks(profile: &Profile, measure: &Measure, view: &View) -> Vec<String> {
    let amount = |tally: &Tally| Nanos(measure.exact(tally));
    let (mut ranked, mut total) = (Vec::<Line>::new(), Nanos::ZERO);
    let (mut rest, mut others) = (Tally::default(), 0);
    for line in fold(profile, view) {
        total += amount(&line.tally);
        ranked.insert(ranked.partition_point(|it| amount(&it.tally) >= amount(&line.tally)), line);
        for Line { tally, .. } in ranked.drain(TOP_STACKS.min(ranked.len())..) {
            rest.merge(&Tally::untimed(tally.count, tally.total_ns));
            others += 1;
        }
    }
    let mut lines = Vec::new();
    for Line { sample, tally, .. } in &ranked {
        let (time, share) = (measure.total(tally.total_ns), amount(tally).percent_of(total));
        let names = [labels(sample), roots(profile, view, sample)].concat().join(" ");
        // Blame divides a connection's time among several lines.
        let is_part = matches!(sample.label, Label::Listener(_)) && sample.context.waker.is_some();
        let is_uncounted = tally.count == 0 && profile.run.source.is_import();
        let count = (!is_part && !is_uncounted).then(|| format!("{}x", tally.count));
        let about: Vec<String> =
            [names].into_iter().filter(|it| !it.is_empty()).chain(count).collect();
        lines.push(format!("  {share:>5.1}% {time:>10}  {}", about.join(", ")).trim_end().into());
        lines.extend(stack_lines(profile, sample.stack));
        if let Some(waker) = &sample.context.waker {
            let link = match waker.role {
                Role::Woke if is_part => "meanwhile in",
                Role::Woke => "ended by",
                Role::Held => "held by",
                Role::Holds => "still held by",
                Role::Ran => "behind",
            };
            lines.push(format!("    {link} {}", text::frame(&waker.process)));
            lines.extend(stack_lines(profile, waker.stack));
        }
    }
    if others > 0 {
        let (time, share) = (measure.total(rest.total_ns), amount(&rest).percent_of(total));
        let others = counted(others, "other stack", "other stacks");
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
        let frames = frames.skip_while(|frame| is_scheduler(frame));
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

/// None for an import: another tool's stacks may be broken without a mark.
pub(crate) fn wholeness(profile: &Profile) -> Option<String> {
    let (quality, walks) = (profile.quality(), profile.run.walks);
    if quality.all == Nanos::ZERO || profile.run.source.is_import() {
        return None;
    }
    let whole = floor_percent(quality.whole.percent_of(quality.all));
    let mut line = format!("Whole stacks: {whole} of the time");
    let walked = walks.in_kernel.saturating_add(walks.copied);
    if walked > 0 {
        let share = floor_percent(100.0 * walks.in_kernel as f64 / walked as f64);
        let were = if walked == 1 { "was" } else { "were" };
        line += &format!("; {share} of {walked} {were} walked in the kernel");
    }
    Some(line + if profile.losses.is_empty() { ". Nothing was lost." } else { "." })
}

pub(crate) fn gaps(profile: &Profile) -> Vec<String> {
    let losses = profile.losses.iter().flat_map(|loss| {
        let (_, advice) = loss.kind.explain();
        [format!("  {loss}"), format!("    advice: {advice}")]
    });
    let advice = cost::advice(&profile.run).map(|advice| format!("    advice: {advice}"));
    let about_cost = [cost::sampling(profile), cost::statement(profile), advice];
    let missing = losses.chain(unnamed::lines(profile));
    wholeness(profile).into_iter().chain(missing).chain(about_cost.into_iter().flatten()).collect()
}
