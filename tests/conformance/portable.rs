//! What else every backend must get right on every system, of a live program with frame pointers.

use xprof_tests::{
    Bracket, Folded, Line, Report, Sandbox, Truth, assert_contains, assert_near, assert_share,
    cases,
};

use crate::plans::trace_mode;

cases![Root:
    each_state_has_its_label_and_kernel_stack,
    single_waits_have_their_times_and_wakers,
    a_pid_is_followed_until_its_orphan_exits,
    a_name_takes_a_process_between_two_execs,
    a_binary_takes_running_and_future_processes,
    a_pre_forking_servers_connections_are_timed
];

/// For a script tracer, which messages call `tracer`. `before` runs while it is still alive.
pub fn assert_report_outlives(sandbox: &Sandbox, tracer: &str, before: impl FnOnce()) {
    let program = sandbox.workload("portable");
    let trace = sandbox.start(&["offcpu", "--exec", &program.name]);
    let truth = Truth(sandbox.run(&[&program, "once"]));
    before();
    sandbox.run(&["pkill", "-KILL", "-P", &trace.process.pid()]);
    let report = Report { truth, ..trace.finish_with(1) };
    assert_contains(&report.stderr, &format!("{tracer} was killed by signal 9\n  fix: "));
    report.assert_napped("sleep_once", "sleep_once");
}

/// For a script tracer.
pub fn binary_is_matched_by_name_with_a_notice(sandbox: &Sandbox) {
    let report = sandbox.trace(&["offcpu", "--binary", &sandbox.workload("portable"), "-d", "1ms"]);
    assert_contains(&report.stderr, "matches --binary by the names of its processes");
}

/// Traces a guest by thread. Neither xprof, nor the process `tracer`, nor idle CPUs may show.
pub fn whole_machine(sandbox: &Sandbox, tracer: &str) -> Report {
    let trace = sandbox.start(&["wall", "--group-by", "thread"]);
    let report =
        trace.interrupt_after(&mut sandbox.ready(&[&sandbox.workload("portable"), "rounds"]));
    report.assert_napped("worker;long_rest", "long_rest");
    for name in ["xprof", "ld-linux*", tracer, "swapper*"] {
        report.assert_none(&format!("[thread: {name} *"));
    }
    report
}

/// `threads` is a trace of `share_one_cpu` by thread.
#[track_caller]
pub fn assert_competitors_are_runnable(threads: &Report) {
    let competing = threads.with("compete");
    let runnable = |thread: &&str| threads.with(thread).under("[runnable]");
    let found = competing.roots().iter().map(runnable).sum();
    threads.truth.bracket("runnable").assert_holds("preempted", found);
    competing.assert_none("[sleep]");
}

/// None of `sleeps` has another waker than `timer`, and at least `percent` of their time has that one. The
/// kernel may run no probe for a wake-up in an interrupt.
#[track_caller]
pub fn assert_timers_wake(sleeps: &Folded, timer: &str, percent: f64) {
    let by_others = |line: &Line| line.has("--") && !line.has(timer) && !line.has("--;[lost]");
    assert_eq!(sleeps.select(by_others).0, []);
    assert_share("ended by a timer", sleeps.under(timer), sleeps.total(), percent);
}

fn each_state_has_its_label_and_kernel_stack(sandbox: &Sandbox) {
    let words = ["offcpu", "--no-children", "--group-by", "thread"];
    let report = trace_mode(sandbox, "states", &words);
    report.assert_waited("sleep_once;..;*nanosleep_[k];..;[sleep]", "sleep_once");
    report.assert_waited("stop_itself;..;[stopped]", "stop_itself");
    report.assert_waited("main;..;*fork*;..;*_[k];..;[blocked]", "wait_for_vfork");
    assert_competitors_are_runnable(&report);
}

fn single_waits_have_their_times_and_wakers(sandbox: &Sandbox) {
    let report = trace_mode(sandbox, "locks", &["offcpu", "--blame", "--timeline"]);
    report.assert_waited("wait_sysv;..;[sleep];--;..;release_sysv;locks;main", "wait_sysv");
    report.assert_waited("wait_for_client;..;[sleep]", "wait_for_client");
    assert_timers_wake(&report.with("WaitLatch;..;[sleep]"), "[sleep];--;..;[timer]", 45.0);
    report.assert_none("[runnable];--;..;[timer]");
    let waits: Vec<[f64; 3]> =
        serde_json::from_value(report.recording["timeline"].clone()).unwrap();
    assert_eq!(waits.iter().map(|wait| wait[2]).sum::<f64>(), report.total());
    assert!(waits.iter().all(|[_, start, length]| start + length <= report.window()));
}

fn a_pid_is_followed_until_its_orphan_exits(sandbox: &Sandbox) {
    let (shell, program) = (sandbox.copy("/bin/sh"), sandbox.workload("portable"));
    let _stranger = sandbox.ready(&[&program, "edges"]);
    let mut parent = sandbox.ready(&[&shell, "-c", &format!("{} family; true", &*program)]);
    let trace = sandbox.start(&["offcpu", "--pid", &parent.pid()]);
    parent.go();
    let report = Report { truth: parent.await_stdout("sleep_once most"), ..trace.finish() };
    report.assert_napped("sleep_once", "sleep_once");
    assert_eq!(report.roots(), [&*shell.name, &program.name].into());
    assert_eq!(report.again(sandbox, &["--unit", "ns", "--group-by", "pid"]).roots().len(), 3);
}

fn a_name_takes_a_process_between_two_execs(sandbox: &Sandbox) {
    let (shell, other) = (sandbox.copy("/bin/sh"), sandbox.workload("portable"));
    let options = ["wall", "--exec", &shell.name, "--min", "50ms"];
    let trace = sandbox.start(&options);
    trace.process.await_stderr("nothing matches yet");
    let script = format!("{0} once; exec {0} once", &*other);
    let truth =
        Truth(sandbox.run(&["sh", "-c", r#"sleep 0.5; exec "$0" -c "$1""#, &shell, &script]));
    let report = trace.interrupt();
    assert_eq!(report.roots(), [&*shell.name].into());
    // The shell is asleep before its child lingers, and is gone before the second program does.
    let lingered = truth.brackets("linger");
    let most = report.window() - 500e6 - lingered[1].least;
    Bracket { least: lingered[0].least, most }
        .assert_holds("for the child", report.under("[sleep]"));
    assert!(report.loss("below-minimum") > 0.0);
}

fn a_binary_takes_running_and_future_processes(sandbox: &Sandbox) {
    let wanted = sandbox.workload("portable");
    let twin = sandbox.copy_as(&sandbox.built("portable"), &sandbox.unique_name());
    let _running = [&wanted, &twin].map(|program| sandbox.ready(&[program, "edges"]));
    let trace = sandbox.start(&["offcpu", "--state", "sleep", "--binary", &wanted]);
    let truth = Truth(sandbox.run(&[&wanted, "once"]));
    let report = Report { truth, ..trace.interrupt() };
    assert_eq!(report.roots(), [&*wanted.name].into());
    assert_eq!(report.under("[sleep]"), report.total());
    report.assert_napped("sleep_once", "sleep_once");
    assert_eq!(report.under("*pipe_read_[k]"), 2.0 * report.window());
}

fn a_pre_forking_servers_connections_are_timed(sandbox: &Sandbox) {
    let forker = sandbox.workload("forker");
    let mut server = sandbox.ready(&[&forker]);
    let trace = sandbox.start(&["accept-latency", "unix", "--exec", &forker.name]);
    let report = trace.interrupt_after(&mut server);
    assert_eq!(report.number("/listeners/0/tally/count"), report.truth.sum("done"));
    let (queued, timed) =
        (report.truth.bracket("queued"), report.under("[listener: unix:forker.sock]"));
    queued.assert_holds("in the queue", timed);
    assert_near("against the clients' clocks", timed, (queued.least + queued.most) / 2.0, 3.0);
}
