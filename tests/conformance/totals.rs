//! The time adds up.

use std::time::SystemTime;

use xprof_tests::{
    Bracket, Folded, MS, Report, Sandbox, Switches, Truth, assert_contains, assert_share, backend,
    by_system, cases, is_emulated,
};

use crate::plans::{assert_life_adds_up, assert_work_is_divided};

cases![
    Root, Able(EarlierStacks):
        waits_are_clipped_at_both_edges_of_the_window,
        a_thousand_hung_threads_each_fill_the_window;
    Root, Able(Unwinding): wall_adds_up_to_the_elapsed_time, oncpu_is_the_same_time_at_any_rate;
    Root, Able(LateNames): cpu_time_without_a_sample_is_kept;
    Ebpf, Root:
        oncpu_gives_bursts_their_true_time,
        a_storm_loses_no_switch_and_stays_in_the_kernel,
        time_survives_a_full_buffer,
        time_survives_full_maps,
        totals_of_ended_threads_survive_a_long_trace;
    Root, Able(Storms): fifty_thousand_stacks_lose_nothing
];

fn unix_ns(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as f64
}

fn waits_are_clipped_at_both_edges_of_the_window(sandbox: &Sandbox) {
    let mut edges = sandbox.ready(&[&sandbox.workload("edges")]);
    let launched = SystemTime::now();
    let trace = sandbox.start(&["offcpu", "--pid", &edges.pid()]);
    let most = unix_ns(SystemTime::now());
    #[cfg(target_os = "linux")]
    let launched = (crate::bpf_state::programs(&trace.process).iter())
        .filter_map(|program| program.loaded_at())
        .fold(launched, Ord::max);
    let start = Bracket { least: unix_ns(launched), most };
    let report = trace.interrupt_after(&mut edges);
    let opened = 1e3 * report.number("/run/window/start_unix_us");
    start.assert_holds("opened after the probes were loaded, and by `tracing`", opened);
    let [pause, semaphore, timer] = by_system(
        ["*pause_[k]", "futex_wait_[k]", "hrtimer_nanosleep_[k]"],
        ["kern_sigsuspend_[k]", "umtxq_sleep_[k]", "kern_clock_nanosleep_[k]"],
    );
    for (stack, truth) in [
        (&format!("spans_window;..;{pause}"), Bracket::exactly(report.window())),
        (&format!("began_before;..;{semaphore}"), report.before("began_before_end")),
        (&format!("ends_after;..;{pause}"), report.after("ends_after_start")),
        (&format!("main;lies_inside;..;{timer}"), report.truth.bracket("lies_inside")),
    ] {
        truth.assert_holds(stack, report.under(stack));
    }
    report.assert_none("[truncated]");
}

fn wall_adds_up_to_the_elapsed_time(sandbox: &Sandbox) {
    let report = sandbox.trace(&["wall", "--group-by", "thread", "--", &sandbox.workload("mixed")]);
    let (truth, worker) = (&report.truth, report.with(&format!("* {}]", report.truth.sum("tid"))));
    assert_life_adds_up(&report, truth);
    report.assert_napped("worker;rest", "slept");
    assert_work_is_divided(&report, truth, report.number("/run/plan/hz"));
    if cfg!(target_os = "linux") {
        assert_scheduler_agrees(&worker, truth);
    }
}

/// Linux's own account is a second opinion. At each switch it reads its clock before the probes do, and
/// an emulated CPU takes far longer to get from the one to the other.
fn assert_scheduler_agrees(worker: &Folded, truth: &Truth) {
    let margin = worker.total() * if is_emulated() { 0.05 } else { 0.01 };
    let [delay, cpu] =
        ["delay", "cpu"].map(|name| Bracket::exactly(truth.sum(name)).give_or_take(margin));
    delay.assert_holds("runnable", worker.under("[runnable]"));
    // What a hypervisor takes from a running thread is missing from its CPU clock.
    let awake = truth.bracket("life").most - worker.under("rest;..;[sleep]");
    Bracket { least: cpu.least, most: awake - delay.least }
        .assert_holds("on the CPU", worker.under("[on-cpu]"));
}

fn oncpu_is_the_same_time_at_any_rate(sandbox: &Sandbox) {
    // An emulated CPU needs up to a millisecond for a sample. These rates do not keep step with the
    // kernel's tick, at which the thread is preempted.
    for hz in if is_emulated() { [211, 499] } else { [499, 1999] } {
        let report =
            sandbox.trace(&["oncpu", "-F", &hz.to_string(), "--", &sandbox.workload("mixed")]);
        assert_eq!(report.under("[on-cpu]"), report.total());
        let truth = &report.truth;
        assert_work_is_divided(&report, truth, hz.into());
        // The main thread hardly runs beside the worker.
        let least = truth.bracket("heavy_work").least + truth.bracket("light_work").least;
        Bracket { least, most: report.window() - truth.bracket("slept").least }
            .give_or_take(truth.sampling_error(hz.into()))
            .assert_holds("all", report.total());
        if backend() != "ebpf" {
            assert_eq!(
                report.counts(sandbox).total() * (1e9 / f64::from(hz)).floor(),
                report.total()
            );
        }
    }
}

/// The sampling period is 1003 µs. Each workload runs only inside the window, and tells the least of its time.
fn oncpu_gives_bursts_their_true_time(sandbox: &Sandbox) {
    let program = sandbox.workload("bursts");
    let shapes =
        [("30", "1003"), ("30", "990"), ("30", "1020"), ("300", "2006"), ("10000", "100300")];
    let mut all = shapes.map(|(work, period)| sandbox.ready(&[&program, work, period, "1500"]));
    let trace =
        sandbox.start(&["oncpu", "-F", "997", "--group-by", "pid", "--exec", &program.name]);
    all.iter_mut().for_each(|it| it.go());
    let used = all.each_ref().map(|it| it.await_stdout("done").sum("cpu"));
    let report = trace.interrupt();
    for (process, used) in all.iter().zip(used) {
        let found = report.under(&format!("* {}]", process.pid()));
        Bracket { least: used, most: used * 1.03 }.assert_holds("CPU time", found);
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
    let storm = [&sandbox.workload("storm"), rounds, "wait", "linger"];
    let (report, switches) = sandbox.trace_switches(&storm, words, |_, it| it.go());
    // Each switch to a thread ends one wait for the CPU.
    assert_eq!(report.counts(sandbox).under("[runnable]"), switches.all);
    report
}

/// Nearly all of the storm's waits, and of their time, are on its whole chain of calls.
#[track_caller]
pub fn assert_storm_is_whole(sandbox: &Sandbox, report: &Report) {
    let chain = format!("{}exchange", "descend;".repeat(16));
    let counts = report.counts(sandbox);
    assert_share("waits on the whole chain", counts.under(&chain), counts.total(), 97.0);
    // Before and after the storm, its threads wait for the test.
    let broken = report.broken().total();
    let whole = report.under(&chain);
    assert_share("time on the whole chain", whole, whole + broken, 97.0);
}

fn a_storm_loses_no_switch_and_stays_in_the_kernel(sandbox: &Sandbox) {
    let report = trace_storm(sandbox, &["offcpu"], "100000");
    assert_storm_is_whole(sandbox, &report);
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
    let is_harmless =
        |loss: &(&str, f64)| backend() == "systemtap" && *loss == ("dropped-records", 0.0);
    assert!(report.losses().iter().all(is_harmless), "{:?}", report.losses());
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
    let paths = [&sandbox.workload("paths"), "120000", "wait"];
    let (report, switches) = sandbox.trace_switches(&paths, &[plan], |trace, paths| {
        if !learns_first {
            trace.process.signal(libc::SIGSTOP);
        }
        paths.go();
        paths.await_stdout("under way");
        trace.process.signal(libc::SIGSTOP);
        paths.await_stdout("done");
        trace.process.signal(libc::SIGCONT);
    });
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
