//! pprof's profile.proto. Each type of value is a series, and xprof's own tags give the process and the label.

use std::io::Read;

use foldhash::HashMap;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use xprof_core::{Failure, Frame, FrameId, FrameKind, Label, Marker, Nanos, Quantity, Subject};
use xprof_formats::pprof::proto;

use crate::amount::Amount;
use crate::collector::{Collector, SeriesId, subject};
use crate::folded::named_frame;
use crate::frames::Printed;
use crate::series::{Rank, Series, Unit};

const MOST_BYTES: u64 = 256 << 20;
/// The fields of a profile that are numbers. The others are messages or strings, and a comment is either.
const NUMBERS: [u32; 8] = [7, 8, 9, 10, 12, 13, 14, 15];
const FEWEST_FIELDS: usize = 4;

/// The format has no magic number, so its start must be a run of a profile's fields.
pub fn recognises(start: &[u8]) -> bool {
    let (mut rest, mut fields) = (start, 0);
    while let Ok(((field, wire), length)) =
        decode_key(&mut rest).and_then(|key| Ok((key, decode_varint(&mut rest)?)))
    {
        match wire {
            WireType::Varint if NUMBERS.contains(&field) => {}
            WireType::LengthDelimited if matches!(field, 1..=6 | 11 | 13) => {
                rest = rest.get(length as usize..).unwrap_or_default();
            }
            _ => return false,
        }
        fields += 1;
    }
    fields >= FEWEST_FIELDS && rest.is_empty() && start.iter().any(|&byte| byte < b'\t')
}

fn damaged(why: impl std::fmt::Display) -> Failure {
    Failure::new(
        format!("it starts as pprof's files do, but {why}"),
        "copy it again, or record anew",
    )
}

fn new_series(kind: &str, unit: &str) -> Series {
    let own = [
        Quantity::OnCpu,
        Quantity::OffCpu,
        Quantity::Wall,
        Quantity::LockWait,
        Quantity::AcceptLatency,
        Quantity::Path,
        Quantity::Unstated,
    ];
    let own = own.into_iter().find(|it| xprof_formats::pprof::type_name(it) == kind);
    let time = |each| Unit::Time { each: Nanos(each), shown: Nanos(1000) };
    let unit = match unit {
        "nanoseconds" => time(1),
        "microseconds" => time(1_000),
        "milliseconds" => time(1_000_000),
        "seconds" => time(1_000_000_000),
        _ if own == Some(Quantity::Unstated) => Unit::Unstated,
        "count" if kind == "samples" => Unit::Samples,
        "count" | "" => Unit::Named(kind.into()),
        other => Unit::Named(other.into()),
    };
    Series::new(kind, own.unwrap_or_else(|| Quantity::Event(kind.into())), unit).aside()
}

struct File(proto::Profile);

impl File {
    fn text(&self, at: i64) -> Result<&str, Failure> {
        let text = usize::try_from(at).ok().and_then(|at| self.0.string_table.get(at));
        text.map(String::as_str).ok_or_else(|| damaged(format!("it has no string {at}")))
    }

    /// For each location its frames, leaf first: all but the last were inlined.
    fn locations(&self, into: &mut Collector) -> Result<HashMap<u64, Vec<FrameId>>, Failure> {
        let functions = HashMap::from_iter(self.0.function.iter().map(|it| (it.id, it)));
        let mappings = HashMap::from_iter(self.0.mapping.iter().map(|it| (it.id, it)));
        let mut all = HashMap::default();
        for proto::Location { id, mapping_id, address, line: lines } in &self.0.location {
            let mapping = mappings.get(mapping_id);
            let path =
                mapping.map(|it| self.text(it.filename)).transpose()?.filter(|it| !it.is_empty());
            let mut frames = Vec::new();
            for (at, line) in lines.iter().enumerate() {
                let lacking = || damaged(format!("it has no function {}", line.function_id));
                let mut frame = named_frame(
                    self.text(functions.get(&line.function_id).ok_or_else(lacking)?.name)?,
                );
                if at + 1 < lines.len() && frame.kind == FrameKind::User {
                    frame.kind = FrameKind::Inlined;
                }
                frames.push(Frame { module: path.map(|it| into.module(it)), ..frame });
            }
            if frames.is_empty() {
                let offset = mapping
                    .map(|it| address.wrapping_sub(it.memory_start).wrapping_add(it.file_offset));
                frames =
                    Printed { module: path, offset, address: Some(*address), ..Printed::default() }
                        .frames(into);
            }
            all.insert(*id, frames.into_iter().map(|it| into.frame(it)).collect());
        }
        Ok(all)
    }

    fn subject(&self, sample: &proto::Sample, frames: &[FrameId], into: &mut Collector) -> Subject {
        let tag = |key: &str| {
            let tag = sample.label.iter().find(|it| self.text(it.key).is_ok_and(|it| it == key));
            tag.and_then(|it| self.text(it.text).ok())
        };
        let label = match tag("state") {
            Some("lock") => tag("lock").map(|name| Label::Lock(name.into())),
            Some("listener") => tag("listener").map(|name| Label::Listener(name.into())),
            state => state.and_then(|state| Label::parse(&format!("[{state}]"))),
        };
        let pid = tag("pid").and_then(|it| it.parse().ok()).unwrap_or(0);
        let thread = into.thread(pid, 0, tag("process").unwrap_or(""));
        let stack =
            if frames.is_empty() { into.marked(Marker::NoStack) } else { into.stack(frames) };
        let mut subject = subject(thread, stack, label.unwrap_or(Label::Absent));
        subject.context.wait_event = tag("wait_event").map(Into::into);
        subject
    }

    /// Each with its unit. The main one is the default type, or else the last.
    fn series(&self, into: &mut Collector) -> Result<Vec<(SeriesId, &str)>, Failure> {
        let (types, mut all) = (&self.0.sample_type, Vec::new());
        let main = types.iter().rposition(|it| it.kind == self.0.default_sample_type);
        for (at, it) in types.iter().enumerate() {
            let (kind, unit) = (self.text(it.kind)?, self.text(it.unit)?);
            let series = into.series(&format!("{kind} {at}"), || new_series(kind, unit));
            if at == main.unwrap_or(types.len() - 1) {
                into.change(series, |series| series.rank = Rank::Ordinary);
            }
            all.push((series, unit));
        }
        Ok(all)
    }
}

fn decode(input: impl Read) -> Result<File, Failure> {
    let mut bytes = Vec::new();
    input.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() as u64 > MOST_BYTES {
        let cause = format!("it passes the limit of {} MiB for pprof", MOST_BYTES >> 20);
        return Err(Failure::new(cause, "make it smaller with pprof -proto and a filter"));
    }
    proto::Profile::decode(&bytes[..]).map(File).map_err(damaged)
}

pub fn read(input: impl Read, into: &mut Collector) -> Result<(), Failure> {
    let file = decode(input)?;
    let (series, locations) = (file.series(into)?, file.locations(into)?);
    into.window.start_unix_us = u64::try_from(file.0.time_nanos / 1000).unwrap_or(0);
    into.window.length_ns = Nanos(file.0.duration_nanos.try_into().unwrap_or(0));
    for sample in &file.0.sample {
        let mut frames = Vec::new();
        for id in &sample.location_id {
            frames.extend(
                locations.get(id).ok_or_else(|| damaged(format!("it has no location {id}")))?,
            );
            into.check_depth(frames.len());
            if into.has_refused() {
                return Ok(());
            }
        }
        frames.reverse();
        let values = Result::<Vec<u64>, _>::from_iter(sample.value.iter().map(|&it| it.try_into()));
        let values = values.map_err(|_| {
            Failure::new(
                "it has negative values, as a difference of two profiles does",
                "give those two to xprof diff",
            )
        })?;
        if values.len() != series.len() {
            return Err(damaged("a sample's values do not match its types"));
        }
        // A type that counts comes right before the one that weighs the same events.
        let (subject, mut count) = (file.subject(sample, &frames, into), 0);
        for (&(series, unit), value) in series.iter().zip(values) {
            // xprof gives decimals a unit such as `e-2`.
            let amount =
                unit.starts_with("e-").then(|| Amount::parse(&format!("{value}{unit}"))).flatten();
            if value > 0 {
                into.add(series, subject.clone(), count, amount.unwrap_or(Amount::whole(value)));
            }
            count = if unit == "count" { value } else { 0 };
        }
    }
    Ok(())
}
