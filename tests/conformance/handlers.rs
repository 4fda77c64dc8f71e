//! A wait for a user lock, around a signal's handler that blocks or never returns.

use xprof_tests::{Sandbox, cases};

cases![
    Root, Able(JoinedWaits):
        a_handler_that_blocks_does_not_split_the_wait,
        the_wait_is_kept_when_its_handler_never_returns
];

const LEDGER: &str = "[lock: mutex ledger]";

fn a_handler_that_blocks_does_not_split_the_wait(sandbox: &Sandbox) {
    for scope in [&["--user"][..], &[]] {
        let command = ["--blame", "--", &sandbox.workload("handlers"), "blocks"];
        let report = sandbox.trace(&[&["lockwait"], scope, &command].concat());
        report.assert_waited(&format!("{LEDGER};--;..;release_ledger"), "waited");
        assert_eq!(report.counts(sandbox).under(LEDGER), 1.0);
        if scope.is_empty() {
            report.assert_waited("on_signal;..;write;..;[lock: mutex #*", "handled");
        }
    }
}

fn the_wait_is_kept_when_its_handler_never_returns(sandbox: &Sandbox) {
    let program = sandbox.workload("handlers");
    for mode in ["hangs", "exits", "execs"] {
        let trace = sandbox.start(&["lockwait", "--exec", &program.name]);
        let workload = sandbox.spawn(&[&program, mode]);
        let waited = workload.await_stdout("waited most").bracket("waited");
        std::thread::sleep(std::time::Duration::from_millis(200));
        waited.assert_holds(mode, trace.interrupt().under(LEDGER));
    }
}
