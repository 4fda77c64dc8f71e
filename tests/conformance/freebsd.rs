//! What xprof adds to FreeBSD's own DTrace.

use std::fs;

use xprof_tests::{Bracket, Line, MS, Postgres, Release, Report, Sandbox, assert_share, cases};

use crate::postgres::{assert_agrees, block, sample_under_load, time_out};

cases![
    FreeBsd, Root:
        two_hundred_finds_have_whole_stacks,
        two_programs_of_one_name_keep_their_own_names,
        a_replaced_file_lends_no_names,
        an_unloaded_library_lends_no_names,
        an_old_deadlock_has_its_stacks_and_is_not_idle,
        a_faulting_walk_keeps_its_time_and_its_leaf,
        a_sample_in_the_kernel_has_its_nearest_callers,
        a_timed_function_has_its_callers;
    FreeBsd, Root, Postgres: old_and_new_waits_of_a_server_are_named;
    FreeBsd, Root, Alone, Postgres:
        lock_waits_agree_with_pg_stat_activity,
        two_hundred_backends_are_named
];

/// With its files in the cache find never waits, so it runs a command.
fn two_hundred_finds_have_whole_stacks(sandbox: &Sandbox) {
    let find = sandbox.copy("/usr/bin/find");
    let once = format!(r"{} /bin /lib /etc -name sh -exec sleep 0.01 \;", &*find);
    let trace = |plan| {
        let trace = sandbox.start(&[plan, "--exec", &find.name]);
        sandbox.run(&["sh", "-c", &format!("for i in $(seq 200); do {once}; done")]);
        trace.interrupt()
    };
    let (offcpu, wall) = (trace("offcpu"), trace("wall"));
    assert_share("whole", offcpu.total() - offcpu.broken().total(), offcpu.total(), 95.0);
    let waiting = format!("{0};_start;..;{0}+0x*;..;*wait*;..;[sleep]", find.name);
    assert_eq!(offcpu.counts(sandbox).with("*kern_wait*").under(&waiting), 200.0);
    wall.under(&waiting);
    wall.under(&format!("{};_start;..;fts_read;..;[on-cpu]", find.name));
    assert!(!offcpu.stderr.contains("dtrace said"), "{}", offcpu.stderr);
}

/// Neither the process's name nor dtrace tells them apart.
fn two_programs_of_one_name_keep_their_own_names(sandbox: &Sandbox) {
    let name = sandbox.unique_name();
    let [first, second] = ["chain", "shapes"].map(|workload| {
        fs::create_dir(sandbox.path(workload)).unwrap();
        sandbox.copy_as(&sandbox.built(workload), &format!("{workload}/{name}"))
    });
    let report = sandbox.trace(&["offcpu", "--", &first, "600", "then", &second, "deep", "1"]);
    let slept = report.truth.brackets("slept");
    slept[0].assert_holds("before the exec", report.napping("_start;..;main;outer;middle;inner"));
    slept[1].assert_holds("after it", report.napping("_start;..;main;deep;recurse;doze"));
}

fn a_replaced_file_lends_no_names(sandbox: &Sandbox) {
    let program = sandbox.workload("chain");
    let process = sandbox.ready(&[&program, "300", "wait"]);
    fs::rename(&*sandbox.workload("shapes"), &*program).unwrap();
    let report = sandbox.start(&["offcpu", "--pid", &process.pid()]).finish_after(process);
    report.assert_napped("[deleted]+0x*;[deleted]+0x*;[deleted]+0x*;[deleted]+0x*", "slept");
    assert!(report.stderr.contains("Names are missing in [deleted]"), "{}", report.stderr);
}

fn an_unloaded_library_lends_no_names(sandbox: &Sandbox) {
    let (traps, library) = (sandbox.workload("traps"), sandbox.workload("apple.so"));
    let report = sandbox.trace(&["offcpu", "--", &traps, "reuse", &library]);
    report.assert_napped("_start;..;reuse_address;[unknown];doze", "slept");
}

fn an_old_deadlock_has_its_stacks_and_is_not_idle(sandbox: &Sandbox) {
    let process = sandbox.ready(&[&sandbox.workload("traps"), "deadlock"]);
    let word = process.await_stdout("ready").sum("word") as u64;
    let report = sandbox.trace(&["lockwait", "--user", "--pid", &process.pid(), "-d", "500ms"]);
    for thread in ["forwards", "backwards"] {
        let stack = format!("{thread};take_both;..;[lock: mutex 0x*");
        assert_eq!(report.under(&stack), report.window());
    }
    assert_eq!(report.under(&format!("lock_word;..;[lock: umtx {word:#x}]")), report.window());
    assert_eq!(report.total(), 3.0 * report.window());
    assert_eq!(report.losses(), [("idle", report.window())]);
}

fn a_faulting_walk_keeps_its_time_and_its_leaf(sandbox: &Sandbox) {
    let report = sandbox.trace(&["offcpu", "--", &sandbox.workload("traps"), "spoilt"]);
    report.assert_napped("[truncated];nap_spoilt", "slept");
    report.assert_none("[lost]");
    assert!(!report.stderr.contains("probe failed"), "{}", report.stderr);
}

fn a_sample_in_the_kernel_has_its_nearest_callers(sandbox: &Sandbox) {
    let report = sandbox.trace(&["oncpu", "--", &sandbox.workload("traps"), "zeros"]);
    let calls =
        "main;read_zeros;..;amd64_syscall_[k];sys_read_[k];..;devfs_read_f_[k];zero_read_[k]";
    assert_share("under every caller", report.under(calls), report.under("read_zeros"), 80.0);
}

fn a_timed_function_has_its_callers(sandbox: &Sandbox) {
    let calls = sandbox.ready(&[&sandbox.workload("portable"), "calls"]);
    let trace = sandbox.start(&["lockwait", "--function", "timed_*", "--pid", &calls.pid()]);
    let report = trace.finish_after(calls);
    let timed = report.under("main;calls;call_twice;timed_call;[lock: function timed_call]");
    report.truth.bracket("call_twice").assert_holds("both calls", timed);
    assert_eq!(report.counts(sandbox).total(), 2.0);
}

fn old_and_new_waits_of_a_server_are_named(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &["fsync=off"]);
    let [mut holder, waiter] = block(&server);
    let trace = sandbox.start(&["lockwait", "--user", "--binary", &server.program.name]);
    let waited = time_out(&server, "UPDATE t SET v = 'late'");
    let report = trace.interrupt();
    let update = "_start;..;PostgresMain;..;heap_update;..;ProcSleep";
    assert_eq!(report.under(&format!("{update};..;[lock: Lock:transactionid]")), report.window());
    waited.assert_holds(
        "until the time-out",
        report.under(&format!("{update};..;[lock: Lock:tuple]")),
    );

    let trace = sandbox.start(&["lockwait", "--user", "--binary", &server.program.name]);
    holder.type_in("SELECT pg_sleep(0.3); COMMIT;\n");
    waiter.await_stdout("done");
    let report = trace.interrupt();
    let released = report.under(&format!("{update};..;[lock: Lock:transactionid]"));
    Bracket { least: 300.0 * MS, most: report.window() }.assert_holds("until the commit", released);
    assert_eq!(report.losses(), []);
}

fn trace_server<T>(
    sandbox: &Sandbox,
    settings: &[&str],
    load: impl Fn(&Postgres) -> T,
) -> (Report, T) {
    let server = Postgres::start(sandbox, Release::Packaged, settings);
    server.run("pgbench", &["-i", "-s", "1"]);
    let trace = sandbox.start(&["lockwait", "--binary", &server.program.name]);
    let outcome = load(&server);
    (trace.interrupt(), outcome)
}

fn lock_waits_agree_with_pg_stat_activity(sandbox: &Sandbox) {
    let (report, sampled) = trace_server(sandbox, &[], |server| sample_under_load(sandbox, server));
    let dropped = report.loss("dropped");
    assert!(dropped < 0.1 * report.total(), "dtrace fell behind:\n{}", report.stderr);
    assert_agrees(&report, &sampled);
    report.under("LWLockAcquire*;PGSemaphoreLock;..;[lock: LWLock:*");
    report.assert_none("[lock: LWLock:?]");
}

fn two_hundred_backends_are_named(sandbox: &Sandbox) {
    let load = |server: &Postgres| server.run("pgbench", &["-c", "200", "-t", "5"]);
    let (report, _) = trace_server(sandbox, &["max_connections=210"], load);
    let named =
        |line: &Line| line.reaches_entry() && line.has("PostmasterMain") && !line.has("[unknown]");
    let what = format!("named, unlike {:?}", report.losses());
    assert_share(&what, report.select(named).total(), report.total(), 98.0);
    assert!(report.again(sandbox, &["--group-by", "pid"]).roots().len() >= 200);
}
