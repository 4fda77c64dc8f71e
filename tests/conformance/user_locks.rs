//! `lockwait` on futexes, SysV semaphores and file locks.

use xprof_tests::{Bracket, Report, Sandbox, assert_contains, cases};

cases![
    Root, Able(LockNames):
        glibc_locks_are_told_apart_with_and_without_debug_symbols,
        other_link_layouts_name_their_locks,
        cpp_locks,
        every_blocking_call_is_seen,
        a_restarted_futex_counts_and_a_restarted_sleep_does_not,
        waits_cross_the_window_and_a_deadlock_names_its_locks,
        kernel_alone_leaves_user_locks_out;
    Root, Able(AllLockNames): rust_and_parking_lot_locks
];

/// Each waiting function, and its label.
type Waits<'a> = &'a [(&'a str, &'a str)];

const GLIBC_LOCKS: Waits = &[
    ("wait_mutex", "mutex ledger"),
    ("wait_timed_mutex", "mutex ledger"),
    ("wait_inheriting", "mutex inheriting"),
    ("wait_timed_inheriting", "mutex inheriting"),
    ("wait_robust", "mutex robust"),
    ("wait_shelf", "mutex shelves+0x50"),
    ("relock", "mutex guard"),
    ("wait_reader", "rwlock catalogue (read)"),
    ("wait_writer", "rwlock catalogue (write)"),
    ("wait_semaphore", "semaphore tickets"),
    ("wait_timed_semaphore", "semaphore tickets"),
];
const GLIBC_IDLE: Waits =
    &[("wait_condition", "condvar never"), ("wait_barrier", "barrier gate"), ("wait_join", "join")];

#[track_caller]
fn assert_waits(report: &Report, waits: Waits) {
    for (function, label) in waits {
        let stack = format!("*{function}];..;[lock: {label}]").replace("*]", "*");
        report.assert_waited(&stack, function);
    }
}

/// Traces `workload` without and with `--idle`.
fn check(
    sandbox: &Sandbox,
    wrapper: &[&str],
    workload: &[&str],
    locks: Waits,
    idle: Waits,
) -> Report {
    let trace = |options: &[&str]| {
        let arguments =
            [&["lockwait", "--user", "--group-by", "caller"], options, &["--"], workload].concat();
        sandbox.start_wrapped(wrapper, &arguments).finish()
    };
    let report = trace(&[]);
    assert_waits(&report, locks);
    for (function, _) in idle {
        report.assert_none(&format!("*{function}"));
    }
    report.assert_none("[lock: futex*");
    // The main thread's joins are idle too.
    let joins = Bracket { least: 0.0, most: report.window() };
    let left_out = idle.iter().map(|wait| report.truth.bracket(wait.0)).sum::<Bracket>() + joins;
    left_out.assert_holds("left out as idle", report.loss("idle"));
    let with_idle = trace(&["--idle"]);
    assert_waits(&with_idle, idle);
    assert_eq!(with_idle.loss("idle"), 0.0);
    report
}

fn glibc_locks_are_told_apart_with_and_without_debug_symbols(sandbox: &Sandbox) {
    for wrapper in [&[][..], &Sandbox::WITHOUT_DEBUG_FILES] {
        let report = check(
            sandbox,
            wrapper,
            &[&sandbox.workload("locks"), "glibc"],
            GLIBC_LOCKS,
            GLIBC_IDLE,
        );
        assert_eq!(report.with("wait_semaphore;libc.so.6+*").0.is_empty(), wrapper.is_empty());
        let address = report.truth.sum("on_heap") as u64;
        let [read, write] = ["read", "write"].map(|mode| format!("rwlock {address:#x} ({mode})"));
        assert_waits(&report, &[("wait_heap_reader", &read), ("wait_heap_writer", &write)]);
    }
}

fn other_link_layouts_name_their_locks(sandbox: &Sandbox) {
    for layout in ["locks-lld", "locks-static"] {
        let report = sandbox.trace(&[
            "lockwait",
            "--group-by",
            "caller",
            "--",
            &sandbox.workload(layout),
            "glibc",
        ]);
        assert_waits(&report, GLIBC_LOCKS);
        let address = report.truth.sum("on_heap") as u64;
        report.under(&format!("[lock: rwlock {address:#x} (write)]"));
        ["condvar", "join", "barrier", "futex"]
            .iter()
            .for_each(|kind| report.assert_none(&format!("[lock: {kind}*")));
    }
}

fn cpp_locks(sandbox: &Sandbox) {
    let locks = [
        ("wait_mutex", "mutex shop::ledger"),
        ("wait_reader", "rwlock shop::catalogue (read)"),
        ("wait_writer", "rwlock shop::catalogue (write)"),
        ("wait_semaphore", "semaphore shop::tickets"),
    ];
    let idle = [
        ("wait_condition", "condvar shop::news"),
        ("wait_future", "condvar 0x*"),
        ("wait_latch", "barrier shop::opening"),
        ("wait_barrier", "barrier *"),
    ];
    check(sandbox, &Sandbox::WITHOUT_DEBUG_FILES, &[&sandbox.workload("locks-cpp")], &locks, &idle);
}

fn rust_and_parking_lot_locks(sandbox: &Sandbox) {
    let locks = [
        ("wait_mutex", "mutex rust_locks::LEDGER"),
        ("wait_reader", "rwlock rust_locks::CATALOGUE (read)"),
        ("wait_writer", "rwlock rust_locks::CATALOGUE (write)"),
        ("wait_lot_mutex", "mutex rust_locks::LOT_LEDGER"),
        ("wait_lot_reader", "rwlock rust_locks::LOT_CATALOGUE (read)"),
        ("wait_lot_writer", "rwlock rust_locks::LOT_CATALOGUE (write)"),
    ];
    let idle = [
        ("wait_condition", "condvar rust_locks::NEWS"),
        ("wait_lot_condition", "condvar rust_locks::LOT_NEWS"),
        ("wait_channel", "park"),
        ("wait_join", "join"),
    ];
    check(
        sandbox,
        &Sandbox::WITHOUT_DEBUG_FILES,
        &[&sandbox.workload("rust_locks")],
        &locks,
        &idle,
    );
}

fn every_blocking_call_is_seen(sandbox: &Sandbox) {
    let report = sandbox.trace(&[
        "lockwait",
        "--idle",
        "--group-by",
        "caller",
        "--",
        &sandbox.workload("locks"),
        "calls",
    ]);
    let set = format!("semaphore sysv:{}", report.truth.sum("set"));
    let mut waits = vec![
        ("wait_plain", "futex word"),
        ("wait_bitset", "futex word"),
        ("wait_requeue", "condvar word"),
        ("wait_one_of_one", "futex word"),
        ("wait_one_of_two", "futex"),
        ("wait_sysv", &set),
        ("wait_timed_sysv", &set),
        ("wait_flock", "flock stock.db"),
        ("wait_fcntl", "fcntl stock.db"),
        ("wait_open_file", "fcntl stock.db"),
    ];
    // Linux has futex_wait(2) since 6.7.
    waits.extend(
        report.truth.all("wait_futex2 most").first().map(|_| ("wait_futex2", "futex word")),
    );
    assert_waits(&report, &waits);
}

fn a_restarted_futex_counts_and_a_restarted_sleep_does_not(sandbox: &Sandbox) {
    let report =
        sandbox.trace(&["lockwait", "--user", "--", &sandbox.workload("locks"), "restarted"]);
    report.assert_waited("[lock: futex word]", "wait_restarted");
    report.under("futex_wait_restart_[k]");
    report.assert_none("restarted_nap");
}

fn waits_cross_the_window_and_a_deadlock_names_its_locks(sandbox: &Sandbox) {
    let mut workload = sandbox.ready(&[&sandbox.workload("locks"), "edges"]);
    let trace = sandbox.start(&["lockwait", "--user", "--pid", &workload.pid()]);
    let report = trace.interrupt_after(&mut workload);
    assert_eq!(report.under("one_way;pthread_mutex_lock;..;[lock: mutex guard]"), report.window());
    assert_eq!(
        report.under("other_way;pthread_mutex_lock;..;[lock: mutex ledger]"),
        report.window()
    );
    let first = report.under("began_before;..;[lock: mutex shelves]");
    report.before("began_before_end").assert_holds("began before", first);
    let last = report.under("ends_after;..;[lock: mutex shelves+0x28]");
    report.after("ends_after_start").assert_holds("ends after", last);
    assert_eq!((report.0.len(), report.losses()), (4, vec![]));
}

fn kernel_alone_leaves_user_locks_out(sandbox: &Sandbox) {
    let workload = sandbox.ready(&[&sandbox.workload("locks"), "edges"]);
    let report = sandbox.trace(&["lockwait", "--kernel", "--pid", &workload.pid(), "-d", "200ms"]);
    assert_eq!(report.total(), 0.0);
    assert_contains(&report.stderr, "No lock wait was recorded");
}
