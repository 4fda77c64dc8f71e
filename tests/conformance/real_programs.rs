//! Programs as Debian ships them: stripped, and without frame pointers.

use std::os::unix::process::CommandExt;

use xprof_tests::{
    Line, NOBODY, Process, Report, Sandbox, assert_near, assert_share, cases, postgres_folder,
};

cases![
    Root: one_long_find, many_short_finds;
    Root, Postgres: postgres_under_pgbench
];

#[track_caller]
fn assert_reaches_entry(what: &str, report: &Report) {
    assert_share(what, report.select(Line::reaches_entry).total(), report.total(), 97.0);
}

fn one_long_find(sandbox: &Sandbox) {
    let find = sandbox.copy("/usr/bin/find");
    let report = sandbox.trace(&["wall", "--", &find, "/usr", "/usr", "/usr", "-size", "+99G"]);
    assert_reaches_entry("find", &report);
    assert!(report.total() <= report.window());
    report.under(&format!(
        "_start;__libc_start_main;..;{}+*;readdir;getdents64;..;iterate_dir_[k]",
        find.name
    ));
    let (in_kernel, copied) =
        (report.number("/run/walks/in_kernel"), report.number("/run/walks/copied"));
    assert_share("walked in the kernel", in_kernel, in_kernel + copied, 50.0);
}

/// With its files in the cache find never waits, so its reader is slow.
fn many_short_finds(sandbox: &Sandbox) {
    let find = sandbox.copy("/usr/bin/find");
    let trace = sandbox.start(&["offcpu", "--exec", &find.name]);
    let script = format!(
        "for i in $(seq 60); do {} /usr | (sleep 0.04; head -c 99999 >/dev/null); done",
        &*find
    );
    sandbox.run(&["sh", "-c", &script]);
    let report = trace.interrupt();
    assert_reaches_entry("short finds", &report);
    assert_eq!(report.again(sandbox, &["--group-by", "pid"]).roots().len(), 60);
}

fn postgres_under_pgbench(sandbox: &Sandbox) {
    let socket = sandbox.path("").display().to_string();
    let tool = |name: &str, arguments: &[&str]| {
        let mut command = sandbox.command(&[postgres_folder().unwrap().join(name)]);
        command.args(arguments).uid(NOBODY).gid(NOBODY).env("LC_ALL", "C");
        command.env("PGHOST", &socket).env("PGDATABASE", "postgres");
        Process::spawn(command)
    };
    tool("initdb", &["--no-sync", "-A", "trust", "data"]).finish().expect_status(0);
    let server = tool(
        "postgres",
        &["-D", "data", "-k", &socket, "-c", "listen_addresses=", "-c", "fsync=off"],
    );
    server.await_stderr("ready to accept connections");
    tool("pgbench", &["-i"]).finish().expect_status(0);

    let trace = sandbox.start(&["wall", "--pid", &server.pid()]);
    tool("pgbench", &["-c", "8", "-T", "4"]).finish().expect_status(0);
    let report = trace.interrupt();
    server.signal(libc::SIGINT);
    let postmaster = format!("[pid: {}]", server.pid());
    server.finish().expect_status(0);

    assert_reaches_entry("postgres", &report);
    let running = report.with("[on-cpu]");
    assert_share(
        "postgres on the CPU",
        running.select(Line::reaches_entry).total(),
        running.total(),
        97.0,
    );
    report.under("main;PostmasterMain;..;PostgresMain;..;ProcSleep;..;[sleep]");
    let by_pid = report.again(sandbox, &["--unit", "ns", "--group-by", "pid"]);
    assert_near("the postmaster's time", by_pid.under(&postmaster), report.window(), 0.1);
}
