//! The waits and calls of goroutines, in programs that Debian's Go and the newest have built.

use xprof_tests::{Report, Sandbox, assert_share, cases};

cases![
    Ebpf, Root, OldGo, NewGo:
        locks_are_timed_and_blamed,
        idle_waits_are_added_on_request,
        a_timed_function_may_move_recurse_and_panic,
        a_wait_ends_with_its_process,
        a_wait_is_cut_at_each_interval
];

/// A stripped program has no names for its variables.
const BUILDS: [&str; 3] = ["go-old-stripped", "go-new-stripped", "go-new"];
const AUDIT: &str = "runtime.goexit;..;main.waitAudit;..;[lock: sync.Mutex *";

fn trace_waits(sandbox: &Sandbox, build: &str, option: &str) -> Report {
    sandbox.trace_until_done(
        &["lockwait", "--user", option],
        &mut sandbox.ready(&[&sandbox.workload(build), "waits"]),
    )
}

fn locks_are_timed_and_blamed(sandbox: &Sandbox) {
    for build in BUILDS {
        let report = trace_waits(sandbox, build, "--blame");
        let mut planted = report.under(AUDIT);
        assert_eq!(planted, report.window());
        for (function, label, holder) in [
            ("waitLedger", "[lock: sync.Mutex *", "holdLedger"),
            ("waitToRead", "* (read)]", "holdForWriting"),
            ("waitToWrite", "* (write)]", "holdForReading"),
        ] {
            let waiter = format!("runtime.goexit;..;main.{function};..;{label}");
            report.assert_waited(&waiter, function);
            assert_eq!(
                report.under(&format!("{waiter};--;..;main.{holder};main.waits")),
                report.under(&waiter)
            );
            planted += report.under(&waiter);
        }
        let of_runtime = report.with("runtime.lock2").total();
        assert_share("not idle", planted, report.total() - of_runtime, 99.0);
        if build == "go-new" {
            report.under("[lock: sync.Mutex main.ledger]");
            report.under("[lock: sync.RWMutex main.catalogue (write)]");
        }
    }
}

fn idle_waits_are_added_on_request(sandbox: &Sandbox) {
    for build in &BUILDS[..2] {
        let report = trace_waits(sandbox, build, "--idle");
        for (function, label) in [
            ("waitForJob", "chan receive"),
            ("waitForEither", "select"),
            ("waitForGroup", "sync.WaitGroup"),
        ] {
            assert_eq!(
                report.under(&format!("main.{function};..;[lock: {label}]")),
                report.window()
            );
        }
        report.under("main.waits;..;[lock: chan receive]");
        report.assert_waited("main.waitLedger;..;[lock: sync.Mutex *", "waitLedger");
    }
}

fn a_timed_function_may_move_recurse_and_panic(sandbox: &Sandbox) {
    for build in BUILDS {
        let report = sandbox.trace(&[
            "lockwait",
            "--function",
            "main.timedCall",
            "--",
            &sandbox.workload(build),
            "calls",
        ]);
        let call = "runtime.goexit;..;main.callOnce;main.timedCall;[lock: function main.timedCall]";
        report.assert_waited(call, "calls");
        assert_eq!([report.counts(sandbox).under(call), report.counts(sandbox).total()], [16.0; 2]);
    }
}

fn a_wait_ends_with_its_process(sandbox: &Sandbox) {
    let program = sandbox.workload(BUILDS[0]);
    // The first run leads xprof to the program.
    let resident = sandbox.ready(&[&program, "waits"]);
    let trace = sandbox.start(&["lockwait", "--user", "--exec", &program.name]);
    let truth = sandbox.run_timed(&[&program, "exits"]);
    std::thread::sleep(std::time::Duration::from_millis(300));
    let report = trace.interrupt();
    drop(resident);
    let waited = xprof_tests::Bracket {
        least: truth.sum("waitAudit least"),
        most: truth.sum("process most"),
    };
    waited.assert_holds("until the exit", report.under(AUDIT) - report.window());
}

fn a_wait_is_cut_at_each_interval(sandbox: &Sandbox) {
    let workload = sandbox.ready(&[&sandbox.workload(BUILDS[1]), "waits"]);
    let words = [
        "lockwait",
        "--user",
        "--every",
        "1s",
        "-d",
        "2s",
        "-o",
        "parts/locks.json",
        "--pid",
        &workload.pid(),
    ];
    std::fs::create_dir(sandbox.path("parts")).unwrap();
    sandbox.xprof(&words).expect_status(0);
    let files = std::fs::read_dir(sandbox.path("parts")).unwrap().map(|it| it.unwrap().path());
    let waited = files.map(|file| {
        let words = ["report", file.to_str().unwrap(), "--unit", "ns"];
        xprof_tests::Folded::parse(&sandbox.xprof(&words).expect_status(0).stdout).under(AUDIT)
    });
    assert_eq!(Vec::from_iter(waited), [1e9; 2]);
}
