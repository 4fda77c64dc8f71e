//! PostgreSQL's locks, wait events and statements.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use xprof_tests::{
    Bracket, Postgres, Process, Release, Report, Sandbox, assert_contains, assert_near,
    assert_share, await_asleep, cases, is_emulated,
};

cases![
    Root, Postgres18, Able(ServerMemory): conda_forge_shows_old_waits_and_their_statements;
    Root, Postgres, Able(ServerMemory):
        debian_shows_old_waits_and_their_statements,
        statements_are_grouped_and_read_only_on_request,
        the_deadlock_timer_does_not_take_the_blame,
        an_unknown_version_gets_no_names;
    Root, Postgres, Able(AnyFile): a_server_that_starts_later_is_recognised;
    Root, Alone, Postgres18, Able(ServerMemory): conda_forge_agrees_with_pg_stat_activity;
    Root, Alone, Postgres, Able(ServerMemory): debian_agrees_with_pg_stat_activity
];

/// Prints each lock event's nanoseconds, sampled until the cluster has a file `stop`. Each sample
/// stands for the time since the last.
const SAMPLER: &str = "
    CREATE FUNCTION sample() RETURNS TABLE (event text, ns float8) LANGUAGE plpgsql AS $$
    DECLARE last timestamptz := clock_timestamp(); step interval;
    BEGIN WHILE pg_stat_file('stop', true) IS NULL LOOP
        PERFORM pg_stat_clear_snapshot(), pg_sleep(0.002);
        step := clock_timestamp() - last;
        last := last + step;
        RETURN QUERY SELECT wait_event_type || ':' || wait_event, count(*) * 1e9 * extract(epoch FROM step)::float8
            FROM pg_stat_get_activity(NULL) WHERE wait_event_type IN ('Lock', 'LWLock') GROUP BY 1;
    END LOOP; END $$;
    SELECT 'ready', pg_backend_pid();
    SELECT event, sum(ns)::bigint FROM sample() GROUP BY 1;
    SELECT 'done';
";

/// Runs pgbench, and gives the nanoseconds of each lock by pg_stat_activity.
pub fn sample_under_load(sandbox: &Sandbox, server: &Postgres) -> BTreeMap<String, f64> {
    let sampler = server.session(SAMPLER);
    // A sampler that waits for a CPU sees too little of the short waits that come in bursts.
    let pid = sampler.await_stdout("\n").sum("ready").to_string();
    sandbox.run(&["renice", "-n", "-20", "-p", &pid]);
    // Bursts take long to average out. An emulated sampler takes far fewer samples each second.
    server.run("pgbench", &["-c", "32", "-T", if is_emulated() { "40" } else { "25" }]);
    std::fs::write(sandbox.path("data/stop"), "").unwrap();
    let truth = sampler.await_stdout("done");
    let events = truth.0.lines().skip(1).filter_map(|line| line.split_once(' '));
    events.map(|(event, ns)| (event.into(), ns.parse().unwrap())).collect()
}

#[track_caller]
pub fn assert_agrees(locks: &Report, sampled: &BTreeMap<String, f64>) {
    let total: f64 = sampled.values().sum();
    assert!(sampled.contains_key("Lock:transactionid"), "{sampled:?}");
    for (event, &time) in sampled.iter().filter(|(_, time)| **time > 0.05 * total) {
        assert_near(event, locks.under(&format!("[lock: {event}]")), time, 10.0);
    }
    assert_near("all locks", locks.under("[lock: L*"), total, 10.0);
}

fn agrees_with_pg_stat_activity(sandbox: &Sandbox, release: Release) {
    let server = Postgres::start(sandbox, release, &[]);
    server.run("pgbench", &["-i", "-s", "1"]);
    let start = |options: &[&str]| {
        sandbox.start(&[&["lockwait", "--binary", &server.program], options].concat())
    };
    let locks = start(&[]);
    let sampled = sample_under_load(sandbox, &server);
    let locks = locks.interrupt();
    assert_agrees(&locks, &sampled);
    assert_eq!(locks.standstills(true).len(), 0);

    // A load of its own: a backend has its wait event set while it is in the function's probe, and the sampler counts that.
    let traces = [start(&[]), start(&["--function", "PGSemaphoreLock"])];
    server.run("pgbench", &["-c", "32", "-T", if is_emulated() { "40" } else { "5" }]);
    let [beside, function] = traces.map(|it| it.interrupt());
    assert_near(
        "PGSemaphoreLock",
        function.under("PostgresMain;..;PGSemaphoreLock"),
        beside.under("[lock: LWLock:*"),
        10.0,
    );
    assert!(locks.again(sandbox, &["--group-by", "pid"]).roots().len() >= 32);
    let callers = locks
        .again(sandbox, &["--unit", "ns", "--group-by", "caller"])
        .with("[lock: Lock:transactionid]");
    // The kernel may be moving a page of a stack just as it is read.
    let whole = callers.select(|line| !line.has("[truncated]"));
    assert_share("whole", whole.total(), callers.total(), 99.9);
    for line in &whole.0 {
        let caller = line.frames[0].trim_start_matches("[caller: ").trim_end_matches(']');
        assert!(line.has(&format!("{caller};XactLockTableWait")), "{line:?}");
    }
}

fn debian_agrees_with_pg_stat_activity(sandbox: &Sandbox) {
    agrees_with_pg_stat_activity(sandbox, Release::Packaged);
}

fn conda_forge_agrees_with_pg_stat_activity(sandbox: &Sandbox) {
    agrees_with_pg_stat_activity(sandbox, Release::CondaForge);
}

/// One client that holds a row, and one that waits for it.
pub fn block(server: &Postgres) -> [Process; 2] {
    let holder = server.session(
        "CREATE TABLE t AS SELECT 'a' AS v; BEGIN; UPDATE t SET v = 'b'; SELECT 'ready';\n",
    );
    holder.await_stdout("ready");
    let waiter = server.session("UPDATE t SET v = 'secret'; SELECT 'done';\n");
    await_asleep(&server.await_wait("wait_event = 'transactionid'"));
    [holder, waiter]
}

/// Runs a statement that waits for a lock until it gives up, and gives the length of that wait.
pub fn time_out(server: &Postgres, statement: &str) -> Bracket {
    let (start, timeout) = (Instant::now(), Duration::from_secs(4));
    let client =
        server.session(&format!("SET lock_timeout = {}; {statement};\n", timeout.as_millis()));
    let quoted = statement.replace('\'', "''");
    await_asleep(&server.await_wait(&format!("wait_event_type = 'Lock' AND query = '{quoted};'")));
    let least = timeout.saturating_sub(start.elapsed()).as_nanos() as f64;
    assert_contains(&client.finish().stderr, "lock timeout");
    Bracket { least, most: start.elapsed().as_nanos() as f64 }
}

fn shows_old_waits_and_their_statements(sandbox: &Sandbox, release: Release) {
    let server = Postgres::start(sandbox, release, &[]);
    let [mut holder, waiter] = block(&server);
    let target = ["--pid", &server.pid(), "--group-by", "query"];
    let hung = sandbox.trace(&[&["lockwait", "-d", "300ms"], &target[..]].concat());
    assert_eq!(
        hung.under("[query: UPDATE t SET v = ?];..;ProcSleep;..;[lock: Lock:transactionid]"),
        hung.window()
    );
    assert!(!sandbox.read(&hung.recording_file).contains("secret"));
    hung.assert_none("[wait: *");

    let trace = sandbox.start(&[&["offcpu", "--blame"], &target[..]].concat());
    holder.type_in(&("SELECT pg_sleep(0.03);".repeat(10) + "COMMIT;\n"));
    waiter.await_stdout("done");
    let report = trace.interrupt();
    report.under("[query: none];..;[wait: Client:ClientRead];[sleep]");
    report.under("[wait: Activity:CheckpointerMain];[sleep]");
    let naps = report.with("[query: SELECT pg_sleep(?)];..;[wait: Timeout:PgSleep];[sleep]");
    crate::portable::assert_timers_wake(&naps, "[sleep];--;..;[timer]", 75.0);
    report.under(
        "[wait: Lock:transactionid];[sleep];--;..;LockReleaseAll;..;CommitTransactionCommand",
    );
}

fn debian_shows_old_waits_and_their_statements(sandbox: &Sandbox) {
    shows_old_waits_and_their_statements(sandbox, Release::Packaged);
}

fn conda_forge_shows_old_waits_and_their_statements(sandbox: &Sandbox) {
    shows_old_waits_and_their_statements(sandbox, Release::CondaForge);
}

/// The one branch is the only row that clients meet at. In pgbench's own script, tellers rival it.
const TRANSFER: &str = r"\set aid random(1, 100000)
\set delta random(1, 5000)
BEGIN;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
END;
";

fn statements_are_grouped_and_read_only_on_request(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &["fsync=off"]);
    server.run("pgbench", &["-i"]);
    let start = |task, key| sandbox.start(&[task, "--pid", &server.pid(), "--group-by", key]);
    let traces = [start("lockwait", "query"), start("lockwait", "lock"), start("oncpu", "query")];
    fs::write(sandbox.path("transfer.sql"), TRANSFER).unwrap();
    server.run("pgbench", &["-n", "-c", "8", "-T", "3", "-f", "transfer.sql"]);
    let [by_query, plain, on_cpu] = traces.map(|trace| trace.interrupt());
    let update = "[query: UPDATE pgbench_branches SET bbalance = bbalance + ? WHERE bid = ?]";
    assert_share("the branch's update", by_query.under(update), by_query.total(), 90.0);
    assert!(by_query.roots().len() < 15, "{:?}", by_query.roots());
    assert_near("with and without queries", by_query.total(), plain.total(), 3.0);
    on_cpu.under(&format!("{update};..;PortalRun"));
    assert!(!sandbox.read(&plain.recording_file).contains("pgbench_"));
    sandbox
        .xprof(&["report", &plain.recording_file, "--group-by", "query"])
        .expect_refusal(1, "has no query");
}

fn the_deadlock_timer_does_not_take_the_blame(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &["deadlock_timeout=500ms"]);
    let trace =
        sandbox.start(&["lockwait", "--blame", "--group-by", "query", "--pid", &server.pid()]);
    let [mut holder, waiter] = block(&server);
    holder.type_in("SELECT pg_sleep(1); COMMIT;\n");
    waiter.await_stdout("done");
    let report = trace.interrupt();
    let waited = report.under("[lock: Lock:transactionid]");
    assert_share(
        "blamed on the commit",
        report.under("[lock: Lock:transactionid];--;..;LockReleaseAll"),
        waited,
        99.0,
    );
    assert!(waited >= 1e9, "{waited}");
    assert_eq!(report.counts(sandbox).under("[lock: Lock:transactionid]"), 1.0);
}

fn a_server_that_starts_later_is_recognised(sandbox: &Sandbox) {
    let mut server = Postgres::prepare(sandbox, Release::Packaged);
    let trace = sandbox.start(&["lockwait", "--exec", &server.program.name]);
    server.launch(&[]);
    #[cfg(target_os = "linux")]
    crate::bpf_state::await_server(&trace.process);
    let _clients = block(&server);
    trace.interrupt().under("[lock: Lock:transactionid]");
}

fn an_unknown_version_gets_no_names(sandbox: &Sandbox) {
    let mut server = Postgres::prepare(sandbox, Release::Packaged);
    let mut bytes = fs::read(&*server.program).unwrap();
    let compiled_by = bytes.windows(14).position(|text| text == b", compiled by ").unwrap();
    let version =
        bytes[..compiled_by].windows(11).rposition(|text| text == b"PostgreSQL ").unwrap() + 11;
    bytes[version..][..2].copy_from_slice(b"99");
    sandbox.write_program(&server.program, bytes);
    server.launch(&[]);
    let _clients = block(&server);
    let report = sandbox.trace(&["offcpu", "--pid", &server.pid(), "-d", "200ms"]);
    assert_eq!(report.under("ProcSleep;..;[sleep]"), report.window());
    report.assert_none("[wait: *");
    assert_contains(&report.stderr, "is PostgreSQL 99.");
}
