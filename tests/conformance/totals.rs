//! The time adds up.

use std::time::SystemTime;

use xprof_tests::{
    Bracket, Folded, MS, Report, Sandbox, Switches, assert_contains, assert_share, cases,
    is_emulated,
};

use crate::plans::{assert_life_adds_up, assert_work_is_divided};

cases![
    Root, Able(EarlierStacks):
        waits_are_clipped_at_both_edges_of_the_window,
        a_thousand_hung_threads_each_fill_the_window;
    Root, Able(Unwinding): wall_adds_up_to_the_elapsed_time, oncpu_is_the_same_time_at_any_rate;
    Root, Able(LateNames): cpu_time_without_a_sample_is_kept;
    Ebpf, Root:
        a_storm_loses_no_switch_and_stays_in_the_kernel,
        time_survives_a_full_buffer,
        time_survives_full_maps,
        totals_of_ended_threads_survive_a_long_trace;
    Root, Able(Storms): fifty_thousand_stacks_lose_nothing
];

fn unix_now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as f64
}

fn waits_are_clipped_at_both_edges_of_the_window(sandbox: &Sandbox) {
    let mut edges = sandbox.ready(&[&sandbox.workload("edges")]);
    let launched = unix_now();
    let trace = sandbox.start(&["offcpu", "--pid", &edges.pid()]);
    let start = Bracket { least: launched, most: unix_now() };
    let report = trace.interrupt_after(&mut edges);
    start.assert_holds("open by `tracing`", 1e3 * report.number("/run/window/start_unix_us"));
    for (stack, truth) in [
        ("spans_window;..;*pause_[k]", Bracket::exactly(report.window())),
        ("began_before;..;futex_wait_[k]", report.before("began_before_end")),
        ("ends_after;..;*pause_[k]", report.after("ends_after_start")),
        ("main;lies_inside;..;hrtimer_nanosleep_[k]", report.truth.bracket("lies_inside")),
    ] {
        truth.assert_holds(stack, report.under(stack));
    }
    // A thread that is preempted before its first instruction has no caller to find.
    report.select(|line| !line.has("ret_from_fork*")).assert_none("[truncated]");
}

fn wall_adds_up_to_the_elapsed_time(sandbox: &Sandbox) {
    let report = sandbox.trace(&["wall", "--group-by", "thread", "--", &sandbox.workload("mixed")]);
    let (truth, worker) = (&report.truth, report.with(&format!("* {}]", report.truth.sum("tid"))));
    assert_life_adds_up(&report, truth);
    report.assert_napped("worker;rest", "slept");
    assert_work_is_divided(&report, truth, report.number("/run/plan/hz"));
    // The scheduler's own account is a second opinion. It reads another clock, a little sooner.
    let delay = Bracket::exactly(truth.sum("delay")).give_or_take(0.01 * worker.total());
    delay.assert_holds("runnable", worker.under("[runnable]"));
}

fn oncpu_is_the_same_time_at_any_rate(sandbox: &Sandbox) {
    // An emulated CPU needs up to a millisecond for a sample.
    for hz in if is_emulated() { [200, 500] } else { [500, 2000] } {
        let report =
            sandbox.trace(&["oncpu", "-F", &hz.to_string(), "--", &sandbox.workload("mixed")]);
        assert_eq!(report.under("[on-cpu]"), report.total());
        assert_work_is_divided(&report, &report.truth, hz.into());
        assert_eq!(report.counts(sandbox).total() * 1e9 / f64::from(hz), report.total());
    }
}

fn cpu_time_without_a_sample_is_kept(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let script = format!("for i in 1 2 3 4 5 6 7 8; do {} 1; done", &*chain);
    let report = sandbox.trace(&["wall", "-F", "1", "--", "sh", "-c", &script]);
    assert_eq!(report.under("[unsampled];[on-cpu]"), report.loss("unsampled"));
    assert_contains(&report.stderr, "raise -F");
}

/// Traces the workload `storm`, and asserts that each of its switches is counted.
pub fn trace_storm(sandbox: &Sandbox, words: &[&str], rounds: &str) -> Report {
    let mut storm = sandbox.ready(&[&sandbox.workload("storm"), rounds, "wait", "linger"]);
    let before = storm.switches();
    let trace = sandbox.start(&[words, &["--pid", &storm.pid()]].concat());
    storm.go();
    let (truth, switches) = (storm.await_stdout("done"), storm.switches() - before);
    let report = Report { truth, ..trace.interrupt() };
    // Each switch to a thread ends one wait for the CPU.
    assert_eq!(report.counts(sandbox).under("[runnable]"), switches.all);
    report
}

fn a_storm_loses_no_switch_and_stays_in_the_kernel(sandbox: &Sandbox) {
    let report = trace_storm(sandbox, &["offcpu"], "100000");
    let chain = format!("{}exchange", "descend;".repeat(16));
    let counts = report.counts(sandbox);
    assert_share("on the whole chain", counts.under(&chain), counts.total(), 97.0);
    report.assert_walked_in_kernel(97.0);
    let threads = report.again(sandbox, &["--unit", "ns", "--group-by", "thread"]);
    for thread in threads.roots() {
        assert!(threads.under(thread) <= report.window(), "{thread} passes the window");
    }
}

fn a_thousand_hung_threads_each_fill_the_window(sandbox: &Sandbox) {
    let crowd = sandbox.ready(&[&sandbox.workload("states"), "crowd", "1000"]);
    let report = sandbox.trace(&["wall", "--pid", &crowd.pid(), "-d", "300ms"]);
    assert_eq!(report.under("hang;..;[sleep]"), 1000.0 * 300.0 * MS);
    assert_eq!(report.total(), 1001.0 * 300.0 * MS);
    // SystemTap may drop records that it sends again later.
    assert_eq!(report.losses().iter().find(|loss| **loss != ("dropped-records", 0.0)), None);
}

fn fifty_thousand_stacks_lose_nothing(sandbox: &Sandbox) {
    let report = sandbox.trace(&["offcpu", "--", &sandbox.workload("paths"), "50000"]);
    let sleeps = report.select(|line| line.reaches_entry() && line.has("leaf;..;[sleep]"));
    assert_eq!((sleeps.0.len(), report.losses()), (50_000, vec![]));
}

/// `counts` is from a trace of a process whose one thread was asleep as the window opened.
#[track_caller]
pub fn assert_sleeps_are_counted(counts: &Folded, switches: Switches) {
    let sleeps = counts.select(|line| !line.has("[runnable]") && !line.has("[on-cpu]"));
    assert_eq!(sleeps.total(), 1.0 + switches.sleeps);
}

/// Stops xprof, so that nothing empties the ring or the maps. If it has learnt the unwind rules by
/// then, each path is a stack of its own, and they outnumber the map's entries.
fn stop_for_paths(sandbox: &Sandbox, plan: &str, learns_first: bool) -> Report {
    let mut paths = sandbox.ready(&[&sandbox.workload("paths"), "120000", "wait"]);
    let before = paths.switches();
    let trace = sandbox.start(&[plan, "--pid", &paths.pid()]);
    if !learns_first {
        trace.process.signal(libc::SIGSTOP);
    }
    paths.go();
    paths.await_stdout("under way");
    trace.process.signal(libc::SIGSTOP);
    paths.await_stdout("done");
    let switches = paths.switches() - before;
    trace.process.signal(libc::SIGCONT);
    let report = trace.interrupt();
    assert_sleeps_are_counted(&report.counts(sandbox), switches);
    report
}

fn time_survives_a_full_buffer(sandbox: &Sandbox) {
    let report = stop_for_paths(sandbox, "wall", false);
    assert_eq!(report.total(), report.window());
    assert_eq!(
        report.under("[truncated]"),
        report.loss("copy-skipped") + report.loss("beyond-copy")
    );
    assert_contains(&report.stderr, "advice: ");
}

fn time_survives_full_maps(sandbox: &Sandbox) {
    let report = stop_for_paths(sandbox, "offcpu", true);
    assert_eq!(report.under("[lost]"), report.loss("stack-lost"));
    assert!(report.roots().contains("[lost]"), "the totals map never filled");
    assert_contains(&report.stderr, "under [lost]");
}

/// Enough stacks that the totals of the first process leave the kernel while the second runs.
fn totals_of_ended_threads_survive_a_long_trace(sandbox: &Sandbox) {
    let script = format!("{0} 10000; {0} 10000; sleep 1.2", &*sandbox.workload("paths"));
    let report = sandbox.trace(&["offcpu", "--state", "sleep", "--", "sh", "-c", &script]);
    let sleeps = report.counts(sandbox).with("leaf");
    assert_eq!(sleeps.0.len(), 10_000);
    assert_eq!(sleeps.total(), 20_000.0);
}
