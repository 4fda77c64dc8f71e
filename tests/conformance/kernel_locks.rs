//! `lockwait` on the kernel's locks.

use xprof_tests::{Line, Report, Sandbox, assert_near, assert_share, cases};

cases![
    Root, Alone, Able(LockNames):
        a_memory_storm_waits_for_mmap_lock,
        user_alone_leaves_kernel_locks_out,
        two_tracers_do_not_report_each_other;
    Root, Alone, Perf, Able(LockNames): totals_agree_with_perf;
    Root, Able(AllLockNames): waits_for_a_mutex_cross_the_window;
    Root, Alone, Able(AllLockNames):
        a_shared_file_names_its_inode,
        interrupts_are_not_charged_to_the_thread_that_they_stop
];

fn run(sandbox: &Sandbox, mode: &str, options: &[&str]) -> Report {
    let workload = sandbox.ready(&[&sandbox.workload("kernel_locks"), mode]);
    let trace = sandbox.start(&[&["lockwait", "--pid", &workload.pid()], options].concat());
    trace.finish_after(workload)
}

fn a_memory_storm_waits_for_mmap_lock(sandbox: &Sandbox) {
    let report = run(sandbox, "storm", &["--group-by", "caller", "--blame"]);
    let on_mmap_lock = report.with("churn;..;[lock: rwsem mmap_lock (*");
    assert_share("mmap_lock, under user stacks", on_mmap_lock.total(), report.total(), 80.0);
    report.under("[caller: do_mprotect_pkey_[k]];..;protect_region;mprotect;..;[lock: rwsem mmap_lock (write)]");
    report.under("[caller: vm_mmap_pgoff_[k]];..;map_region;..;[lock: rwsem mmap_lock (write)]");
    // Older kernels' munmap lets readers in before it is done.
    let by_releaser = |line: &Line| {
        ["rwsem_wake", "downgrade_write"]
            .iter()
            .any(|it| line.has(&format!("--;..;{it}_[k];..;churn")))
    };
    assert_share(
        "blamed on a releaser",
        on_mmap_lock.select(by_releaser).total(),
        on_mmap_lock.total(),
        80.0,
    );
    assert_eq!(report.standstills(true).len(), 0);
    let threads = report.again(sandbox, &["--unit", "ns", "--group-by", "thread"]);
    for thread in threads.roots() {
        assert!(threads.under(thread) <= report.window(), "{thread} has time counted twice");
    }
}

/// Both watch the same storm. perf's buffers hold all of it, in case it keeps perf from running.
fn totals_agree_with_perf(sandbox: &Sandbox) {
    let storm = sandbox.workload("kernel_locks");
    let record = r#"mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec perf lock record -q -N -m 4096 -o perf.data -- "$0" storm"#;
    let peer = sandbox.ready(&["unshare", "--mount", "sh", "-c", record, &storm]);
    let trace = sandbox.start(&["lockwait", "--kernel", "--exec", &storm.name]);
    peer.run_on();
    let report = trace.interrupt();
    let all = ["rwsem:", "spinlock", "mutex"].map(|kind| sandbox.perf_lock_total(kind));
    assert_near("all", report.total(), all.iter().sum(), 5.0);
    assert_near("writers", report.under("*(write)]"), sandbox.perf_writers_total(), 5.0);
}

fn waits_for_a_mutex_cross_the_window(sandbox: &Sandbox) {
    let mut workload = sandbox.ready(&[&sandbox.workload("kernel_locks"), "edges"]);
    let trace = sandbox.start(&["lockwait", "--blame", "--pid", &workload.pid()]);
    let report = trace.interrupt_after(&mut workload);
    let released = "[lock: mutex #*;--;..;splice;hold_pipe";
    assert_eq!(
        report.under("spans_window;write;..;*mutex_lock_[k];..;[lock: mutex *"),
        report.window()
    );
    for (stack, truth) in [
        (format!("began_before;write;..;{released}"), report.before("began_before_end")),
        (format!("lies_inside;write;..;{released}"), report.truth.bracket("lies_inside")),
        ("ends_after;write;..;[lock: mutex #*".into(), report.after("ends_after_start")),
    ] {
        truth.assert_holds(&stack, report.under(&stack));
    }
    // The holder has not let go of this one, and is named with the stack that it is in.
    report.under("ends_after;write;..;[lock: mutex #*;--;..;schedule_[k];..;splice;hold_pipe");
    // On Linux 6.1 a holder may wait for the socket's own mutex while the socket is being emptied.
    let on_pipes = report.select(|line| !line.has("unix_stream_sendpage_[k];*mutex_lock*"));
    on_pipes.assert_none("hold_pipe;..;[lock: mutex *");
}

fn user_alone_leaves_kernel_locks_out(sandbox: &Sandbox) {
    run(sandbox, "storm", &["--user"]).assert_none("[lock: rwsem*");
}

fn a_shared_file_names_its_inode(sandbox: &Sandbox) {
    let report = run(sandbox, "writers", &["--kernel"]);
    let label = format!("[lock: rwsem i_rwsem of inode {} (write)]", report.truth.sum("inode"));
    report.under(&format!("append;..;{label}"));
}

fn interrupts_are_not_charged_to_the_thread_that_they_stop(sandbox: &Sandbox) {
    let report = run(sandbox, "timers", &["--kernel"]);
    report.under("ask_for_slice;..;[lock: spinlock rq_lock]");
    report.assert_none("hrtimer_interrupt_[k]");
    report.assert_none("[interrupt]");
}

/// Each one's probes take locks, in the middle of the other's events.
fn two_tracers_do_not_report_each_other(sandbox: &Sandbox) {
    let workload = sandbox.ready(&[&sandbox.workload("kernel_locks"), "dozers"]);
    let start = |task| sandbox.start(&[task, "--blame", "--timeline", "--pid", &workload.pid()]);
    let traces = ["lockwait", "lockwait", "offcpu"].map(start);
    workload.run_on();
    for report in traces.map(|trace| trace.finish()) {
        let is_tracers = |line: &Line| line.has("bpf_*") || line.has("htab_*");
        assert_eq!(report.select(is_tracers).0, []);
        report.under("doze");
    }
}
