//! Python's own frames and locks, in processes that were started without any flag.

use serde_json::Value;
use xprof_tests::{
    Bracket, Report, Runtime, Sandbox, assert_contains, assert_share, cases, py_spy_path, pythons,
};

cases![
    Ebpf, Root, Python:
        frames_lie_in_order_among_the_native_ones,
        locks_are_timed_and_blamed_and_the_rest_is_idle,
        a_freed_function_lends_its_name_to_no_other,
        a_forked_workers_handler_is_blamed_for_its_queue,
        a_launched_command_has_its_frames,
        a_damaged_chain_of_frames_is_marked,
        an_unknown_version_gives_native_frames_and_a_notice;
    Ebpf, Root, Python, PySpy: blocked_threads_agree_with_py_spy;
    Ebpf, Root, Python, Alone: the_gil_is_blamed_on_its_holder
];

/// A pattern for the workload's frames. Before Python 3.11 a method's name lacks its class.
fn calls(functions: &str) -> String {
    let frame = |name: &str| {
        if name.starts_with(['.', '[', '*', '-']) { name.into() } else { format!("*{name}:/*") }
    };
    Vec::from_iter(functions.split(';').map(frame)).join(";")
}

fn frames_lie_in_order_among_the_native_ones(sandbox: &Sandbox) {
    for python in pythons() {
        // Python ignores this option before 3.12. From then on it puts generated code among the frames.
        for options in [&[][..], &["-X", "perf"]] {
            let mut workload = python.ready(sandbox, options, "waits");
            let report = sandbox.trace_until_done(&["wall"], &mut workload);
            _ = std::fs::remove_file(format!("/tmp/perf-{}.map", workload.pid()));
            report.assert_whole_and_named(99.0);
            let deep = "descend;".repeat(101);
            for stack in [
                "run;__init__;größen;..;for_ever",
                "run;sort_in_c;..;*qsort*;..;compare;for_ever",
                "_run;..;fetch;for_ever",
                &format!("run;{deep}for_ever"),
            ] {
                // One thread has waited there throughout, and another for the last part.
                let waited = report.under(&calls(&format!("_bootstrap;..;{stack};..;[sleep]")));
                assert!(
                    (report.window() + 3e8..2.0 * report.window()).contains(&waited),
                    "{stack}: {waited}"
                );
            }
            report.with(&calls("for_ever")).assert_none("_PyEval_EvalFrame*");
        }
    }
}

fn locks_are_timed_and_blamed_and_the_rest_is_idle(sandbox: &Sandbox) {
    for python in pythons() {
        let mut workload = python.ready(sandbox, &[], "waits");
        let report = sandbox.trace_until_done(&["lockwait", "--user", "--blame"], &mut workload);
        let ledger = calls("wait_ledger;..;[lock: threading.Lock 0x*");
        report.assert_waited(&ledger, "ledger");
        assert_eq!(
            report.under(&format!("{ledger};--;..;{}", calls("hold_ledger;waits"))),
            report.under(&ledger)
        );
        assert_eq!(
            report.under(&calls("wait_audit;..;[lock: threading.Lock 0x*")),
            report.window()
        );
        let real = report.under("[lock: threading.Lock*") + report.with("[lock: GIL]").total();
        assert_share("not idle", real, report.total(), 99.0);
        // Starting a thread takes the lock of a condition, for as long as its holder is kept from a CPU.
        let of_conditions = ["_acquire_restore", "__enter__"]
            .map(|it| report.with(&calls(&format!("{it};..;[lock: threading.Lock*"))).total());
        assert_share(
            "planted",
            report.under(&ledger) + report.window() + of_conditions.iter().sum::<f64>(),
            report.under("[lock: threading.Lock*"),
            95.0,
        );

        let idle = sandbox.trace(&[
            "lockwait",
            "--user",
            "--idle",
            "-d",
            "50ms",
            "--pid",
            &workload.pid(),
        ]);
        for (label, threads) in
            [("[lock: queue]", 4.0), ("[lock: event]", 2.0), ("[lock: join]", 2.0)]
        {
            assert_eq!(idle.under(label), threads * idle.window(), "{label}: {:?}", idle.folded);
        }
    }
}

fn the_gil_is_blamed_on_its_holder(sandbox: &Sandbox) {
    for python in pythons() {
        let report = sandbox.trace_until_done(
            &["lockwait", "--user", "--blame"],
            &mut python.ready(sandbox, &[], "gil"),
        );
        let waiter = calls("ping;..;[lock: GIL]");
        report.assert_waited(&waiter, "gil");
        let blamed = ["render_report", "render_in_c"]
            .map(|it| report.under(&format!("{waiter};--;..;{}", calls(it))));
        assert_share("blamed", blamed.iter().sum(), report.under(&waiter), 90.0);
        // Its first turns come before any of its stacks is known.
        report.assert_none(&format!("{waiter};--;python*"));
        assert_contains(&report.text(sandbox, "summary"), "for the GIL, in ping (service.py:");
    }
}

fn a_freed_function_lends_its_name_to_no_other(sandbox: &Sandbox) {
    for python in pythons() {
        let report =
            sandbox.trace_until_done(&["offcpu"], &mut python.ready(sandbox, &[], "churn"));
        let naps = report.counts(sandbox).with("[sleep]");
        let counts = Vec::from_iter(
            (0..200).map(|it| naps.with(&format!("py::made_{it}:made_{it}.py")).total()),
        );
        // A nap may be over before its thread has left the CPU.
        assert!(counts.iter().all(|&it| it <= 1.0), "{counts:?}");
        assert_share("named", counts.iter().sum(), 200.0, 90.0);
    }
}

fn a_forked_workers_handler_is_blamed_for_its_queue(sandbox: &Sandbox) {
    for python in pythons() {
        let report = sandbox.trace_until_done(
            &["accept-latency", "unix", "--blame"],
            &mut python.ready(sandbox, &[], "forked"),
        );
        Bracket { least: report.truth.sum("held up"), most: report.total() }
            .assert_holds("blamed", report.under(&calls("--;..;answer;serve;forked")));
    }
}

fn a_launched_command_has_its_frames(sandbox: &Sandbox) {
    const SCRIPT: &str = "from time import process_time as now\n\
        def spin(end):\n while now() < end: sum(range(999))\nspin(now() + 0.4)";
    for python in pythons() {
        let report =
            sandbox.trace(&["oncpu", "--", python.program.to_str().unwrap(), "-c", SCRIPT]);
        Bracket::exactly(4e8)
            .give_or_take(1e8)
            .assert_holds("spin", report.under("py::<module>:<string>;py::spin:<string>"));
        report.assert_whole_and_named(98.0);
    }
}

fn a_damaged_chain_of_frames_is_marked(sandbox: &Sandbox) {
    for python in pythons() {
        let workload = python.ready(sandbox, &[], "damaged");
        let report = sandbox.trace(&["offcpu", "-d", "200ms", "--pid", &workload.pid()]);
        for function in ["in_circle", "into_nowhere"].map(calls) {
            assert_eq!(report.broken().under(&function), report.under(&function));
        }
        report.assert_truncation_is_announced();
    }
}

fn an_unknown_version_gives_native_frames_and_a_notice(sandbox: &Sandbox) {
    let python = Runtime::python("3.8");
    let report = sandbox.trace_until_done(&["offcpu"], &mut python.ready(sandbox, &[], "churn"));
    report.under("_PyEval_EvalFrameDefault");
    report.assert_none("py::*");
    assert_contains(
        &report.text(sandbox, "summary"),
        "is Python 3.8 or older, so its stacks have only native frames",
    );
}

/// Each Python frame's plain name, file and line, leaf first.
fn python_stacks(report: &Report) -> Vec<Vec<Value>> {
    let frame = |frame: &&Value| {
        let name =
            frame["name"].as_str()?.strip_prefix("py::")?.split_once(':')?.0.rsplit('.').next();
        Some(serde_json::json!([name, frame["file"], frame["line"]]))
    };
    report.stacks().iter().map(|stack| stack.iter().rev().filter_map(frame).collect()).collect()
}

fn blocked_threads_agree_with_py_spy(sandbox: &Sandbox) {
    for python in pythons() {
        let mut workload = python.ready(sandbox, &[], "waits");
        let ours = python_stacks(&sandbox.trace_until_done(&["offcpu"], &mut workload));
        let dump = sandbox.run(&[
            py_spy_path().to_str().unwrap(),
            "dump",
            "--json",
            "--pid",
            &workload.pid(),
        ]);
        let threads: Vec<Value> = serde_json::from_str(&dump).unwrap();
        assert_eq!(threads.len(), 18);
        for thread in threads.iter().filter(|it| it["frames"][0]["name"] != "waits") {
            let frames = thread["frames"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["filename"] != "__init__");
            let theirs = Vec::from_iter(
                frames.map(|it| serde_json::json!([it["name"], it["filename"], it["line"]])),
            );
            assert!(
                ours.contains(&theirs),
                "{theirs:?} is not among {:?}",
                Vec::from_iter(
                    ours.iter().filter(|it| it.first().map(|it| &it[0]) == Some(&theirs[0][0]))
                )
            );
        }
    }
}
