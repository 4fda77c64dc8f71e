//! Merges samples into the lines that folded text, the flame graph and the summary all show.

use std::collections::BTreeMap;

use xprof_core::{FrameKind, Label, Marker, Plan, Profile, Sample, Tally};

use crate::{GroupBy, Unit, View, text};

pub const KERNEL_SUFFIX: &str = "_[k]";
/// Rounding that moves the total by more than this share is pointed out.
const NOTABLE_ROUNDING: f64 = 0.01;

pub struct Line<'a> {
    pub label: &'a Label,
    pub tally: Tally,
}

/// By their frames, joined with `;`: the groups, the process, the stack and the label.
pub fn fold<'a>(profile: &'a Profile, view: &View) -> BTreeMap<String, Line<'a>> {
    let name = |frame: &xprof_core::Frame| match frame.kind {
        FrameKind::Kernel => text::frame(&frame.name) + KERNEL_SUFFIX,
        _ => text::frame(&frame.name),
    };
    let names: Vec<String> = profile.frames.iter().map(name).collect();
    let mut lines = BTreeMap::new();
    for sample in &profile.samples {
        let mut roots: Vec<String> =
            view.group_by.iter().map(|&key| group(profile, sample, key)).collect();
        let stack = &profile.stacks[sample.stack.0 as usize];
        let mut stack = stack.iter().map(|id| names[id.0 as usize].as_str()).peekable();
        // With no thread, `[lost]` stands for the process too.
        roots.push(match profile.thread_of(sample) {
            Some(thread) => text::root_frame(&thread.process),
            None => stack.next_if_eq(&Marker::Lost.name()).unwrap_or(Marker::Lost.name()).into(),
        });
        let label = text::frame(&sample.label.to_string());
        let frames: Vec<&str> =
            roots.iter().map(String::as_str).chain(stack).chain([&*label]).collect();
        let empty = || Line { label: &sample.label, tally: Tally::default() };
        lines.entry(frames.join(";")).or_insert_with(empty).tally.merge(&sample.tally);
    }
    lines
}

fn group(profile: &Profile, sample: &Sample, key: GroupBy) -> String {
    let thread = profile.thread_of(sample);
    let (key, value) = match key {
        GroupBy::State => ("state", Some(sample.label.kind().into())),
        GroupBy::Pid => ("pid", thread.map(|thread| thread.pid.to_string())),
        GroupBy::Thread => {
            ("thread", thread.map(|thread| format!("{} {}", thread.name, thread.tid)))
        }
        GroupBy::Cgroup => ("cgroup", thread.and_then(|thread| thread.cgroup.clone())),
    };
    text::frame(&format!("[{key}: {}]", value.as_deref().unwrap_or("?")))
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
