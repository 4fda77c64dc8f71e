//! Linux 5.10, which is too old for the eBPF backend. Its guest has SystemTap.

use xprof_tests::{Sandbox, assert_contains, assert_share, cases};

cases![Guest, OldKernel:
    xprof_explains_itself,
    systemtap_serves_instead,
    kernel_locks_are_known_by_their_stacks
];

fn xprof_explains_itself(sandbox: &Sandbox) {
    let alone = ["env", "PATH=/usr/bin:/bin"];
    for (wrapper, backend) in [(&alone[..], "auto"), (&[], "ebpf")] {
        let launch =
            sandbox.wrapped(wrapper, &["wall", "--backend", backend, "--", "touch", "ran"]);
        let said = launch.finish().expect_refusal(125, "is too old for the eBPF backend").stderr;
        assert_contains(&said, "fix: boot Linux 6.1 or newer, or install systemtap");
        assert!(!sandbox.path("ran").exists());
    }
    let doctor = sandbox.wrapped(&alone, &["doctor"]).finish().expect_status(1).stdout;
    assert_contains(&doctor, "FAILED  kernel          Linux 5.10.");
    assert_contains(
        &sandbox.xprof(&["doctor"]).expect_status(0).stdout,
        "backend systemtap: ready",
    );
}

fn systemtap_serves_instead(sandbox: &Sandbox) {
    let said = sandbox.xprof(&["wall", "--", "true"]).expect_refusal(125, "Linux 5.10.").stderr;
    assert_contains(&said, "add --backend systemtap, which would serve");
    let chain = sandbox.built("chain");
    let report =
        sandbox.trace(&["wall", "--backend", "systemtap", "--", chain.to_str().unwrap(), "300"]);
    let slept = report.under("_start;..;main;outer;middle;inner;..;do_nanosleep_[k];..;[sleep]");
    report.truth.bracket("slept").assert_holds("its sleep", slept);
}

fn kernel_locks_are_known_by_their_stacks(sandbox: &Sandbox) {
    let storm = sandbox.ready(&[sandbox.built("kernel_locks").to_str().unwrap(), "storm"]);
    let trace = sandbox.start(&["lockwait", "--backend", "systemtap", "--pid", &storm.pid()]);
    let report = trace.finish_after(storm);
    let on_memory = report.under("churn;..;[lock: rwsem ? (*");
    assert_share("on the memory lock", on_memory, report.total(), 80.0);
}
