//! `--blame`: who ended each wait.

use xprof_tests::{Line, Sandbox, assert_share, by_system, cases};

cases![
    Ebpf, Root: a_timer_blames_no_thread_when_symbols_are_hidden;
    Linux, Root, Able(Unwinding):
        a_mutex_wait_is_split_between_its_holders,
        a_loopback_packet_is_blamed_on_its_sender;
    Root, Able(Unwinding):
        a_timer_is_not_blamed_on_the_thread_that_it_stopped,
        a_waker_outside_the_target_is_named;
    Linux, Root, Disk, Able(Unwinding): a_disk_is_an_interrupt_or_its_worker;
    Root, Able(JoinedWaits): signals_do_not_split_a_lock_wait
];

fn a_mutex_wait_is_split_between_its_holders(sandbox: &Sandbox) {
    let program = sandbox.workload("locks");
    let report = sandbox.trace(&["lockwait", "--blame", "--", &program, "holders"]);
    let [long, short] = ["long_holder", "short_holder"].map(|holder| {
        let stack = format!("victim;pthread_mutex_lock;..;[lock: mutex ledger];--;..;futex_wake_[k];..;{holder};..;_start;{}", program.name);
        report.assert_waited(&stack, holder);
        report.truth.bracket(holder)
    });
    (long + short).assert_holds("the whole wait", report.under("[lock: mutex ledger]"));
    report.assert_none("idler;..;[lock: condvar*");
}

fn signals_do_not_split_a_lock_wait(sandbox: &Sandbox) {
    for scope in [&["--user"][..], &[]] {
        let command = ["--blame", "--", &sandbox.workload("locks"), "signalled"];
        let report = sandbox.trace(&[&["lockwait"], scope, &command].concat());
        report
            .assert_waited("wait_mutex;..;[lock: mutex ledger];--;..;release_ledger", "wait_mutex");
        assert_eq!(report.counts(sandbox).under("[lock: mutex ledger]"), 1.0);
    }
}

/// The timer's interrupt lands on a busy thread of the same program, on the same CPU.
fn a_timer_is_not_blamed_on_the_thread_that_it_stopped(sandbox: &Sandbox) {
    let mixed = sandbox.workload("mixed");
    let both = r#""$0" >/dev/null & "$0"; wait"#;
    let [pin, cpu] = by_system(["taskset", "-c"], ["cpuset", "-l"]);
    let report = sandbox.trace(&["wall", "--blame", "--", pin, cpu, "0", "sh", "-c", both, &mixed]);
    let timer = by_system("hrtimer_wakeup_[k]", "softclock_call_cc_[k]");
    let sleeps = report.with("rest;..;[sleep]");
    crate::portable::assert_timers_wake(
        &sleeps,
        &format!("[sleep];--;..;{timer};..;[timer]"),
        90.0,
    );
    report.assert_none("[runnable];--;..;[timer]");
    report.assert_none("[on-cpu];--");
}

/// The probes know interrupts by the kernel's symbols. A busy thread shares the sleeper's CPU.
fn a_timer_blames_no_thread_when_symbols_are_hidden(sandbox: &Sandbox) {
    std::fs::write(sandbox.path("hidden"), "0000000000000000 T _text\n").unwrap();
    let hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        r#"mount --bind hidden /proc/kallsyms && exec "$@""#,
        "sh",
    ];
    let mixed = sandbox.workload("mixed");
    let both = r#""$0" >/dev/null & "$0"; wait"#;
    let words = ["offcpu", "--blame", "--", "taskset", "-c", "0", "sh", "-c", both, &mixed];
    let report = sandbox.start_wrapped(&hide, &words).finish();
    crate::portable::assert_timers_wake(
        &report.with("rest;..;[sleep]"),
        "[sleep];--;..;[interrupt]",
        90.0,
    );
    report.under(&format!("wait4;..;[sleep];--;..;{}", mixed.name));
}

/// The waker has exited by the time of the report, and its name ends in a number.
fn a_waker_outside_the_target_is_named(sandbox: &Sandbox) {
    let (reader, writer) =
        (sandbox.copy("/bin/cat"), sandbox.stand_in("/bin/echo".as_ref(), "xp writer 2"));
    let trace = sandbox.start(&["offcpu", "--blame", "--exec", &reader.name]);
    sandbox.run(&["sh", "-c", r#"{ sleep 0.3; "$1"; sleep 0.1; } | "$0""#, &reader, &writer]);
    let (read, write) = (by_system("read", "_read"), by_system("write", "_writev"));
    let stack = format!("{read};..;[sleep];--;..;*pipe_write_[k];..;{write};..;_start;xp writer_2");
    trace.interrupt().under(&stack);
}

fn a_loopback_packet_is_blamed_on_its_sender(sandbox: &Sandbox) {
    let program = sandbox.workload("states");
    let report = sandbox.trace(&["offcpu", "--blame", "--", &program, "loopback"]);
    let waits = report.with("receive_packets;..;[sleep]");
    assert_share(
        "ended by the sender",
        waits.under(&format!("--;..;send_packets;..;{}", program.name)),
        waits.total(),
        80.0,
    );
}

fn a_disk_is_an_interrupt_or_its_worker(sandbox: &Sandbox) {
    let (dd, disk) = (sandbox.copy("/bin/dd"), sandbox.disk());
    let output = format!("of={}/file", disk.path().display());
    let report = sandbox.trace(&[
        "offcpu",
        "--blame",
        "--state",
        "io",
        "--",
        &dd,
        "if=/dev/zero",
        &output,
        "bs=1M",
        "count=50",
        "oflag=direct",
    ]);
    let by_kernel = |line: &Line| line.has("[interrupt]") || line.has("ret_from_fork_[k]");
    assert_share("ended by the kernel", report.select(by_kernel).total(), report.total(), 80.0);
}
