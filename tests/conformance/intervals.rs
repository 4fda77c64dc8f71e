//! `--every`: nothing is lost or doubled at the seams, and nothing piles up.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use xprof_tests::{
    Bracket, Folded, MS, Process, START_PRECISION_NS, Sandbox, Truth, assert_contains,
    assert_share, await_that, cases, is_emulated,
};

use crate::plans::assert_life_adds_up;

use crate::overhead::{assert_is_stuck, usual_budget};

cases![
    Ebpf, Root:
        each_interval_has_all_of_each_threads_time,
        the_intervals_add_up_to_the_workloads_clock,
        lock_waits_and_their_blame_cross_seams,
        a_wait_that_a_signal_set_aside_crosses_seams,
        a_wait_across_seams_merges_into_one,
        min_keeps_long_waits_that_are_cut,
        rare_waits_keep_their_stacks_under_a_budget,
        each_connection_is_in_one_interval,
        only_the_newest_are_kept,
        a_late_xprof_makes_one_longer_interval,
        ended_programs_are_let_go;
    Root: wrong_uses_are_refused
];

fn start(sandbox: &Sandbox, words: &[&str], every: &str, target: &[&str]) -> Process {
    let xprof =
        sandbox.spawn_xprof(&[words, &["--every", every, "-o", "part.json"], target].concat());
    xprof.await_stderr("tracing");
    xprof
}

fn parts(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files().into_iter().filter(|name| name.starts_with("part-")).collect()
}

fn merged(sandbox: &Sandbox, files: &[String], options: &[&str]) -> Folded {
    let words = ["report"]
        .into_iter()
        .chain(files.iter().map(String::as_str))
        .chain(options.iter().copied());
    Folded::parse(&sandbox.xprof(&Vec::from_iter(words)).expect_status(0).stdout)
}

fn run_of(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str::<Value>(&sandbox.read(file)).unwrap()["run"].take()
}

fn length(sandbox: &Sandbox, file: &str) -> f64 {
    run_of(sandbox, file)["window"]["length_ns"].as_f64().unwrap()
}

/// Returns once both of its threads exist.
fn endless_storm(sandbox: &Sandbox) -> Process {
    let storm = sandbox.spawn(&[&sandbox.workload("storm"), "1000000000"]);
    let threads = format!("/proc/{}/task", storm.pid());
    await_that("the storm has two threads", || fs::read_dir(&threads).unwrap().count() >= 2);
    storm
}

/// One thread hangs, and two switch as fast as they can.
fn each_interval_has_all_of_each_threads_time(sandbox: &Sandbox) {
    let hung = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    let storm = endless_storm(sandbox);
    let pids = format!("{},{}", hung.pid(), storm.pid());
    // An xprof that is late makes fewer intervals, and an emulated one may be 2 s late.
    let scale = if is_emulated() { 5.0 } else { 1.0 };
    let [every, duration] = [200.0, 2100.0].map(|ms| format!("{}ms", ms * scale));
    for words in [&["wall"][..], &["wall", "--overhead", usual_budget(), "--blame"]] {
        start(sandbox, words, &every, &["--pid", &pids, "-d", &duration]).finish().expect_status(0);
        let files = parts(sandbox);
        assert!(files.len() >= 5, "{files:?}");
        assert_eq!(
            files.iter().map(|file| length(sandbox, file)).sum::<f64>(),
            2100.0 * MS * scale
        );
        for (at, file) in files.into_iter().enumerate() {
            let length = length(sandbox, &file);
            let threads = merged(
                sandbox,
                std::slice::from_ref(&file),
                &["--unit", "ns", "--group-by", "thread"],
            );
            assert_eq!(threads.roots().len(), 3);
            threads.roots().iter().for_each(|it| assert_eq!(threads.under(it), length, "{it}"));
            assert_eq!(threads.under("_start;..;main;read;..;[sleep]"), length);
            // In a storm, an emulated xprof needs up to two intervals to learn the unwind rules.
            let percent = if is_emulated() && at < 2 { 75.0 } else { 95.0 };
            assert_share("whole", threads.under("descend;exchange"), 2.0 * length, percent);
            threads.assert_none("[lost]");
            fs::remove_file(sandbox.path(&file)).unwrap();
        }
    }
}

fn the_intervals_add_up_to_the_workloads_clock(sandbox: &Sandbox) {
    let outcome = start(sandbox, &["wall"], "100ms", &["--", &sandbox.workload("mixed")]).finish();
    let truth = Truth(outcome.expect_status(0).stdout);
    let all = merged(sandbox, &parts(sandbox), &["--unit", "ns", "--group-by", "thread"]);
    assert_life_adds_up(&all, &truth);
    truth.bracket("slept").assert_holds("asleep", all.napping("worker;rest"));
    all.assert_none("[lost]");
}

fn lock_waits_and_their_blame_cross_seams(sandbox: &Sandbox) {
    let command = ["--", &sandbox.workload("locks"), "holders"];
    let xprof = start(sandbox, &["lockwait", "--user", "--blame"], "100ms", &command);
    let truth = Truth(xprof.finish().expect_status(0).stdout);
    let all = merged(sandbox, &parts(sandbox), &["--unit", "ns"]);
    let waited = truth.bracket("long_holder") + truth.bracket("short_holder");
    waited.assert_holds("waits", all.under("[lock: mutex ledger]"));
    assert_share("blamed", all.under("[lock: mutex *;--;..;*_holder"), all.total(), 50.0);
    all.assert_none("[lost]");
}

fn a_wait_that_a_signal_set_aside_crosses_seams(sandbox: &Sandbox) {
    let command = ["--", &sandbox.workload("handlers"), "blocks"];
    let outcome = start(sandbox, &["lockwait"], "200ms", &command).finish().expect_status(0);
    let (truth, all) = (Truth(outcome.stdout), merged(sandbox, &parts(sandbox), &["--unit", "ns"]));
    truth.bracket("waited").assert_holds("both parts", all.under("[lock: mutex ledger]"));
    truth.bracket("handled").assert_holds("the handler's", all.under("on_signal;..;write"));
}

fn a_wait_across_seams_merges_into_one(sandbox: &Sandbox) {
    let xprof = start(sandbox, &["offcpu", "--state", "sleep"], "200ms", &["--", "sleep", "1.5"]);
    xprof.finish().expect_status(0);
    assert!(parts(sandbox).len() > 1);
    let whole = sandbox.xprof(&["report", ".", "--frame", "nanosleep", "--format", "json"]);
    let whole: Value = serde_json::from_str(&whole.expect_status(0).stdout).unwrap();
    let sum = |field: &str| -> u64 {
        whole["samples"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["tally"][field].as_u64().unwrap())
            .sum()
    };
    assert_eq!((sum("count"), sum("max_ns")), (1, sum("total_ns")));
}

fn min_keeps_long_waits_that_are_cut(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let outcome =
        start(sandbox, &["offcpu", "--min", "500ms"], "200ms", &["--", &chain, "900"]).finish();
    let all = merged(sandbox, &parts(sandbox), &["--unit", "ns"]);
    let slept = Truth(outcome.expect_status(0).stdout).bracket("slept");
    slept.assert_holds("the sleep", all.napping("inner"));
}

fn rare_waits_keep_their_stacks_under_a_budget(sandbox: &Sandbox) {
    let mut hurried = sandbox.ready(&[&sandbox.workload("hurried"), "20000"]);
    let xprof =
        start(sandbox, &["offcpu", "--overhead", "0.1"], "100ms", &["--pid", &hurried.pid()]);
    hurried.go();
    let truth = hurried.await_stdout("done");
    xprof.signal(libc::SIGINT);
    xprof.finish().expect_status(0);
    let (files, all) = (parts(sandbox), merged(sandbox, &parts(sandbox), &["--unit", "ns"]));
    let last = files.last().unwrap();
    let end = 1e3 * run_of(sandbox, last)["window"]["start_unix_us"].as_f64().unwrap()
        + length(sandbox, last);
    let stuck_for = Bracket::exactly(end).give_or_take(START_PRECISION_NS) - truth.bracket("stuck");
    assert_is_stuck(&all, &truth, stuck_for);
}

fn each_connection_is_in_one_interval(sandbox: &Sandbox) {
    let server = crate::accept_latency::server(sandbox, "slow", "unix");
    let xprof = start(sandbox, &["accept-latency"], "100ms", &["--pid", &server.pid()]);
    let truth = server.run_on();
    xprof.finish().expect_status(0);
    let files = parts(sandbox);
    assert!(files.len() > 1);
    assert_eq!(
        merged(sandbox, &files, &["--unit", "count"]).under("[listener: unix:*"),
        truth.brackets("latency").len() as f64
    );
    let all = merged(sandbox, &files, &["--unit", "ns"]);
    truth.bracket("latency").assert_holds("latency", all.total());
}

fn only_the_newest_are_kept(sandbox: &Sandbox) {
    let earlier = "part-20200101T000000.000Z.json";
    fs::write(sandbox.path(earlier), "of another run").unwrap();
    let words = ["offcpu", "--keep", "2", "--tag", "service=shop", "-o", "part.pb.gz"];
    let said =
        start(sandbox, &words, "100ms", &["--", "sleep", "1.5"]).finish().expect_status(0).stderr;
    let written = Vec::from_iter(
        said.lines().filter_map(|line| line.strip_prefix("wrote ")?.split(": ").next()),
    );
    assert!(written.len() > 2, "{said}");
    let mut expected =
        Vec::from_iter(written.iter().rev().take(2).flat_map(|it| it.split(", ")).chain([earlier]));
    expected.sort_unstable();
    assert_eq!(sandbox.files(), expected);
    assert_eq!(run_of(sandbox, expected[1])["tags"]["service"], "shop");
}

fn a_late_xprof_makes_one_longer_interval(sandbox: &Sandbox) {
    let storm = endless_storm(sandbox);
    let xprof = start(sandbox, &["wall"], "100ms", &["--pid", &storm.pid(), "-d", "2s"]);
    xprof.signal(libc::SIGSTOP);
    sleep(Duration::from_millis(700));
    xprof.signal(libc::SIGCONT);
    xprof.finish().expect_status(0);
    let files = parts(sandbox);
    assert!(files.iter().any(|file| length(sandbox, file) >= 500.0 * MS));
    assert_eq!(merged(sandbox, &files, &["--unit", "ns"]).total(), 2.0 * 2000.0 * MS);
}

/// An open file would keep its disk space, and its container's mounts.
fn ended_programs_are_let_go(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let script = format!(
        "for n in $(seq 40); do cp {} gone-$n; ./gone-$n 20; done; echo over; read line",
        &*chain
    );
    let mut xprof = start(sandbox, &["offcpu"], "100ms", &["--", "sh", "-c", &script]);
    xprof.await_stdout("over");
    let folder = format!("/proc/{}/fd", xprof.pid());
    let still_open = || {
        let files = fs::read_dir(&folder)
            .unwrap()
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        files.filter(|path| path.to_string_lossy().contains("gone-")).count()
    };
    await_that("the files are closed", || still_open() == 0);
    xprof.go();
    let truth = Truth(xprof.finish().expect_status(0).stdout);
    let all = merged(sandbox, &parts(sandbox), &["--unit", "ns"]);
    let named = all.napping("gone-*;_start;..;main;outer;middle;inner");
    truth.bracket("slept").assert_holds("named", named);
}

fn wrong_uses_are_refused(sandbox: &Sandbox) {
    let name = sandbox.unique_name();
    let run =
        |words: &str| sandbox.xprof(&Vec::from_iter(words.split(' ').chain(["--exec", &name])));
    for (words, status, cause) in [
        ("wall --every 1s -o -", 2, "--every writes files"),
        ("wall --every 1s -o /dev/null", 2, "--every writes files"),
        ("wall --every 1s --format svg", 2, "--every writes files"),
        ("accept-latency --every 1s --blame", 2, "cannot do --every"),
        ("wall --tag a=1 --tag a=2", 2, "given twice"),
    ] {
        run(words).expect_refusal(status, cause);
    }
    for (words, cause) in [
        ("wall --every 1ms", "shortest interval"),
        ("wall --keep 3", "--every"),
        ("wall --tag pid=1", "sets pid itself"),
    ] {
        assert_contains(&run(words).expect_status(2).stderr, cause);
    }
    let cause = if xprof_tests::backend() == "ebpf" { "cannot write" } else { "cannot do --every" };
    if xprof_tests::backend() == "ebpf" {
        run("wall --every 1s --format json -o folder/").expect_refusal(1, "is a directory");
    }
    run("wall --every 1s -o missing/part.json").expect_refusal(1, cause);
}
