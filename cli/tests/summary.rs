//! The summary: the answer first, in the user's own functions.

mod common;

use common::{assert_reads, fixture, notes_on, report_of};

/// Of folded text in milliseconds.
fn summary(stacks: &str, options: &[&str]) -> String {
    report_of(stacks, &[&["--format", "summary", "--input-unit", "ms"], options].concat())
}

fn opening(summary: &str) -> String {
    Vec::from_iter(summary.lines().take(8)).join("\n")
}

#[test]
fn the_system_and_the_runtime_fold_into_the_operation() {
    let stacks = "shop;_start;main;save;std::fs::File::sync_all;fsync;ext4_sync_file_[k];schedule_[k];[io] 700\n\
                  shop;_start;main;render;memcpy;[on-cpu] 300\n";
    assert_reads(
        &opening(&summary(stacks, &[])),
        &[
            "shop waited 700.0 ms (70%) for the disk, in save, which called std::fs::File::sync_all.",
            "shop ran for 300.0 ms (30%) in render, which called memcpy.",
        ],
    );
}

#[test]
fn the_caller_is_in_sight_however_deep_the_library_goes() {
    let library = ";__pthread_cond_wait_common_with_a_long_name".repeat(12);
    let text = summary(
        &format!("app;main;wait_for_connection;pthread_cond_wait{library};[sleep] 9\n"),
        &["-v"],
    );
    assert_reads(
        &text,
        &["user: __pthread", "< … < pthread_cond_wait < wait_for_connection < main"],
    );
}

#[test]
fn idle_threads_are_set_aside_and_named() {
    let stacks = "shop;main;serve;accept4;[sleep] 90000\nshop;main;handle;usleep;[sleep] 1000\n";
    let text = summary(stacks, &[]);
    assert_reads(&opening(&text), &["1.00 s (100%) in handle, which called usleep."]);
    assert!(
        !opening(&text).contains("serve") && text.contains("\nIdle, set aside: 90.00 s (serve).\n"),
        "{text}"
    );
}

#[test]
fn a_process_that_only_waits_shows_where() {
    let text = summary("shop;main;serve;accept4;[sleep] 90000\n", &[]);
    assert_reads(
        &text,
        &["shop only waited for work, in serve, which called accept4.", "accept4 < serve < main"],
    );
}

#[test]
fn a_target_that_hardly_runs_shows_its_largest_idle_stack_too() {
    let stacks =
        "app;main;nap;usleep;[sleep] 100\napp;main;await_job;pthread_cond_wait;[sleep] 900\n";
    let mut recording: serde_json::Value =
        serde_json::from_str(&report_of(stacks, &["--input-unit", "ms", "--format", "json"]))
            .unwrap();
    recording["run"]["window"]["length_ns"] = 1_000_000_000.into();
    recording["run"]["import"]["quantity"] = "wall".into();
    let text = report_of(&recording.to_string(), &["--format", "summary"]);
    assert_reads(
        &text,
        &["user: usleep < nap < main", "user: pthread_cond_wait < await_job < main"],
    );
}

#[test]
fn the_work_of_a_child_is_the_finding() {
    let text = report_of(&fixture("v3-build.json"), &["--format", "summary"]);
    assert_reads(&opening(&text), &["cc1 parser.c ran for"]);
    assert!(!opening(&text).contains("wait4"), "{text}");
    assert_reads(&text, &["Waiting for traced processes, set aside:", "make"]);
}

#[test]
fn a_convoy_names_the_lock_and_its_holder() {
    let convoy = fixture("v3-convoy.json");
    let first =
        ["for mutex index_lock, in look_up (catalog.c:9)", "held by catalog", "in reindex < main."];
    assert_reads(&opening(&report_of(&convoy, &["--format", "summary"])), &first);
    assert_reads(&notes_on(&convoy, &[]), &first);
}

#[test]
fn bookkeeping_is_one_line_and_the_next_command_is_last() {
    let text = report_of(&fixture("v3-convoy.json"), &["--format", "summary"]);
    let [next, books, before] = Vec::from_iter(text.lines().rev().take(3))[..] else {
        panic!("{text}")
    };
    assert!(next.starts_with("Next: xprof report FILE -o report.html"), "{text}");
    assert!(
        books.starts_with("Whole stacks: 99.9% of the time. Cost: ") && before.is_empty(),
        "{text}"
    );
    let verbose = report_of(&fixture("v3-convoy.json"), &["--format", "summary", "-v"]);
    assert_reads(&verbose, &["were walked in the kernel", "Cost: ", "stacks"]);
}

#[test]
fn top_sets_the_rows() {
    let stacks =
        String::from_iter((1..=20).map(|at| format!("app;main;work_{at};[on-cpu] {}\n", 100 + at)));
    for (options, rows) in [(&[][..], 5), (&["--top", "2"], 2), (&["--top", "19"], 19)] {
        let text = summary(&stacks, options);
        assert_eq!(text.lines().filter(|line| line.contains("%  work_")).count(), rows, "{text}");
        assert!(text.contains(&format!("({} other", 20 - rows)), "{text}");
    }
}

#[test]
fn every_fixture_fits_80_columns() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let files =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_file());
    let long = format!("app;main;{0}::{0};[lock: {0}] 5\n", "very_long_name".repeat(12));
    let inputs =
        Vec::from_iter(files.map(|path| std::fs::read_to_string(path).unwrap()).chain([long]));
    assert!(inputs.len() > 10);
    for (input, more) in inputs.iter().flat_map(|it| [(it, "--top=3"), (it, "-v")]) {
        let text = report_of(input, &["--format", "summary", more]);
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    }
}

#[test]
fn the_handler_of_a_queue_is_in_the_sentence_the_tables_and_the_filter() {
    let queues = fixture("v1-accept-latency.json");
    let text = report_of(&queues, &["--format", "summary"]);
    assert!(text.lines().nth(3).unwrap().ends_with("while app was in handler."), "{text}");
    assert!(report_of(&queues, &["--format", "csv"]).contains("\nfunction,handler,"));
    assert_eq!(report_of(&queues, &["--frame", "^handler$"]), report_of(&queues, &[]));
    assert_eq!(report_of(&queues, &["--not-frame", "^handler$"]), "");
}
