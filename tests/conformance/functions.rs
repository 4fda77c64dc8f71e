//! `lockwait --function`.

use xprof_tests::{Sandbox, assert_contains, cases};

cases![
    Root, Able(AnyFunction):
        calls_end_in_every_way_and_count_once,
        exceptions_and_longjmp_pass_through_unharmed,
        a_call_in_progress_counts_from_the_start,
        running_and_future_processes_are_timed,
        a_lock_inside_a_call_is_not_counted_again,
        wrong_requests_are_refused
];

fn calls_end_in_every_way_and_count_once(sandbox: &Sandbox) {
    let report = sandbox.trace(&[
        "lockwait",
        "--function",
        "timed_*",
        "--",
        &sandbox.workload("calls"),
        "endings",
    ]);
    let counts = report.again(sandbox, &["--unit", "count", "--group-by", "caller"]);
    for ending in ["plain", "recursive", "tail", "tail_to_timed", "library", "switch"] {
        let name = format!("timed_{ending}");
        let stack = format!("main;..;repeat;{name};[lock: function {name}]");
        report.assert_waited(&stack, &name);
        assert_eq!(counts.under(&format!("[caller: repeat];..;{stack}")), 14.0);
    }
    assert_eq!((report.0.len(), report.losses()), (6, vec![]));
}

fn exceptions_and_longjmp_pass_through_unharmed(sandbox: &Sandbox) {
    let program = sandbox.workload("calls");
    let report = sandbox.trace(&[
        "lockwait",
        "--function",
        "throws",
        "--function",
        "jumps_out",
        "--",
        &program,
        "escapes",
    ]);
    assert_eq!(report.truth.sum("caught"), 7.0);
    for name in ["throws", "jumps_out"] {
        report.assert_waited(name, name);
    }
    assert_contains(&report.stderr, "14 waits or calls are missing");
}

fn a_call_in_progress_counts_from_the_start(sandbox: &Sandbox) {
    let workload = sandbox.ready(&[&sandbox.workload("calls"), "in_progress"]);
    let hung = sandbox.trace(&[
        "lockwait",
        "--function",
        "hangs",
        "--pid",
        &workload.pid(),
        "-d",
        "200ms",
    ]);
    assert_eq!(hung.under("in_progress;hangs;[lock: function hangs]"), hung.window());

    let trace = sandbox.start(&["lockwait", "--function", "hangs", "--pid", &workload.pid()]);
    let report = trace.finish_after(workload);
    report.before("hangs_end").assert_holds("the call", report.total());
}

fn running_and_future_processes_are_timed(sandbox: &Sandbox) {
    let program = sandbox.workload("calls");
    let _running = sandbox.ready(&[&program, "in_progress"]);
    for target in ["--binary", "--exec"] {
        let trace = sandbox.start(&[
            "lockwait",
            "--function",
            "hangs",
            target,
            &program.name,
            "--group-by",
            "pid",
        ]);
        sandbox.ready(&[&program, "in_progress"]).run_on();
        assert_eq!(trace.interrupt().with("[lock: function hangs]").roots().len(), 2);
    }
}

fn a_lock_inside_a_call_is_not_counted_again(sandbox: &Sandbox) {
    let program = sandbox.workload("calls");
    let trace = |options: &[&str]| {
        sandbox.trace(
            &[&["lockwait", "--function", "takes_lock"], options, &["--", &program, "with_lock"]]
                .concat(),
        )
    };
    let alone = trace(&[]);
    alone.truth.bracket("takes_lock").assert_holds("alone", alone.total());
    let beside = trace(&["--user", "--blame"]);
    beside.assert_waited("takes_lock", "takes_lock");
    beside.under("takes_lock;[lock: function takes_lock];--;..;with_lock");
    beside.assert_waited("[lock: mutex mutex]", "outside");
}

fn wrong_requests_are_refused(sandbox: &Sandbox) {
    let (program, many) = (sandbox.workload("calls"), sandbox.workload("chain-static"));
    std::fs::write(sandbox.path("script"), "#!/bin/sh\n").unwrap();
    for (function, program, cause) in [
        ("timed_plan", &*program, "did you mean timed_plain"),
        ("zzzzzz", &program, "a stripped file needs its debug file"),
        ("*", &many, "the limit is 300"),
        ("main", "./script", "needs the target's executable"),
    ] {
        let outcome =
            sandbox.xprof(&["lockwait", "--function", function, "--", program, "endings"]);
        assert_eq!(outcome.expect_refusal(125, cause).stdout, "");
    }
}
