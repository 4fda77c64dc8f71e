//! Each wait has the right label, and `--state` and `--min` select by it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use xprof_tests::{
    Bracket, Cgroup, MS, Report, Sandbox, assert_contains, assert_share, by_system, cases,
};

use crate::portable::assert_competitors_are_runnable;

cases![
    Ebpf, Root, OldFreezer: a_sleeper_is_stopped_while_the_old_freezer_has_it;
    Ebpf, Root: a_sleeper_that_is_moved_to_another_cpu_stays_asleep;
    Root, Able(Unwinding):
        a_killable_wait_is_blocked,
        a_stopped_process_is_stopped,
        a_preempted_thread_is_runnable,
        state_selects_labels;
    Root, Able(EveryWait):
        min_leaves_out_short_waits_and_says_how_much,
        each_stack_has_a_count_extremes_and_a_histogram;
    Linux, Root, Disk, Able(Unwinding): a_disk_wait_is_io;
    Root, Cgroups, Able(EarlierStacks): a_frozen_process_is_stopped
];

fn offcpu(sandbox: &Sandbox, options: &[&str], mode: &[&str]) -> Report {
    sandbox.trace(&[&["offcpu"], options, &["--", &sandbox.workload("states")], mode].concat())
}

fn a_killable_wait_is_blocked(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--no-children"], &["blocked"]);
    // vfork keeps its return address in a register, which DTrace does not read.
    let caller = by_system("wait_for_vfork", "[unknown]");
    report.assert_waited(&format!("_start;..;main;{caller};vfork;..;[blocked]"), "wait_for_vfork");
}

/// From Linux 6.12 to 7.2 the scheduler's own stamp takes a quarter of these sleeps for waits for a CPU.
fn a_sleeper_that_is_moved_to_another_cpu_stays_asleep(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &[], &["migrate"]);
    let asleep = report.under("sleep_and_be_moved;..;[sleep]");
    let outer = report.truth.bracket("slept").most;
    Bracket { least: 20.0 * 29.0 * MS, most: outer }.assert_holds("asleep", asleep);
}

fn a_stopped_process_is_stopped(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--no-children"], &["stopped"]);
    let stop = by_system("do_signal_stop_[k]", "thread_suspend*");
    report.assert_waited(&format!("main;stop_itself;..;{stop};..;[stopped]"), "stop_itself");
}

fn a_preempted_thread_is_runnable(sandbox: &Sandbox) {
    assert_competitors_are_runnable(&offcpu(sandbox, &["--group-by", "thread"], &["runnable"]));
}

fn a_disk_wait_is_io(sandbox: &Sandbox) {
    let disk = sandbox.disk();
    let report = offcpu(sandbox, &[], &["io", disk.path().join("file").to_str().unwrap()]);
    report.assert_waited("main;write_to_disk;write_block", "writing");
    let sleeps = report.counts(sandbox).with("write_block").select(|line| !line.has("[runnable]"));
    assert_eq!(sleeps.total(), report.truth.sum("sleeps"));
    assert_share("io", sleeps.under("*io_schedule*;..;[io]"), sleeps.total(), 90.0);
}

fn a_frozen_process_is_stopped(sandbox: &Sandbox) {
    let cgroup = Cgroup::create();
    let chain = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    cgroup.take(&chain);
    cgroup.freeze();
    let report = sandbox.trace(&["offcpu", "--pid", &chain.pid(), "-d", "300ms"]);
    assert_eq!(report.under("_start;..;main;..;[stopped]"), report.window());
}

/// Its sleep begins before the freezing, and goes on after the thaw. xprof looks every 20 ms, when it gets a CPU.
fn a_sleeper_is_stopped_while_the_old_freezer_has_it(sandbox: &Sandbox) {
    let cgroup = Cgroup::of_old_freezer();
    let mut chain = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    cgroup.take(&chain);
    let trace = sandbox.start(&["offcpu", "--pid", &chain.pid()]);
    let (start, pause) = (Instant::now(), || sleep(Duration::from_millis(500)));
    cgroup.write("freezer.state", "FROZEN");
    pause();
    cgroup.write("freezer.state", "THAWED");
    let frozen = Bracket { least: 500.0 * MS, most: start.elapsed().as_nanos() as f64 };
    pause();
    chain.go();
    let report = trace.finish_after(chain);
    frozen
        .give_or_take(150.0 * MS)
        .assert_holds("frozen", report.under("_start;..;main;read;..;[stopped]"));
    report.under("_start;..;main;read;..;[sleep]");
    assert!(report.total() <= report.window() && report.losses().is_empty(), "{:?}", report.folded);
}

fn state_selects_labels(sandbox: &Sandbox) {
    for states in ["blocked", "sleep", "runnable", "blocked,sleep"] {
        let report = offcpu(sandbox, &["--state", states, "--group-by", "state"], &["blocked"]);
        let expected: Vec<String> =
            states.split(',').map(|state| format!("[state: {state}]")).collect();
        assert_eq!(Vec::from_iter(report.roots()), expected);
        report.under(by_system("main;wait_for_vfork", "main;..;*vfork"));
    }
}

fn min_leaves_out_short_waits_and_says_how_much(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--min", "200ms", "--state", "sleep"], &["lengths"]);
    report.assert_napped("short_and_long", "long");
    let least = report.truth.bracket("short").least;
    let left_out = Bracket { least, most: report.window() - report.total() };
    left_out.assert_holds("left out", report.loss("below-minimum"));
    assert_contains(&report.stderr, "shorter than --min");
}

fn each_stack_has_a_count_extremes_and_a_histogram(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--state", "sleep"], &["lengths"]);
    let samples = report.recording["samples"].as_array().unwrap();
    let tally =
        samples.iter().map(|sample| &sample["tally"]).find(|tally| tally["count"] == 20).unwrap();
    let [min, max, total] =
        ["min_ns", "max_ns", "total_ns"].map(|name| tally[name].as_f64().unwrap());
    let naps = report.truth.brackets("short").into_iter();
    naps.reduce(Bracket::max).unwrap().assert_holds("the longest", max);
    report.truth.bracket("short").assert_holds("all", total);
    assert!(0.0 < min && 20.0 * min <= total && total <= 20.0 * max, "{tally}");
    let buckets: Vec<[f64; 3]> = serde_json::from_value(tally["histogram"].clone()).unwrap();
    assert_eq!(buckets.iter().map(|bucket| bucket[2]).sum::<f64>(), 20.0);
    let (first, last) = (buckets[0], buckets[buckets.len() - 1]);
    assert!((first[0]..first[1]).contains(&min) && (last[0]..last[1]).contains(&max), "{tally}");
}
