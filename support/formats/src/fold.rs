//! Merges samples into the lines that folded text, the flame graph and the summary all show.

use std::collections::BTreeMap;

use xprof_core::{Marker, Plan, Profile, Sample, StackId, Tally};

use crate::{GroupBy, Unit, View, text};

/// Stands between a wait and the stack that ended it.
const BLAME: &str = "--";
/// Rounding that moves the total by more than this share is pointed out.
const NOTABLE_ROUNDING: f64 = 0.01;

pub struct Line<'a> {
    /// The first of the samples that it merges.
    pub sample: &'a Sample,
    pub tally: Tally,
}

/// By their frames, joined with `;`: the groups, the process, the stack, the label, and the waker.
pub fn fold<'a>(profile: &'a Profile, view: &View) -> BTreeMap<String, Line<'a>> {
    let names: Vec<String> = profile.frames.iter().map(text::frame_name).collect();
    let names_in = |stack: StackId| -> Vec<&str> {
        profile.stacks[stack.0 as usize].iter().map(|id| names[id.0 as usize].as_str()).collect()
    };
    let mut lines = BTreeMap::new();
    for sample in &profile.samples {
        let (roots, labels) = (roots(profile, view, sample), labels(sample));
        let waker = sample
            .context
            .waker
            .as_ref()
            .map(|waker| (waker.stack, text::last_frame(&waker.process)));
        let mut stack = names_in(sample.stack).into_iter().peekable();
        // With no thread, `[lost]` stands for the process too.
        stack.next_if(|&name| sample.thread.is_none() && name == Marker::Lost.name());
        let mut frames: Vec<&str> = roots.iter().map(String::as_str).chain(stack).collect();
        frames.extend(labels.iter().map(String::as_str));
        if let Some((stack, process)) = &waker {
            frames.extend(
                [BLAME]
                    .into_iter()
                    .chain(names_in(*stack).into_iter().rev())
                    .chain([process.as_str()]),
            );
        }
        let empty = || Line { sample, tally: Tally::default() };
        lines.entry(frames.join(";")).or_insert_with(empty).tally.merge(&sample.tally);
    }
    lines
}

/// The frames before the stack: the groups and the process.
pub fn roots(profile: &Profile, view: &View, sample: &Sample) -> Vec<String> {
    let group =
        |key: &GroupBy| text::frame(&format!("[{}: {}]", key.name(), key.value(profile, sample)));
    let process = profile.thread_of(sample).map_or(Marker::Lost.name(), |thread| &thread.process);
    view.group_by.iter().map(group).chain([text::root_frame(process)]).collect()
}

/// The frames after the stack: the wait event or the marks, if there are any, and the label.
pub fn labels(sample: &Sample) -> Vec<String> {
    let event = sample.context.wait_event.iter().map(|event| format!("[wait: {event}]"));
    let marks = [
        (sample.context.queued_before_start, "[queued before start]"),
        (sample.context.never_accepted, "[never accepted]"),
    ];
    let marks = marks.into_iter().filter(|mark| mark.0).map(|mark| mark.1.into());
    event.chain(marks).chain([sample.label.to_string()]).map(|label| text::frame(&label)).collect()
}

/// What the reader of folded text should be told about its weights.
pub fn caveats(profile: &Profile, view: &View) -> Option<String> {
    if view.unit == Unit::Count {
        let mixed = matches!(profile.run.plan, Plan::Wall { .. });
        return mixed.then(|| {
            "--unit count gives samples for [on-cpu] and waits for the rest; do not add them".into()
        });
    }
    let exact = profile.total().0 as f64 / view.unit.size() as f64;
    // No line is off by more than half a unit.
    if profile.samples.len() as f64 / 2.0 <= exact * NOTABLE_ROUNDING {
        return None;
    }
    let shown: f64 =
        fold(profile, view).values().map(|line| view.unit.rounded(&line.tally) as f64).sum();
    let unit = view.unit.name(&profile.run.plan);
    ((shown - exact).abs() > (exact * NOTABLE_ROUNDING).max(1.0)).then(|| {
        format!("rounded lines add up to {shown} {unit}, not {exact:.1}; use a finer --unit")
    })
}
