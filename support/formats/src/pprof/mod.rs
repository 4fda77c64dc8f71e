//! pprof's profile.proto, gzipped. Stacks hold functions alone, so that pprof's own tables rank
//! those; the process, the label and the rest are tags.

pub mod proto;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use xprof_core::{Frame, FrameKind, Label, Marker, Nanos, Plan, Profile, Quantity, Scale, Source};

use crate::measure::Measure;
use crate::{GroupBy, View, fold, summary, text};

pub(crate) fn signed(number: u64) -> io::Result<i64> {
    number.try_into().map_err(|_| io::Error::other("a weight is too large for pprof"))
}

pub(crate) fn function_name(frame: &Frame) -> String {
    let suffix = if frame.kind == FrameKind::Kernel { text::KERNEL_SUFFIX } else { "" };
    format!("{}{suffix}", frame.name)
}

/// Ids count from 1.
struct Tables {
    strings: IndexSet<String>,
    /// Name and file.
    functions: IndexSet<(i64, i64)>,
    /// Function, line and mapping.
    locations: IndexSet<(u64, i64, u64)>,
}

impl Tables {
    fn string(&mut self, text: &str) -> i64 {
        self.strings.insert_full(text::printable(text)).0 as i64
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        let name = self.string(&function_name(frame));
        let function = (name, self.string(frame.file.as_deref().unwrap_or("")));
        let function = self.functions.insert_full(function).0 as u64 + 1;
        let mapping = frame.module.map_or(0, |id| u64::from(id.0) + 1);
        self.locations.insert_full((function, frame.line.unwrap_or(0).into(), mapping)).0 as u64 + 1
    }
}

const OTHER_TAGS: [&str; 3] = ["process", "wait_event", "waker"];

/// xprof gives samples a tag of this name itself.
pub fn is_reserved_tag(key: &str) -> bool {
    GroupBy::ALL.iter().any(|&own| own != GroupBy::Object && own.name() == key)
        || OTHER_TAGS.contains(&key)
}

fn tags<'a>(profile: &'a Profile, sample: &xprof_core::Sample) -> Vec<(&'a str, String)> {
    let named = match sample.label {
        Label::Lock(_) => &[GroupBy::State, GroupBy::Lock, GroupBy::Caller][..],
        Label::Listener(_) => &[GroupBy::State, GroupBy::Listener],
        _ => &[GroupBy::State],
    };
    let keys = [GroupBy::Pid, GroupBy::Thread, GroupBy::Cgroup, GroupBy::Query].iter().chain(named);
    let others = OTHER_TAGS.into_iter().zip([
        profile.process_of(sample.thread).map(String::from),
        sample.context.wait_event.clone(),
        sample.context.waker.as_ref().map(|waker| waker.process.clone()),
    ]);
    let given = profile.run.tags.iter().map(|(key, value)| (key.as_str(), value.clone()));
    let all = keys.map(|key| (key.name(), key.known_value(profile, sample))).chain(others);
    all.filter_map(|(key, value)| Some((key, value?))).chain(given).collect()
}

/// Stores such as Pyroscope take only letters, digits and underscores.
pub fn type_name(quantity: &Quantity) -> String {
    match quantity {
        Quantity::OnCpu => "cpu".into(),
        Quantity::OffCpu => "off_cpu".into(),
        Quantity::Wall => "wall".into(),
        other => other.to_string().replace(|it: char| !it.is_ascii_alphanumeric(), "_"),
    }
}

/// How much of the weight one sample stands for. It is 1 where events are measured and not sampled.
pub(crate) fn period(profile: &Profile) -> i64 {
    match profile.run.source {
        Source::Plan(Plan::OnCpu { hz }) => Nanos::period(hz).0 as i64,
        _ => 1,
    }
}

/// The names of the two values, and the second one's unit.
pub(crate) fn types(profile: &Profile) -> (&'static str, String, String) {
    let (quantity, scale) = (profile.run.source.quantity(), profile.run.source.scale());
    let kind = type_name(&quantity);
    let unit = match scale {
        Scale::Time { .. } => "nanoseconds".into(),
        Scale::Numbers { decimals: 0, .. } => "count".into(),
        // pprof has only whole numbers.
        Scale::Numbers { decimals, .. } => format!("e-{decimals}"),
    };
    (if quantity == Quantity::Wall { "events" } else { quantity.events() }, kind, unit)
}

pub(crate) fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let strings = IndexSet::from([String::new()]);
    let mut tables = Tables { strings, functions: IndexSet::new(), locations: IndexSet::new() };
    let locations: Vec<u64> = profile.frames.iter().map(|frame| tables.location(frame)).collect();
    let mut file = proto::Profile::default();
    for sample in &profile.samples {
        let stack = profile.stacks[sample.stack.0 as usize].iter().rev();
        let mut location_id: Vec<u64> = stack.map(|id| locations[id.0 as usize]).collect();
        let none = location_id.is_empty().then(|| Marker::NoStack.name().into());
        let roots = none.into_iter().chain(fold::groups(profile, view, sample).into_iter().rev());
        location_id.extend(roots.map(|name| tables.location(&Frame::new(name, FrameKind::Marker))));
        let tag = |(key, text): (&str, String)| proto::Label {
            key: tables.string(key),
            text: tables.string(&text),
        };
        let label = tags(profile, sample).into_iter().map(tag).collect();
        let value = vec![signed(sample.tally.count)?, signed(sample.tally.total_ns.0)?];
        file.sample.push(proto::Sample { location_id, value, label });
    }
    let (events, kind, unit) = types(profile);
    let mut value =
        |kind, unit| proto::ValueType { kind: tables.string(kind), unit: tables.string(unit) };
    file.sample_type = vec![value(events, "count"), value(&kind, &unit)];
    (file.period_type, file.period) = (Some(file.sample_type[1]), period(profile));
    file.default_sample_type =
        file.sample_type[usize::from(!Measure::of(profile, view).counts)].kind;
    for (id, module) in (1..).zip(&profile.modules) {
        let (filename, build_id) = (&module.path, module.build_id.as_deref().unwrap_or(""));
        let (filename, build_id) = (tables.string(filename), tables.string(build_id));
        file.mapping.push(proto::Mapping {
            id,
            filename,
            build_id,
            has_functions: true,
            ..Default::default()
        });
    }
    let comments =
        [summary::title(profile)].into_iter().chain(summary::bookkeeping::lines(profile, true));
    file.comment = comments.chain(profile.notices.clone()).map(|it| tables.string(&it)).collect();
    let window = profile.run.window;
    file.time_nanos = signed(window.start_unix_us.saturating_mul(1000)).unwrap_or(0);
    file.duration_nanos = signed(window.length_ns.0).unwrap_or(0);
    let function = |(id, (name, filename))| proto::Function { id, name, filename };
    file.function = (1..).zip(tables.functions).map(function).collect();
    let location = |(id, (function_id, line, mapping_id))| proto::Location {
        id,
        mapping_id,
        address: 0,
        line: vec![proto::Line { function_id, line }],
    };
    file.location = (1..).zip(tables.locations).map(location).collect();
    file.string_table = tables.strings.into_iter().collect();
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&file.encode_to_vec())?;
    packed.finish().map(drop)
}
