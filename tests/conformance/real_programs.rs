//! Programs as Debian ships them: stripped, and without frame pointers.

use xprof_tests::{Line, Postgres, Release, Report, Sandbox, assert_share, cases, is_emulated};

cases![
    Linux, Root, Able(Unwinding): one_long_find, many_short_finds;
    Root, Alone, Postgres, Able(ServerMemory): postgres_under_pgbench
];

#[track_caller]
fn assert_reaches_entry(what: &str, report: &Report) {
    assert_share(what, report.select(Line::reaches_entry).total(), report.total(), 97.0);
}

/// A guest's files are slow to reach.
fn tree() -> &'static str {
    if is_emulated() { "/usr/include/linux" } else { "/usr" }
}

fn one_long_find(sandbox: &Sandbox) {
    let find = sandbox.copy("/usr/bin/find");
    let report = sandbox.trace(&["wall", "--", &find, tree(), tree(), tree(), "-size", "+99G"]);
    assert_reaches_entry("find", &report);
    assert!(report.total() <= report.window());
    report.under(&format!(
        "_start;__libc_start_main;..;{}+*;readdir;getdents64;..;iterate_dir_[k]",
        find.file_name()
    ));
    report.assert_walked_in_kernel(50.0);
}

/// With its files in the cache find never waits, so its reader is slow.
fn many_short_finds(sandbox: &Sandbox) {
    let find = sandbox.copy("/usr/bin/find");
    let trace = sandbox.start(&["offcpu", "--exec", &find.name]);
    let runs = if is_emulated() { 10 } else { 60 };
    let script = format!(
        "for i in $(seq {runs}); do {0} {1} {1} {1} | (sleep 0.04; head -c 99999 >/dev/null); done",
        &*find,
        tree()
    );
    sandbox.run(&["sh", "-c", &script]);
    let report = trace.interrupt();
    assert_reaches_entry("short finds", &report);
    assert_eq!(report.again(sandbox, &["--group-by", "pid"]).roots().len(), runs);
}

fn postgres_under_pgbench(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &["fsync=off"]);
    server.run("pgbench", &["-i"]);
    let trace = sandbox.start(&["wall", "--pid", &server.pid()]);
    server.run("pgbench", &["-c", "8", "-T", "4"]);
    let report = trace.interrupt();
    let postmaster = format!("[pid: {}]", server.pid());

    assert_reaches_entry("postgres", &report);
    let running = report.with("[on-cpu]");
    assert_share(
        "postgres on the CPU",
        running.select(Line::reaches_entry).total(),
        running.total(),
        // An emulated xprof is too slow for some of the first sights of a stack.
        if is_emulated() { 90.0 } else { 97.0 },
    );
    report.under(
        "main;PostmasterMain;..;PostgresMain;..;ProcSleep;..;[wait: Lock:transactionid];[sleep]",
    );
    let by_pid = report.again(sandbox, &["--unit", "ns", "--group-by", "pid"]);
    assert_eq!(by_pid.under(&postmaster), report.window());
}
