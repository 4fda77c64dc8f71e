//! The report for a terminal: the findings first, the evidence next, and xprof's own bookkeeping last.

pub(crate) mod bookkeeping;
pub(crate) mod cost;
mod path;
mod stacks;
mod tables;
pub(crate) mod unnamed;

use std::collections::HashSet;

use xprof_core::{Merged, Profile, Quantity, Scale, counted};

use crate::findings::{Class, Findings, NAME, Next, Places};
use crate::measure::Measure;
use crate::{View, culprits, intervals, listeners, text};

/// A target that only waits has this many of its stacks shown unasked.
const WAITING_STACKS: usize = 3;
/// For stderr, where a line is one message.
const UNWRAPPED: usize = usize::MAX / 2;

/// Paragraphs as text, with an empty line between them. A long line wraps, and keeps its indentation.
pub(crate) fn finish(paragraphs: Vec<Vec<String>>, width: Option<usize>) -> String {
    let wrapped = |line: &String| {
        let line = text::printable(&line.replace(NAME, ""));
        let text = line.trim_start();
        let start = &line[..line.len() - text.len()];
        let is_prose = start.is_empty() && !text.starts_with("note: ");
        let indent = if is_prose { String::new() } else { format!("{start}  ") };
        text::wrapped(start, text, &indent, width.unwrap_or(UNWRAPPED)).join("\n") + "\n"
    };
    let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
    Vec::from_iter(paragraphs.map(|lines| String::from_iter(lines.iter().map(wrapped)))).join("\n")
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

/// The sentences that open the summary and the page.
pub(crate) fn opening(findings: &Findings, view: &View) -> Vec<String> {
    intervals::sentence(&view.intervals).into_iter().chain(findings.sentences()).collect()
}

pub(crate) fn set_aside(findings: &Findings, width: usize) -> impl Iterator<Item = String> {
    [Class::Delegated, Class::Idle]
        .into_iter()
        .filter_map(move |class| findings.set_aside(class, width))
}

/// The command is never broken, so that it can be copied.
fn next_line(Next { command, purpose }: Next, width: usize) -> String {
    let (bare, explained) = (format!("Next: {command}"), format!("Next: {command}  # {purpose}"));
    text::printable(if explained.chars().count() <= width { &explained } else { &bare }) + "\n"
}

fn notes<'a>(notices: impl Iterator<Item = &'a String>) -> Vec<String> {
    notices.map(|notice| format!("note: {notice}")).collect()
}

pub fn full(profile: &Profile, view: &View) -> String {
    let (findings, width) = (Findings::of(profile, &Measure::of(profile, view)), view.columns());
    let tags = Vec::from_iter(profile.run.tags.iter().map(|(key, value)| format!("{key}={value}")));
    let tags = (!tags.is_empty()).then(|| format!("Tags: {}", tags.join(", ")));
    let head = [text::shortened(&title(profile), Some(width)), headline(profile)];
    let mut paragraphs = vec![head.into_iter().chain(tags).collect(), opening(&findings, view)];
    paragraphs.extend(stacks::standstills(&findings, width));
    paragraphs.extend(path::tables(&findings, view));
    paragraphs.extend(tables::all(&findings, view));
    paragraphs.extend(listeners::paragraphs(profile, view.rows()));
    if view.is_verbose {
        paragraphs.push(stacks::largest(&findings, view, view.rows()));
    } else if findings.only_waits() && profile.standstills.is_empty() {
        paragraphs.push(stacks::largest(&findings, view, view.top.unwrap_or(WAITING_STACKS)));
    }
    let last = set_aside(&findings, width).chain(bookkeeping::lines(profile, view.is_verbose));
    paragraphs.push(last.chain(notes(profile.notices.iter())).collect());
    finish(paragraphs, Some(width))
        + &findings.next(view).map(|it| next_line(it, width)).unwrap_or_default()
}

/// What is said on stderr beside a report in another format, less the notices already `told`.
pub fn brief(profile: &Profile, view: &View, told: &[String]) -> String {
    let findings = Findings::of(profile, &Measure::of(profile, view));
    let lines = [
        vec![headline(profile)],
        opening(&findings, view),
        stacks::standstills(&findings, UNWRAPPED).concat(),
        listeners::paragraphs(profile, view.rows()).concat(),
        bookkeeping::lines(profile, view.is_verbose),
        notes(profile.notices.iter().filter(|notice| !told.contains(notice))),
    ];
    finish(vec![lines.concat()], None)
        + &findings.next_trace().map(|it| next_line(it, UNWRAPPED)).unwrap_or_default()
}

/// For a log.
pub fn in_one_line(profile: &Profile) -> String {
    let losses = profile.losses.iter().map(|loss| format!("{loss}."));
    let deadlocks = profile.standstills.iter().filter(|it| it.is_deadlock);
    let deadlocks =
        deadlocks.map(|it| culprits::standstill(&Places::of(profile), it, str::to_owned));
    Vec::from_iter([headline(profile)].into_iter().chain(deadlocks).chain(losses)).join(" ")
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
