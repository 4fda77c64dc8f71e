//! Each wait has the right label, and `--state` and `--min` select by it.

use xprof_tests::{Cgroup, MS, Report, Sandbox, assert_contains, assert_near, assert_share, cases};

cases![
    Root, Able(Unwinding):
        a_killable_wait_is_blocked,
        a_stopped_process_is_stopped,
        a_preempted_thread_is_runnable,
        state_selects_labels;
    Root, Able(EveryWait):
        min_leaves_out_short_waits_and_says_how_much,
        each_stack_has_a_count_extremes_and_a_histogram;
    Root, Disk, Able(Unwinding): a_disk_wait_is_io;
    Root, Cgroups, Able(EarlierStacks): a_frozen_process_is_stopped
];

fn offcpu(sandbox: &Sandbox, options: &[&str], mode: &[&str]) -> Report {
    sandbox.trace(&[&["offcpu"], options, &["--", &sandbox.workload("states")], mode].concat())
}

fn a_killable_wait_is_blocked(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--no-children"], &["blocked"]);
    let waited = report.with("_start;..;main;wait_for_vfork;vfork");
    assert_near("vfork", waited.total(), report.truth.sum("waited"), 3.0);
    assert_share("blocked", waited.under("[blocked]"), 400.0 * MS, 97.0);
}

fn a_stopped_process_is_stopped(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--no-children"], &["stopped"]);
    let waited = report.with("main;stop_itself;..;do_signal_stop_[k]");
    assert_near("stop", waited.total(), report.truth.sum("waited"), 3.0);
    assert_share("stopped", waited.under("[stopped]"), waited.total(), 90.0);
}

fn a_preempted_thread_is_runnable(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &[], &["runnable"]);
    assert_near("runnable", report.under("[runnable]"), report.truth.sum("waited"), 3.0);
    let competing = report.with("compete");
    assert_share(
        "of the competitors' waits",
        competing.under("[runnable]"),
        competing.total(),
        99.0,
    );
}

fn a_disk_wait_is_io(sandbox: &Sandbox) {
    let disk = sandbox.disk();
    let report = offcpu(sandbox, &[], &["io", disk.path().join("file").to_str().unwrap()]);
    let writing = report.with("main;write_to_disk");
    let asleep = writing.total() - writing.under("[runnable]");
    assert_share("io", writing.under("*io_schedule*;..;[io]"), asleep, 90.0);
    assert_share(
        "of the writer's time off the CPU",
        writing.total(),
        report.truth.sum("waited"),
        50.0,
    );
}

fn a_frozen_process_is_stopped(sandbox: &Sandbox) {
    let cgroup = Cgroup::create();
    let chain = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    cgroup.take(&chain);
    cgroup.write("cgroup.freeze", "1");
    let report = sandbox.trace(&["offcpu", "--pid", &chain.pid(), "-d", "300ms"]);
    assert_near("frozen", report.under("_start;..;main;..;[stopped]"), 300.0 * MS, 3.0);
}

fn state_selects_labels(sandbox: &Sandbox) {
    for states in ["blocked", "sleep", "runnable", "blocked,sleep"] {
        let report = offcpu(sandbox, &["--state", states, "--group-by", "state"], &["blocked"]);
        let expected: Vec<String> =
            states.split(',').map(|state| format!("[state: {state}]")).collect();
        assert_eq!(Vec::from_iter(report.roots()), expected);
        report.under("main;wait_for_vfork");
    }
}

fn min_leaves_out_short_waits_and_says_how_much(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--min", "100ms", "--state", "sleep"], &["lengths"]);
    assert_near("long waits", report.total(), report.truth.sum("long"), 3.0);
    let left_out = report.loss("below-minimum");
    assert!((19.0 * MS..report.truth.sum("short") + 5.0 * MS).contains(&left_out), "{left_out}");
    assert_contains(&report.stderr, "shorter than --min");
}

fn each_stack_has_a_count_extremes_and_a_histogram(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &["--state", "sleep"], &["lengths"]);
    let samples = report.recording["samples"].as_array().unwrap();
    let tally =
        samples.iter().map(|sample| &sample["tally"]).find(|tally| tally["count"] == 20).unwrap();
    let [min, max, total] =
        ["min_ns", "max_ns", "total_ns"].map(|name| tally[name].as_f64().unwrap());
    let longest = report.truth.all("short").into_iter().fold(0.0, f64::max);
    assert!(0.0 < min && 20.0 * min <= total && total <= 20.0 * max && max <= longest, "{tally}");
    let buckets: Vec<[f64; 3]> = serde_json::from_value(tally["histogram"].clone()).unwrap();
    assert_eq!(buckets.iter().map(|bucket| bucket[2]).sum::<f64>(), 20.0);
    let (first, last) = (buckets[0], buckets[buckets.len() - 1]);
    assert!((first[0]..first[1]).contains(&min) && (last[0]..last[1]).contains(&max), "{tally}");
}
