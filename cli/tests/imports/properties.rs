//! Properties of every reader and writer, on inputs from a fixed seed.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use xprof_core::{Nanos, Profile, TimeRange};
use xprof_formats::{Comparison, Format, Input, View, recording};
use xprof_import::{Kind, Options};

use crate::event_traces::lttng;
use crate::recorded::{CAPTURES, capture};

const KINDS: [Kind; 9] = {
    use Kind::*;
    [Folded, Perf, Ftrace, Babeltrace, Bpftrace, Bcc, Dtrace, Systemtap, Pprof]
};
const PIECES: [&str; 30] = [
    "\n",
    "\n\n",
    " ",
    "\t",
    ";",
    ":",
    ": ",
    "(",
    ")",
    "[",
    "]",
    "]: ",
    "`",
    "+0x",
    "0x",
    "--",
    "@[",
    "=",
    " = ",
    "\"",
    ",",
    ".",
    "é",
    "😀",
    "0",
    "-1",
    "18446744073709551615",
    "99999999999999999999999",
    "END",
    "->",
];

/// XPROF_TEST_SEED tries other inputs.
fn config(cases: u32) -> Config {
    let seed = std::env::var("XPROF_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

fn read(kind: Kind, bytes: &[u8], options: &Options) -> Option<Profile> {
    xprof_import::read(kind, bytes, bytes, "input", options).ok().map(|(profile, _)| profile)
}

fn written(format: Format, profile: &Profile) -> Vec<u8> {
    let mut out = Vec::new();
    format.write(profile, &View::default(), &mut out).unwrap();
    out
}

/// The start of a real capture, with pieces cut out and others put in.
fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let texts = CAPTURES.iter().map(|it| capture(it.0)).chain([lttng(true), lttng(false)]);
    let starts: Vec<Vec<u8>> = texts.map(|text| text.bytes().take(3000).collect()).collect();
    let edits = prop::collection::vec((any::<Index>(), 0..12usize, select(&PIECES[..])), 0..40);
    (select(starts), edits).prop_map(|(mut bytes, edits)| {
        for (at, cut, piece) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + cut).min(bytes.len()), piece.bytes());
        }
        bytes
    })
}

/// Names that folded text can hold, and weights in thousandths.
fn stacks() -> impl Strategy<Value = BTreeMap<String, u64>> {
    let frames = prop::collection::vec("[a-cé<(]([a-c<>&=,:'\" ]{0,6}[a-c)])?(_\\[k\\])?", 2..6);
    let label = select(&["", ";[io]", ";[lock: a]", ";[sleep];--;b;a"][..]);
    let stack = (frames, label).prop_map(|(frames, label)| frames.join(";") + label);
    prop::collection::btree_map(stack, 1..1u64 << 40, 1..30)
}

fn thousandths(folded: &[u8]) -> BTreeMap<String, u64> {
    let parse = |line: &str| {
        let (stack, weight) = line.rsplit_once(' ').unwrap();
        let (whole, fraction) = weight.split_once('.').unwrap_or((weight, ""));
        (stack.to_owned(), format!("{whole}{fraction:0<3}").parse().unwrap())
    };
    str::from_utf8(folded).unwrap().lines().map(parse).collect()
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn no_reader_panics_and_what_is_read_can_be_written(bytes in damaged(), is_cut: bool, blame: bool) {
        let range = is_cut.then_some(TimeRange { from: Nanos(1000), to: Nanos(30_000_000) });
        let options = Options { range, blame, ..Options::default() };
        let detected = Kind::of(&bytes);
        for kind in KINDS {
            let Some(profile) = read(kind, &bytes, &options) else { continue };
            prop_assert_eq!(profile.validate(), Ok(()));
            if detected == Some(kind) {
                let view = View::default();
                let comparison = Comparison::new(["a", "b"], [&profile; 2], None, &view).unwrap();
                prop_assert_eq!(comparison.growth_above(0.0), None);
                Format::ALL.iter().for_each(|format| drop(format.0.write(&profile, &view, &mut Vec::new())));
            }
        }
    }

    #[test]
    fn no_reader_panics_on_scraps(pieces in prop::collection::vec(select(&PIECES[..]), 0..30)) {
        let text = pieces.concat();
        for kind in KINDS.into_iter().chain(Kind::of(text.as_bytes())) {
            let profile = read(kind, text.as_bytes(), &Options::default());
            prop_assert!(profile.is_none_or(|profile| profile.validate().is_ok()));
        }
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn writing_and_reading_keeps_every_weight(stacks in stacks()) {
        let line = |(stack, weight): (&String, &u64)| format!("{stack} {}.{:03}\n", weight / 1000, weight % 1000);
        let text: String = stacks.iter().map(line).collect();
        prop_assert_eq!(Kind::of(text.as_bytes()), Some(Kind::Folded));
        let profile = read(Kind::Folded, text.as_bytes(), &Options::default()).unwrap();
        prop_assert_eq!(&thousandths(&written(Format::Folded, &profile)), &stacks);

        let json = written(Format::Recording, &profile);
        let again = recording::read(Input::open(&json[..], "json").unwrap(), "json").unwrap().unwrap();
        prop_assert_eq!(&again, &profile);

        let mut merger = xprof_analysis::Merger::new("a", profile, usize::MAX);
        merger.add("b", again).unwrap();
        let merged = merger.finish();
        let doubled: BTreeMap<_, _> = stacks.iter().map(|(stack, weight)| (stack.clone(), 2 * weight)).collect();
        prop_assert_eq!(&thousandths(&written(Format::Folded, &merged)), &doubled);

        let file: serde_json::Value = serde_json::from_slice(&written(Format::Speedscope, &merged)).unwrap();
        let weights = file["profiles"][0]["weights"].as_array().unwrap().iter();
        let weights: Vec<u64> = weights.map(|it| (it.as_f64().unwrap() * 1000.0).round() as u64).collect();
        prop_assert_eq!(weights, doubled.into_values().collect::<Vec<_>>());
    }
}
