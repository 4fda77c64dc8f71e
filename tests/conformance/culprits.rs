//! `--blame`: who held a lock, and who had the CPU.

use xprof_tests::{Bracket, Cgroup, Sandbox, assert_contains, assert_near, assert_share, cases};

cases![
    Ebpf, Root:
        a_convoy_is_blamed_on_its_slow_holder,
        an_open_wait_names_its_sleeping_holder,
        a_running_holder_has_its_stack,
        a_wait_that_a_signal_ends_is_still_the_holders;
    Ebpf, Root, Musl: a_lock_without_an_owner_has_an_unknown_holder;
    Ebpf, Root, Alone: a_noisy_neighbour_gets_the_runnable_time;
    Ebpf, Root, Alone, Quotas: a_quota_gets_its_time_and_is_told_unasked
];

fn a_convoy_is_blamed_on_its_slow_holder(sandbox: &Sandbox) {
    let program = sandbox.workload("culprits");
    for (plan, waits) in [("lockwait", "[lock: mutex accounts]"), ("offcpu", "[sleep]")] {
        let report = sandbox.trace(&[plan, "--blame", "--", &program, "convoy"]);
        let waits = report.with(&format!("innocent;pthread_mutex_lock;..;{waits}"));
        assert_share(
            plan,
            waits.under("--;..;*pthread_mutex_unlock*;slow_holder"),
            waits.total(),
            90.0,
        );
        let culprit = format!("(pid {}) in slow_holder", report.number("/threads/0/pid"));
        for format in ["summary", "csv", "html"] {
            assert_contains(&report.text(sandbox, format), &culprit);
        }
    }
}

/// Two locks of one struct share a label, and are two objects.
fn an_open_wait_names_its_sleeping_holder(sandbox: &Sandbox) {
    let workload = sandbox.stuck(&[&sandbox.workload("culprits"), "queue"]);
    let report = sandbox.trace(&[
        "lockwait",
        "--blame",
        "--group-by",
        "object",
        "-d",
        "200ms",
        "--pid",
        &workload.pid(),
    ]);
    for stack in [
        "[object: lock mutex pair];..;middle;..;--;..;*nanosleep;..;sleeper",
        "[object: lock mutex pair+0x*;..;last;..;--;..;pthread_mutex_lock;middle",
    ] {
        assert_eq!(report.under(stack), report.window());
    }
    let [[_, _, head]] = report.standstills(false)[..] else { panic!("{}", report.stderr) };
    assert_eq!(head["who"]["name"], "sleeper");
    assert_contains(&report.stderr, "Held up: 2 threads waited");
    assert!(!report.stderr.contains("Deadlock"), "{}", report.stderr);
}

fn a_running_holder_has_its_stack(sandbox: &Sandbox) {
    let workload = sandbox.spawn(&[&sandbox.workload("culprits"), "spinner"]);
    workload.await_stdout("stuck");
    let report =
        sandbox.trace(&["lockwait", "--user", "--blame", "-d", "200ms", "--pid", &workload.pid()]);
    assert_eq!(
        report.under("innocent;..;[lock: mutex accounts];--;..;spin_for_ever"),
        report.window()
    );
}

fn a_wait_that_a_signal_ends_is_still_the_holders(sandbox: &Sandbox) {
    let workload = sandbox.stuck(&[&sandbox.workload("culprits"), "queue"]);
    let trace = sandbox.start(&["lockwait", "--user", "--blame", "--pid", &workload.pid()]);
    crate::bpf_state::await_notes(&trace.process, 2);
    workload.signal(libc::SIGKILL);
    let report = trace.finish();
    let samples = report.recording["samples"].as_array().unwrap().iter();
    let mut holders = Vec::from_iter(samples.map(|it| it["waker"]["name"].as_str()));
    holders.sort();
    assert_eq!(holders, [Some("middle"), Some("sleeper")]);
}

fn a_lock_without_an_owner_has_an_unknown_holder(sandbox: &Sandbox) {
    sandbox.install_musl();
    let workload = sandbox.stuck(&[&sandbox.workload("culprits-musl"), "queue"]);
    let report = sandbox.trace(&["lockwait", "--blame", "-d", "200ms", "--pid", &workload.pid()]);
    assert_eq!(report.under("middle;..;[lock: mutex pair];--;[unknown]"), report.window());
}

fn a_noisy_neighbour_gets_the_runnable_time(sandbox: &Sandbox) {
    let program = sandbox.workload("culprits");
    let report =
        sandbox.trace(&["offcpu", "--blame", "--no-children", "--", &program, "neighbour"]);
    assert_near(
        "the neighbour",
        report.under("work;..;[runnable];--;backup"),
        report.truth.sum("neighbour"),
        10.0,
    );
    assert!(!report.stderr.contains("Throttled"), "{}", report.stderr);
}

fn a_quota_gets_its_time_and_is_told_unasked(sandbox: &Sandbox) {
    let cgroup = Cgroup::with_quota(20_000);
    let workload = sandbox.ready(&[&sandbox.workload("culprits"), "worker"]);
    cgroup.take(&workload);
    let [blamed, plain] = [&["--blame"][..], &[]]
        .map(|blame| sandbox.start(&[&["offcpu", "--pid", &workload.pid()], blame].concat()));
    let (blamed, plain) = (blamed.finish_after(workload), plain.finish());
    let throttled = Bracket::exactly(cgroup.throttled());
    throttled
        .give_or_take(throttled.most / 10.0)
        .assert_holds("throttled", blamed.under("[runnable];--;[throttled]"));
    assert_contains(&plain.stderr, "Throttled: threads ");
    plain.assert_none("--");
}
