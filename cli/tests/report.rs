//! `xprof report` and the usage errors, which need no privileges. The fixtures are made-up
//! recordings in each format version, which every later xprof must read to the same values.

mod common;

use common::{assert_in_order, assert_reads, report_of, xprof};
use serde_json::Value;

const V1: &str = include_str!("fixtures/v1.json");
const LOCKS: &str = include_str!("fixtures/v1-lockwait.json");
const QUEUES: &str = include_str!("fixtures/v1-accept-latency.json");
const IMPORT: &str = include_str!("fixtures/v2-import.json");
const NUMBERS: &str = include_str!("fixtures/v2-numbers.json");
const V3: &str = include_str!("fixtures/v3.json");
const FOLDED: &str = "\
[lost];[runnable] 399
shop;[truncated];</title><script>?[2J;[sleep] 1600
shop;main;shop+0x1200;io_schedule_[k];[io] 14000
shop;main;take<[u8: 2]>;[on-cpu] 4001
";

fn report(options: &[&str]) -> String {
    report_of(V1, options)
}

fn weights(folded: &str) -> Vec<&str> {
    folded.lines().map(|line| line.rsplit(' ').next().unwrap()).collect()
}

#[test]
fn folded_text_merges_processes_and_rounds_last() {
    assert_eq!(report(&[]), FOLDED);
}

#[test]
fn units() {
    assert_eq!(weights(&report(&["--unit", "ns"])), ["399200", "1600000", "14000000", "4000800"]);
    assert_eq!(weights(&report(&["--unit", "ms"])), ["2", "14", "4"]);
    assert_eq!(weights(&report(&["--unit", "count"])), ["4", "1", "2", "4"]);
}

#[test]
fn rounding_that_hides_time_is_pointed_out() {
    let small = V1.replace("14000000", "400000").replace("1600000", "400000");
    let (_, _, stderr) = xprof(&["report", "-", "--unit", "ms"], small.as_bytes());
    assert!(stderr.contains("add up to 4 ms, not 5.2"), "{stderr}");
}

#[test]
fn groups_become_root_frames() {
    for (keys, line) in [
        ("pid", "[pid: 20];shop;main;take<[u8: 2]>;[on-cpu] 1000"),
        ("thread", "[thread: till 2 21];shop;main;take<[u8: 2]>;[on-cpu] 1000"),
        ("state", "[state: on-cpu];shop;main;take<[u8: 2]>;[on-cpu] 4001"),
        ("cgroup,pid", "[cgroup: /a];[pid: 10];shop;main;take<[u8: 2]>;[on-cpu] 3000"),
        ("pid", "[pid: ?];[lost];[runnable] 399"),
    ] {
        let folded = report(&["--group-by", keys]);
        assert!(folded.lines().any(|found| found == line), "{line} is not in:\n{folded}");
    }
}

#[test]
fn a_recording_survives_being_written_again() {
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    for recording in [V1, LOCKS, QUEUES, IMPORT, NUMBERS] {
        let mut migrated = parse(recording);
        migrated["version"] = 3.into();
        assert_eq!(parse(&report_of(recording, &["--format", "json"])), migrated);
    }
}

#[test]
fn version_2_has_imports_and_holds() {
    assert_eq!(report_of(NUMBERS, &[]), "main 2.5\nmain;[off-cpu] 7\n");
    assert_eq!(report_of(IMPORT, &[]), "t2;do_brk_[k];[lock: &mm->mmap_lock] 36000\n");
    assert_in_order(
        &report_of(IMPORT, &["--format", "summary"]),
        &["40.0 ms  &mm->mmap_lock, t1 1 in do_brk"],
    );
}

#[test]
fn version_3_tells_reused_ids_apart_and_counts_merged_threads() {
    let lines = "[pid: 7];job;main;[sleep] 3000\n[pid: ended];job;[merged];nap;[sleep] 500\n";
    assert_eq!(report_of(V3, &["--group-by", "pid"]), lines);
    assert_in_order(
        &report_of(V3, &["--format", "summary"]),
        &["from 42 threads in 32 processes", "500.0 µs under [merged]"],
    );
}

#[test]
fn every_version_migrates_to_the_newest_and_keeps_all_that_it_held() {
    for old in [V1, LOCKS, QUEUES, include_str!("fixtures/v1-sampled.json"), IMPORT, NUMBERS, V3] {
        let new = report_of(old, &["--format", "json"]);
        let [mut old, new] = [old, &new].map(|text| serde_json::from_str::<Value>(text).unwrap());
        old["version"] = 3.into();
        assert_holds(&new, &old, "");
    }
}

/// `new` may have more fields, and may leave out those that are empty.
fn assert_holds(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .for_each(|(key, old)| assert_holds(&new[key], old, &format!("{path}/{key}"))),
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_holds(new, old, path))
        }
        _ => assert!(
            new == old || new.is_null() && *old == serde_json::json!([]),
            "{path}: {new}, not {old}"
        ),
    }
}

#[test]
fn unknown_labels_losses_and_tables_are_tolerated() {
    let later = V3
        .replacen(r#""label": "sleep""#, r#""label": {"gil": "main"}"#, 1)
        .replacen(r#""label": "sleep""#, r#""label": "throttled""#, 1)
        .replace(r#""kind": "merged""#, r#""kind": "cosmic-ray""#)
        .replace(r#""notices""#, r#""gadgets": [{"kind": "file"}], "notices""#);
    assert_in_order(
        &report_of(&later, &[]),
        &["job;main;[gil: main] 1000", "job;main;[throttled] 2000"],
    );
    let summary = report_of(&later, &["--format", "summary"]);
    assert_in_order(
        &summary,
        &["500.0 µs affected by a loss that this xprof does not know", "cosmic-ray"],
    );
    for format in ["svg", "html", "csv", "speedscope", "trace"] {
        report_of(&later, &["--format", format]);
    }
}

#[test]
fn the_summary_ranks_states_and_stacks_and_explains_losses() {
    let summary = report(&["--format", "summary", "-v"]);
    assert_in_order(
        &summary,
        &[
            "20.0 ms of wall time in a window of 1.00 s, from 2 threads in 2 processes.",
            "io           14.0 ms   70.0%          2     9.0 ms",
            "on-cpu        4.0 ms   20.0%          4          -",
            "70.0%    14.0 ms  [io] shop, 2x\n    kernel: io_schedule\n      user: shop+0x1200 < main",
            "Whole stacks: 90.0% of the time; 90.0% of 100 were walked in the kernel.\n",
            "399.2 µs under [lost]",
            "advice: narrow the target",
            "note: A notice from the backend.",
        ],
    );
    assert!(!summary.contains('\x1b'));
    let by_count = report(&["--format", "summary", "--unit", "count", "-v"]);
    assert_in_order(&by_count, &["36.4%     4.0 ms", "18.2%    14.0 ms", "9.1%     1.6 ms"]);
}

#[test]
fn lock_lines_carry_their_query_wait_event_and_waker() {
    assert_eq!(
        report_of(LOCKS, &["--group-by", "query"]),
        "[query: UPDATE a SET b = $1:];bank;main;pay;pthread_mutex_lock;[lock: mutex ledger];--;\
         pthread_mutex_unlock;audit;main;clerk_2 14000\n\
         [query: none];bank;main;vm_mmap_pgoff_[k];[wait: IO:DataFileRead];\
         [lock: rwsem mmap_lock (write)] 1600\n"
    );
}

#[test]
fn the_lock_summary_has_tables_by_lock_and_caller() {
    let row = "2 14.0 ms 7.0 ms 5.0 ms 9.0 ms 5.0 ms 9.0 ms";
    assert_reads(
        &report_of(LOCKS, &["--format", "summary", "-v"]),
        &[
            &format!("count total mean min max p50 p99 lock {row} mutex ledger"),
            "rwsem mmap_lock (write)",
            &format!("caller {row} pay"),
            "ended by clerk 2 user: pthread_mutex_unlock < audit < main",
            "900.0 ms left out: idle waiting",
        ],
    );
}

#[test]
fn marks_stand_before_the_listener() {
    assert_eq!(
        report_of(QUEUES, &[]),
        "app;[queued before start];[never accepted];[listener: unix:/run/a:b.sock];--;handler;main;app 1000000\n\
         app;main;accept4;[listener: unix:/run/a:b.sock];--;handler;main;app 500000\n"
    );
    assert!(report_of(QUEUES, &["--format", "svg"]).contains("listener 100.0% (teal)"));
}

#[test]
fn each_listener_has_a_paragraph() {
    assert_in_order(
        &report_of(QUEUES, &["--format", "summary", "-v"]),
        &[
            "\nunix:/run/a;b.sock\n  count 3, mean 500.0 ms, p50 250.",
            ", p90 1.00 s, p99 1.00 s, max 1.00 s\n  peak queue depth 3, backlog 2 (full), overflows 7\n",
            "  1 never accepted",
            "  1 queued before start",
            &format!("under  268.4 ms         2 {}\n", "#".repeat(40)),
            "    under  536.9 ms         0\n",
            &format!("    under    1.07 s         1 {}\n", "#".repeat(20)),
            "With no wait to report: tcp:[::1]:80\n",
            "meanwhile in app\n      user: handler < main\n",
            "4 connections are missing",
        ],
    );
}

#[test]
fn grouping_by_what_was_not_recorded_is_refused() {
    for key in ["lock", "caller", "query", "listener"] {
        let (status, _, stderr) = xprof(&["report", "-", "--group-by", key], V1.as_bytes());
        assert!(status == 1 && stderr.contains(&format!("has no {key} to group by")), "{stderr}");
    }
}

#[test]
fn the_flame_graph_has_the_unit_and_colours_of_the_states() {
    let svg = report(&["--format", "svg", "--unit", "ms"]);
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(&svg, options).unwrap();
    let colour = |title: &str| {
        let titled = document
            .descendants()
            .find(|node| node.has_tag_name("title") && node.text() == Some(title));
        let fill = titled
            .unwrap_or_else(|| panic!("no {title}"))
            .next_sibling_element()
            .unwrap()
            .attribute("fill");
        let parts = fill.unwrap().trim_matches(|c: char| !c.is_ascii_digit()).split(',');
        let parts: Vec<u8> = parts.map(|part| part.parse().unwrap()).collect();
        ["red", "green", "blue"][(0..3).max_by_key(|&at| parts[at]).unwrap()]
    };
    assert_eq!(colour("io_schedule (14 ms, 70.00%)"), "green");
    assert_eq!(colour("main (18 ms, 90.00%)"), "green");
    assert_eq!(colour("take<[u8: 2]> (4 ms, 20.00%)"), "red");
    assert_eq!(colour("</title><script>?[2J (2 ms, 8.00%)"), "blue");
    assert!(document.descendants().any(|node| node.text() == Some("wall time of shop <a&b>")));
}

#[test]
fn a_recording_may_have_passed_through_windows() {
    let crlf = V1.replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{crlf}").into_bytes(), utf16] {
        assert_eq!(xprof(&["report", "-"], &bytes).1, FOLDED);
    }
}

#[test]
fn bad_recordings_are_explained() {
    for (input, cause) in [
        (String::new(), "is empty"),
        ("Dear all,\nit is slow.".into(), "is in no format that xprof reads"),
        ("{\"a\": 1}".into(), "is JSON, but not"),
        (V1[..500].into(), "is damaged: EOF"),
        (V1.replace("\"version\": 1", "\"version\": 99"), "upgrade xprof"),
        (r#"{"format": "xprof", "version": 4, "run": 7}"#.into(), "is from a newer xprof"),
        (V1.replace("\"stack\": 3", "\"stack\": 4"), "entry 4 of its 4 stacks"),
        (V1.replace("[4, 6]", "[4, 7]"), "entry 7 of its 7 frames"),
        (V1.replace("\"thread\": 1", "\"thread\": 2"), "entry 2 of its 2 threads"),
        (V1.repeat(2), "a second object"),
        (IMPORT.replace("\"thread\": 0", "\"thread\": 2"), "entry 2 of its 2 threads"),
        (NUMBERS.replace("\"decimals\": 2", "\"decimals\": 99"), "its scale is unknown"),
        (V1.replace("3000400", "-1"), "is damaged"),
        (LOCKS.replace("\"caller\": 5", "\"caller\": 6"), "entry 6 of its 6 frames"),
        (LOCKS.replace("\"query\": 1", "\"query\": 2"), "entry 2 of its 2 queries"),
        (LOCKS.replace("\"stack\": 1", "\"stack\": 3"), "entry 3 of its 3 stacks"),
        (LOCKS.replace("[1, 7000000", "[2, 7000000"), "entry 2 of its 2 samples"),
    ] {
        let (status, stdout, stderr) = xprof(&["report", "-"], input.as_bytes());
        assert!(
            status == 1 && stdout.is_empty() && stderr.contains(cause) && stderr.contains("fix: "),
            "{stderr}"
        );
    }
    assert!(xprof(&["report", "/dev/zero"], b"").2.contains("is in no format"));
}

#[test]
fn absurd_numbers_do_not_panic() {
    let huge = V1.replace("14000000", &u64::MAX.to_string()).replace("997", "0");
    for (format, status) in [
        ("folded", 0),
        ("summary", 0),
        ("svg", 1),
        ("html", 0),
        ("csv", 0),
        ("trace", 0),
        ("speedscope", 0),
    ] {
        assert_eq!(
            xprof(&["report", "-", "--format", format], huge.as_bytes()).0,
            status,
            "{format}"
        );
    }
    for number in ["973078528", "1006632960", "1500000000", " 2]", " 3,"] {
        let huge = number.replace(number.trim_matches([' ', ']', ',']), &u64::MAX.to_string());
        let recording = QUEUES.replace("[0, 2]", "[0,2]").replace(number, &huge);
        assert_eq!(
            xprof(&["report", "-", "--format", "summary"], recording.as_bytes()).0,
            0,
            "{number}"
        );
    }
}

#[test]
fn usage_errors_give_status_2() {
    for arguments in [
        &["report", "-", "-o", "out.png"][..],
        &["report", "-", "-o", "out.csv", "--invert"],
        &["report", "-", "-"],
        &["report", "-", "--from", "2", "--to", "1"],
        &["report", "-", "--frame", "("],
        &["report", "-", "--input-unit", "0hz"],
        &["diff", "a", "b", "-o", "out.json"],
        &["diff", "a", "b", "--fail-above", "nan"],
        &["oncpu", "-F", "0", "--", "true"],
        &["oncpu", "--min", "1ms", "--", "true"],
        &["offcpu", "--state", "tired", "--", "true"],
        &["offcpu", "-d", "0", "--", "true"],
        &["wall", "--pid", "0"],
        &["wall", "--pid", "2147483647", "--", "true"],
        &["wall", "true"],
        &["wall", "--format", "jsonl", "--", "true"],
        &["accept-latency", "udp", "--", "true"],
        &["accept-latency", "unix", "--port", "80", "--", "true"],
        &["accept-latency", "--port", "0", "--", "true"],
        &["accept-latency", "--events", "-o", "-", "--", "true"],
        &["accept-latency", "--events", "--format", "svg", "--", "true"],
        &["accept-latency", "--blame", "--timeline", "-o", "x.json", "--", "true"],
        &["accept-latency", "-F", "99", "--", "true"],
        &["lockwait", "--kernel", "--idle", "--", "true"],
        &["lockwait", "--function", "", "--", "true"],
        &["offcpu", "--timeline", "--", "true"],
        &["offcpu", "--group-by", "lock", "--", "true"],
    ] {
        assert_eq!(xprof(arguments, b"").0, 2, "{arguments:?}");
    }
}
