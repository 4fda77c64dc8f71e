//! What only the DTrace backend does, on a real DTrace.

use xprof_tests::{
    Bracket, Folded, Postgres, Process, Release, Sandbox, Truth, assert_contains, assert_share,
    await_that, by_system, cases,
};

use crate::accept_latency::connections_by_syn_cookies_are_timed;
use crate::plans::{HZ, assert_work_is_divided, trace_mode};
use crate::portable::{self, binary_is_matched_by_name_with_a_notice};
use crate::postgres::time_out;

cases![
    Dtrace, Root:
        a_script_run_by_hand_gives_a_report,
        binary_is_matched_by_name_with_a_notice,
        postgres_locks_are_known_by_their_stacks,
        time_survives_dropped_stacks,
        a_killed_tracer_leaves_what_it_had_printed,
        a_killed_xprof_leaves_no_tracer,
        a_missing_probe_is_explained_from_the_capture;
    Dtrace, Linux, Root:
        the_outermost_call_of_a_function_is_timed,
        a_kernel_lock_is_known_by_its_stack,
        connections_by_syn_cookies_are_timed;
    Dtrace, Linux, Root, Postgres: running_and_new_backends_of_a_real_server_are_seen;
    Dtrace, Guest: the_whole_machine_leaves_out_the_tracer
];

fn running_and_new_backends_of_a_real_server_are_seen(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &["fsync=off"]);
    let _blocked = crate::postgres::block(&server);
    let trace = sandbox.start(&["lockwait", "--user", "--binary", &server.program.name]);
    let waited = time_out(&server, "UPDATE t SET v = 'late'");
    let report = trace.interrupt();
    assert_eq!(report.under("[lock: Lock:?]"), report.window(), "the one that waits throughout");
    let timed_out = report.under("heap_update;..;ProcSleep;..;[lock: Lock:tuple]");
    waited.assert_holds("until the time-out", timed_out);
}

fn postgres_locks_are_known_by_their_stacks(sandbox: &Sandbox) {
    let report = trace_mode(sandbox, "locks", &["lockwait", "--blame"]);
    let heavy = "XactLockTableWait;..;ProcSleep;..;[lock: Lock:transactionid]";
    report.assert_waited(heavy, "XactLockTableWait");
    report.assert_waited("LWLockAcquire;..;[lock: LWLock:?];--;..;release_sysv", "LWLockAcquire");
}

/// Runs the script of `arguments`, as `edit` changes it, in the way that its first lines say.
fn by_hand(sandbox: &Sandbox, arguments: &[&str], edit: impl Fn(String) -> String) -> Process {
    let script = sandbox.xprof(&[&["script"], arguments, &["--backend", "dtrace"]].concat());
    std::fs::write(sandbox.path("script.d"), edit(script.expect_status(0).stdout)).unwrap();
    sandbox.spawn(&["sh", "-c", "exec dtrace -s script.d 2>&1"])
}

/// Traces a run of the workload `mixed`, and gives its truth, and the report with its stderr.
fn wall_by_hand(sandbox: &Sandbox, edit: impl Fn(String) -> String) -> (Truth, Folded, String) {
    let program = sandbox.workload("portable");
    let dtrace = by_hand(sandbox, &["wall", "-F", "199", "--exec", &program.name], edit);
    dtrace.await_stdout("#ready");
    let truth = sandbox.run_timed(&[&program, "mixed"]);
    dtrace.signal(libc::SIGINT);
    std::fs::write(sandbox.path("capture.txt"), dtrace.finish().expect_status(0).stdout).unwrap();
    let report = sandbox.xprof(&["report", "capture.txt", "--unit", "ns"]).expect_status(0);
    (truth, Folded::parse(&report.stdout), report.stderr)
}

fn a_script_run_by_hand_gives_a_report(sandbox: &Sandbox) {
    let (truth, folded, said) = wall_by_hand(sandbox, |script| script);
    assert_work_is_divided(&folded, &truth, HZ);
    for rest in ["short_rest", "long_rest"] {
        truth.bracket(rest).assert_holds(rest, folded.napping(rest));
    }
    assert_contains(&said, "misses threads that wait throughout");
    assert!(!said.contains("could not be read") && !said.contains("dtrace said"), "{said}");
}

fn time_survives_dropped_stacks(sandbox: &Sandbox) {
    let (truth, folded, said) = wall_by_hand(sandbox, |script| {
        script.replace("aggsize=8m", by_system("aggsize=32k", "aggsize=4k"))
    });
    assert_contains(&said, "were dropped by the tracer");
    // The main thread waits for the worker, and then lingers.
    let (life, process) = (truth.bracket("life"), truth.sum("process most"));
    let main = Bracket { least: life.least + truth.bracket("linger").least, most: process };
    (main + life).assert_holds("all", folded.total());
    let least = truth.bracket("heavy_work").least + truth.bracket("light_work").least;
    let asleep: Bracket =
        ["short_rest", "long_rest", "linger"].map(|it| truth.bracket(it)).into_iter().sum();
    Bracket { least, most: process - asleep.least }
        .assert_holds("running", folded.under("[on-cpu]"));
}

fn a_killed_tracer_leaves_what_it_had_printed(sandbox: &Sandbox) {
    portable::assert_report_outlives(sandbox, "dtrace", || {});
}

fn a_killed_xprof_leaves_no_tracer(sandbox: &Sandbox) {
    let trace = sandbox.start(&["oncpu", "--exec", &sandbox.unique_name()]);
    let tracer = sandbox.run(&["pgrep", "-P", &trace.process.pid()]);
    assert_eq!(sandbox.files(), [""; 0], "the script's file has gone");
    trace.process.signal(libc::SIGKILL);
    let state = || sandbox.spawn(&["ps", "-o", "state=", "-p", tracer.trim()]).finish().stdout;
    await_that("dtrace has gone", || matches!(state().chars().next(), None | Some('Z')));
}

fn a_missing_probe_is_explained_from_the_capture(sandbox: &Sandbox) {
    let arguments = ["offcpu", "--exec", &sandbox.unique_name()];
    let dtrace = by_hand(sandbox, &arguments, |script| script.replace("on-cpu", "on-strike"));
    std::fs::write(sandbox.path("capture.txt"), dtrace.finish().stdout).unwrap();
    sandbox
        .xprof(&["report", "capture.txt"])
        .expect_refusal(1, "a probe that the script needs is missing");
}

/// Oracle's DTrace takes a process without a terminal for a daemon, and will not look into it.
fn the_outermost_call_of_a_function_is_timed(sandbox: &Sandbox) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let (name, pattern) = (sandbox.unique_name(), "timed_*");
    let program = folder.path().join(&name);
    std::fs::copy(sandbox.built("portable"), &program).unwrap();
    let line = format!("exec {} calls", program.display());
    let mut calls = sandbox.ready(&["script", "-qec", &line, "/dev/null"]);
    let trace = sandbox.start(&["lockwait", "--function", pattern, "--exec", &name]);
    calls.go();
    let truth = Truth(calls.finish().stdout.replace('\r', ""));
    let report = trace.interrupt();
    let timed = report.under("main;..;[lock: function timed_call]");
    truth.bracket("call_twice").assert_holds("both calls", timed);
    assert_eq!(report.counts(sandbox).total(), 2.0);
}

fn a_kernel_lock_is_known_by_its_stack(sandbox: &Sandbox) {
    let storm = sandbox.ready(&[&sandbox.workload("kernel_locks"), "storm"]);
    let report =
        sandbox.start(&["lockwait", "--kernel", "--pid", &storm.pid()]).finish_after(storm);
    assert_share("on the memory lock", report.under("[lock: rwsem ? (*"), report.total(), 80.0);
    report.under("vm_mmap_pgoff_[k];..;[lock: rwsem ? (write)]");
}

fn the_whole_machine_leaves_out_the_tracer(sandbox: &Sandbox) {
    let report = portable::whole_machine(sandbox, "dtrace");
    report.under(by_system("kthreadd;..;[sleep]", "pagedaemon;..;vm_pageout_[k];..;[sleep]"));
    assert!(
        report
            .roots()
            .iter()
            .all(|thread| report.under(thread) <= report.window() || *thread == "[thread: ?]")
    );
}
