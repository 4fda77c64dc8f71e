//! Locks of the whole machine, on a kernel that lists its variables.

use xprof_tests::{Cgroup, Report, Sandbox, assert_share, cases, kernel_version};

cases![Guest, Ebpf:
    global_locks_are_named_by_their_symbols,
    signals_wait_for_siglock,
    interrupts_wait_under_their_own_name,
    old_waits_are_found_on_an_old_kernel,
    functions_are_timed_and_blamed
];

fn whole_machine(sandbox: &Sandbox, mode: &str) -> Report {
    let workload = sandbox.ready(&[&sandbox.workload("kernel_locks"), mode]);
    let trace = sandbox.start(&["lockwait", "--kernel"]);
    workload.run_on();
    trace.interrupt()
}

fn global_locks_are_named_by_their_symbols(sandbox: &Sandbox) {
    whole_machine(sandbox, "modules").under("list_modules;..;[lock: mutex module_mutex]");
    let cgroup = Cgroup::create();
    let mover = ["sh", "-c", r#"while :; do echo $$ >"$0/cgroup.procs"; done"#, &cgroup.folder];
    let _mover = sandbox.spawn(&mover);
    let report = whole_machine(sandbox, "forks");
    report.under("fork_children;..;[lock: rwlock tasklist_lock (*");
    report.under("fork_children;..;[lock: percpu-rwsem cgroup_threadgroup_rwsem (read)]");
    // Linux 6.12 does not report a writer that waits only for readers.
    if kernel_version() <= [6, 1] {
        report.under("sh;..;[lock: percpu-rwsem cgroup_threadgroup_rwsem (write)]");
    }
}

/// The kernel reports a spinlock's wait only when a third CPU joins in, and a guest has three.
fn signals_wait_for_siglock(sandbox: &Sandbox) {
    let report = whole_machine(sandbox, "signals");
    let waits = report.counts(sandbox).with("send_signals");
    assert_share("waits for siglock", waits.under("[lock: spinlock siglock]"), waits.total(), 50.0);
    report.again(sandbox, &["--group-by", "caller"]).under("[caller: do_sigaction_[k]]");
}

fn interrupts_wait_under_their_own_name(sandbox: &Sandbox) {
    let report = whole_machine(sandbox, "timers");
    let in_timer = report.with("hrtimer_interrupt_[k]");
    assert_eq!(in_timer.under("[interrupt];hrtimer_interrupt_[k]"), in_timer.total());
    in_timer.under("try_to_wake_up_[k];..;[lock: spinlock rq_lock]");
    report.assert_none("swapper/*");
}

/// This kernel does not note what a task is blocked on, so only a wait's end tells its lock.
fn old_waits_are_found_on_an_old_kernel(sandbox: &Sandbox) {
    let mut workload = sandbox.ready(&[&sandbox.workload("kernel_locks"), "edges"]);
    let trace = sandbox.start(&["lockwait"]);
    let report = trace.interrupt_after(&mut workload);
    assert_eq!(report.under("spans_window;write;..;[lock: mutex ?]"), report.window());
    let ended = report.under("began_before;write;..;[lock: mutex #*");
    report.before("began_before_end").assert_holds("began before", ended);
}

fn functions_are_timed_and_blamed(sandbox: &Sandbox) {
    let report = sandbox.trace(&[
        "lockwait",
        "--blame",
        "--function",
        "timed_*",
        "--",
        &sandbox.workload("calls"),
        "endings",
    ]);
    let counts = report.counts(sandbox);
    assert_eq!(counts.total(), 6.0 * 14.0);
    assert_eq!(counts.under("timed_library;..;[timer]"), 14.0);
}
