//! What `xprof report` does with a file: reads it, and writes the profile.
//!
//! An input's length picks the options. So a seed is a plain capture, and a finding is a file that
//! `xprof report` takes as it is.

use std::io;

use xprof_core::{Nanos, Profile, TimeRange};
use xprof_formats::{Format, GroupBy, Input, Unit, View};
use xprof_import::{InputUnit, Kind, Options};

const NAME: &str = "input";
const RANGE: TimeRange = TimeRange { from: Nanos(1000), to: Nanos(500_000_000) };

fn pick<T: Copy>(data: &[u8], choices: &[T]) -> T {
    choices[data.len() % choices.len()]
}

/// One format for each input keeps a run short.
fn write(profile: &Profile, data: &[u8]) {
    let view = View {
        unit: pick(data, &[None, None, Some(Unit::Ns), Some(Unit::Ms), Some(Unit::Count)]),
        group_by: vec![pick(data, &GroupBy::ALL)],
        invert: pick(data, &[false, true]),
        width: pick(data, &[None, None, None, None, None, Some(1), Some(80)]),
        is_verbose: pick(
            data,
            &[false, false, true, false, true, false, true, false, false, true, true],
        ),
        ..View::default()
    };
    let view = if view.check_with(profile).is_ok() { view } else { View::default() };
    let (format, ..) = pick(data, &Format::ALL);
    _ = format.write(profile, &view, &mut io::sink());
    format.caveat(profile, &view);
}

pub fn import(data: &[u8]) {
    let Ok(input) = Input::open(data, NAME) else { return };
    let start = input.start().to_owned();
    let Some(kind) = Kind::of(&start) else { return };
    let options = match data.len() % 11 {
        0 => Options { range: Some(RANGE), ..Options::default() },
        1 => Options { unit: Some(InputUnit::Time(Nanos(1_000_000))), ..Options::default() },
        2 => Options { unit: Some(InputUnit::Samples { hz: Some(99) }), ..Options::default() },
        3..6 => Options { blame: true, ..Options::default() },
        _ => Options::default(),
    };
    if let Ok((profile, _)) = xprof_import::read(kind, &start, input.into_text(), NAME, &options) {
        write_made(&profile, data);
    }
}

pub fn dtrace(data: &[u8]) {
    if let Ok((profile, _)) = xprof_dtrace::read(data, NAME) {
        write_made(&profile, data);
    }
}

pub fn systemtap(data: &[u8]) {
    if let Ok((profile, _)) = xprof_systemtap::read(data, NAME) {
        write_made(&profile, data);
    }
}

/// A profile that fails this check would be saved as a recording that cannot be read back.
fn write_made(profile: &Profile, data: &[u8]) {
    assert_eq!(profile.validate(), Ok(()));
    write(profile, data);
}

pub fn recording(data: &[u8]) {
    let read = Input::open(data, NAME).and_then(|it| xprof_formats::recording::read(it, NAME));
    let Ok(Some(profile)) = read else { return };
    write(&profile, data);
    if let Ok(part) = xprof_analysis::during(&profile, RANGE) {
        write(&part, data);
    }
}
