//! A folder of intervals: a row for each, clock times, and waits that seams have cut.

mod common;

use std::process::Command;

use common::{assert_reads, total};
use serde_json::{Value, json};
use tempfile::TempDir;

const SECOND: u64 = 1_000_000_000;
/// 2026-12-26T09:15:00Z.
const START: u64 = 1_798_276_500;

/// Ten seconds, in which one thread has one wait in `save`. Its start and length are in seconds.
fn interval(number: u64, start: u64, length: u64) -> Value {
    let (start, length) = (start * SECOND, length * SECOND);
    let bucket = 1u64 << length.ilog2();
    json!({
        "format": "xprof", "version": 3,
        "run": {
            "plan": {"kind": "offcpu", "states": ["io"], "min_ns": 0},
            "detail": {"blame": false, "timeline": false, "queries": false},
            "target": "shop", "backend": "ebpf",
            "host": {"name": "example", "os": "Linux", "kernel": "6.1.0", "arch": "x86_64", "cpus": 2},
            "window": {"start_unix_us": (START + 10 * number) * 1_000_000, "length_ns": 10 * SECOND},
            "walks": {"in_kernel": 1, "copied": 0}
        },
        "modules": [], "frames": [{"name": "save", "kind": "user"}], "stacks": [[0]],
        "threads": [{"pid": 7, "tid": 7, "process": "shop", "name": "shop", "start_ns": 1}],
        "samples": [{"thread": 0, "stack": 0, "label": "io", "tally":
            {"count": 1, "total_ns": length, "min_ns": length, "max_ns": length, "histogram": [[bucket, 2 * bucket, 1]]}}],
        "timeline": [[0, start, length]],
        "losses": [], "notices": []
    })
}

fn folder(waits: &[(u64, u64, u64)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for &(number, start, length) in waits {
        let text = interval(number, start, length).to_string();
        let ordered = format!(
            r#"{{"format":"xprof",{}"#,
            text.replace(r#""format":"xprof","#, "").split_off(1)
        );
        std::fs::write(folder.path().join(format!("part-{number}.json")), ordered).unwrap();
    }
    std::fs::write(folder.path().join("part-0.pb.gz"), "another output").unwrap();
    folder
}

/// A wait of 14 s begins at 09:15:28, and crosses two seams.
fn with_a_hang() -> TempDir {
    folder(&[(0, 4, 1), (1, 4, 1), (2, 8, 2), (3, 0, 10), (4, 0, 2), (5, 4, 1), (6, 4, 1)])
}

/// The status, and stdout or else stderr. The machine's clock is an hour ahead of UTC.
fn report(folder: &TempDir, options: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xprof"));
    let output = command
        .args(["report", "."])
        .args(options)
        .current_dir(folder)
        .env("TZ", "CET-1")
        .output()
        .unwrap();
    let text = if output.status.success() { output.stdout } else { output.stderr };
    (output.status.code().unwrap(), String::from_utf8(text).unwrap())
}

#[test]
fn a_past_hang_stands_out_and_the_next_command_finds_it() {
    let folder = with_a_hang();
    let text = report(&folder, &["--format", "summary"]).1;
    assert_reads(
        &text,
        &[
            "The interval from 10:15:30 stands out, with 10.00 s of waiting where 1.00 s is usual: save",
            "10:15:00 - 1.00 s # save",
            "10:15:30 - 10.00 s ########## save",
            "10:16:00 - 1.00 s # save",
        ],
    );
    let next = text.lines().last().unwrap().strip_prefix("Next: xprof report . ").unwrap();
    let options = Vec::from_iter(next.split(' ').take(4));
    assert_eq!(total(&report(&folder, &options).1), 10_000_000);
}

#[test]
fn the_parts_of_a_wait_become_one_again() {
    assert_reads(
        &report(&with_a_hang(), &["--format", "summary"]).1,
        &["io 18.00 s 100.0% 5 14.00 s"],
    );
}

#[test]
fn waits_on_both_sides_of_a_missing_interval_stay_apart() {
    let text = report(&folder(&[(0, 8, 2), (2, 0, 3)]), &["--format", "summary"]).1;
    assert_reads(&text, &["io 5.00 s 100.0% 2 3.00 s"]);
}

#[test]
fn times_are_on_the_clock_or_from_the_first_start() {
    let folder = with_a_hang();
    for [from, to] in [
        ["10:15:20", "10:15:50"],
        ["09:15:20Z", "09:15:50Z"],
        ["2026-12-26T10:15:20", "2026-12-26T09:15:50Z"],
        ["20s", "50s"],
    ] {
        assert_eq!(total(&report(&folder, &["--from", from, "--to", to]).1), 14_000_000, "{from}");
    }
    assert_eq!(total(&report(&folder, &["--from", "10:16"]).1), 1_000_000);
    let (status, said) = report(&folder, &["--from", "11:00"]);
    assert!(status == 1 && said.contains("it lasts from 2026-12-26 10:15:00 CET to"), "{said}");
}
