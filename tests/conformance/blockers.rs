//! Which of PostgreSQL's backends blocks the others.

use serde_json::Value;
use xprof_tests::{
    Bracket, Postgres, Process, Release, Report, Sandbox, assert_contains, assert_share,
    await_asleep, cases,
};

use crate::postgres::block;

cases![
    Ebpf, Root, Postgres:
        debian_names_the_root_blocker,
        a_queue_behind_a_table_lock_leads_to_its_reader,
        a_signal_does_not_split_an_old_wait;
    Ebpf, Root, Postgres, X86: backing_off_from_a_spinlock_is_a_lock_wait;
    Ebpf, Root, Postgres18: conda_forge_names_the_root_blocker
];

fn start_blocked(server: &Postgres, name: &str, statements: &str) -> (Process, String) {
    let session =
        server.session(&format!("SET application_name = {name}; {statements} SELECT 'done';\n"));
    let pid =
        server.await_wait(&format!("application_name = '{name}' AND wait_event_type = 'Lock'"));
    await_asleep(&pid);
    (session, pid)
}

fn root_blocker(server: &Postgres, pid: &str) -> String {
    let blocker =
        server.run("psql", &["-XAtq", "-c", &format!("SELECT (pg_blocking_pids({pid}))[1]")]);
    if blocker.trim().is_empty() { pid.into() } else { root_blocker(server, blocker.trim()) }
}

/// The time of the heavyweight locks' samples whose wakers `fit`.
fn blamed(report: &Report, fit: impl Fn(&Value) -> bool) -> f64 {
    let samples = report.recording["samples"].as_array().unwrap().iter();
    let heavy = samples
        .filter(|it| it["label"]["lock"].as_str().is_some_and(|name| name.starts_with("Lock:")));
    heavy.filter(|it| fit(&it["waker"])).map(|it| it["tally"]["total_ns"].as_f64().unwrap()).sum()
}

/// One session waits for the holder's transaction, one for that session's row, and one for its tuple lock.
fn names_the_root_blocker(sandbox: &Sandbox, release: Release) {
    let server = Postgres::start(sandbox, release, &["fsync=off"]);
    let mut holder = server.session("CREATE TABLE t AS SELECT generate_series(1, 2) n, 'a' v; BEGIN; UPDATE t SET v = 'secret' WHERE n = 1; SELECT 'ready' \\; UPDATE t SET v = 'secret' WHERE n = 1;\n");
    holder.await_stdout("ready");
    let update = |row| format!("UPDATE t SET v = 'b' WHERE n = {row};");
    let first =
        start_blocked(&server, "first", &format!("BEGIN; {} {} COMMIT;", update(2), update(1)));
    let second = start_blocked(&server, "second", &update(2));
    let third = start_blocked(&server, "third", &update(2));
    let root: f64 = root_blocker(&server, &third.1).parse().unwrap();
    let is_root = |waker: &Value| {
        waker["pid"] == root
            && waker["state"] == "idle in transaction"
            && waker["statement"].as_str().is_some_and(|it| it.contains("SET v = ? WHERE n = ?"))
    };
    let options = ["lockwait", "--blame", "--group-by", "query", "--pid", &server.pid()];

    let open = sandbox.trace(&[&options[..], &["-d", "300ms"]].concat());
    assert_eq!(blamed(&open, is_root), 3.0 * open.window());
    let [[tuple, .., waiter, head]] = open.standstills(false)[..] else {
        panic!("{}", open.stderr)
    };
    assert!(is_root(&head["who"]), "{head}");
    assert_contains(head["who"]["title"].as_str().unwrap(), "postgres [local]");
    assert_contains(tuple["waits_for"].as_str().unwrap(), "Lock on tuple (0,2) of relation ");
    assert_contains(waiter["waits_for"].as_str().unwrap(), "ShareLock on transaction ");
    open.again(sandbox, &["--group-by", "object"]).under("[object: lock Lock:tuple on relation *");

    let trace = sandbox.start(&options);
    crate::bpf_state::await_notes(&trace.process, 4);
    std::thread::sleep(std::time::Duration::from_secs(1));
    holder.type_in("COMMIT;\n");
    [first, second, third].iter().for_each(|blocked| _ = blocked.0.await_stdout("done"));
    let ended = trace.interrupt();
    assert_share("after the commit", blamed(&ended, is_root), blamed(&ended, |_| true), 90.0);
    assert_contains(&ended.text(sandbox, "summary"), &format!("(pid {root}), idle in transaction"));
    assert!(!sandbox.read(&ended.recording_file).contains("secret"));
}

fn debian_names_the_root_blocker(sandbox: &Sandbox) {
    names_the_root_blocker(sandbox, Release::Packaged);
}

fn conda_forge_names_the_root_blocker(sandbox: &Sandbox) {
    names_the_root_blocker(sandbox, Release::CondaForge);
}

/// The second reader conflicts with no holder, only with the writer ahead of it. The first is outside the target.
fn a_queue_behind_a_table_lock_leads_to_its_reader(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &[]);
    let reader = server.session("CREATE TABLE t (); BEGIN; TABLE t; SELECT 'ready';\n");
    reader.await_stdout("ready");
    let _writer = start_blocked(&server, "writer", "DROP TABLE t;");
    let (_late, pid) = start_blocked(&server, "late", "TABLE t;");
    let report = sandbox.trace(&["offcpu", "-d", "200ms", "--pid", &pid]);
    let [[_, writer, head]] = report.standstills(false)[..] else { panic!("{}", report.stderr) };
    assert_eq!(head["who"]["pid"].to_string(), root_blocker(&server, &pid));
    assert_contains(writer["waits_for"].as_str().unwrap(), "AccessExclusiveLock on relation ");
    assert!(head["who"]["statement"].is_null(), "{head}");
}

fn a_signal_does_not_split_an_old_wait(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &[]);
    let _clients = block(&server);
    let waiter = server.await_wait("wait_event = 'transactionid'");
    let trace = sandbox.start(&["lockwait", "--user", "--pid", &waiter]);
    sandbox.run(&["kill", "-HUP", &waiter]);
    await_asleep(&waiter);
    assert_eq!(trace.interrupt().counts(sandbox).under("[lock: Lock:transactionid]"), 1.0);
}

fn backing_off_from_a_spinlock_is_a_lock_wait(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &[]);
    let module = sandbox.copy_as(&sandbox.built("spinlock.so"), "spinlock.so");
    server.run(
        "psql",
        &[
            "-c",
            &format!("CREATE FUNCTION keep_spinlock() RETURNS bigint LANGUAGE c AS '{}'", &*module),
        ],
    );
    let traces = ["lockwait", "offcpu"].map(|plan| sandbox.start(&[plan, "--pid", &server.pid()]));
    let mut sessions = [(); 2].map(|()| server.session("SELECT 'ready';\n"));
    sessions.iter().for_each(|session| _ = session.await_stdout("ready"));
    sessions.iter_mut().for_each(|session| session.type_in("SELECT keep_spinlock(), 'done';\n"));
    sessions.iter().for_each(|session| _ = session.await_stdout("done"));
    let [locks, all] = traces.map(|trace| trace.interrupt());
    let asleep = all.under("s_lock;..;[sleep]");
    let counted = locks.under("keep_spinlock;s_lock;..;[lock: Timeout:SpinDelay]");
    // The two tracers read their clocks a moment apart.
    let truth = Bracket { least: asleep, most: all.under("s_lock") };
    truth.give_or_take(asleep / 100.0).assert_holds("the back-off", counted);
    assert_eq!(locks.under("[lock: Timeout:*"), counted);
}
