//! Java's own frames and locks, in JVMs that were started without any flag.

use std::fs;

use xprof_tests::{
    Bracket, Process, Report, Runtime, Sandbox, assert_contains, assert_share, cases, is_emulated,
    javas,
};

use crate::deadlocks::assert_deadlock;

cases![
    Ebpf, Root, Java:
        locks_are_timed_and_blamed_and_the_rest_is_idle,
        locks_are_found_under_each_collector,
        waiting_for_the_collector_is_not_idle,
        blocked_threads_agree_with_jstack,
        a_deadlock_goes_through_a_monitor_and_a_lock,
        a_launched_command_has_its_frames;
    Ebpf, Root, Java, Alone: names_follow_compiling_and_unloading
];

const CACHE: &str = "Service.waitCache;..;[lock: monitor Service$Cache]";
const LEDGER: &str = "Service.waitLedger;..;[lock: java.util.concurrent.locks.ReentrantLock]";
const AUDIT: &str = "Service.waitAudit;..;[lock: monitor Service$Audit]";

fn newest_java() -> Runtime {
    javas().into_iter().rfind(|it| it.program.to_string_lossy().contains("-25")).unwrap()
}

/// The time that the waiter for `AUDIT` has run or been runnable. It wakes now and then to look at its monitor.
fn not_waiting(workload: &Process) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{}/task", workload.pid())).unwrap().flatten();
    let mut tasks =
        tasks.map(|it| move |file| fs::read_to_string(it.path().join(file)).unwrap_or_default());
    let numbers = tasks.find(|read| read("comm") == "audit\n").unwrap()("schedstat");
    numbers.split(' ').take(2).map(|it| it.parse::<f64>().unwrap()).sum()
}

fn trace_and_assert_locks(sandbox: &Sandbox, mut workload: Process) -> Report {
    let before = not_waiting(&workload);
    let report = sandbox.trace_until_done(&["lockwait", "--user", "--blame"], &mut workload);
    for (waiter, name, holder) in
        [(CACHE, "cache", "Service.holdCache"), (LEDGER, "ledger", "Service.holdLedger")]
    {
        report.assert_waited(waiter, name);
        assert_share(
            "blamed",
            report.under(&format!("{waiter};--;..;{holder};Service.waits")),
            report.under(waiter),
            90.0,
        );
    }
    let least = 0.99 * report.window() - (not_waiting(&workload) - before);
    Bracket { least, most: report.window() }.assert_holds("throughout", report.under(AUDIT));
    assert_share(
        "blamed",
        report.under(&format!("{AUDIT};--;..;Service.holdAudit")),
        report.under(AUDIT),
        90.0,
    );
    report
}

fn locks_are_timed_and_blamed_and_the_rest_is_idle(sandbox: &Sandbox) {
    for java in javas() {
        let report = trace_and_assert_locks(sandbox, java.ready(sandbox, &[], "waits"));
        // The program's threads do also wait for the JVM, briefly. glibc holds up a signal until those woken earlier have run.
        let for_jvm = report.select(|line| {
            ["[lock: mutex*", "[lock: safepoint]", "pthread_cond_*;..;[lock: futex*"]
                .iter()
                .any(|it| line.has(&format!("Service.*;..;{it}")))
        });
        assert_share(
            "not idle",
            [CACHE, LEDGER, AUDIT].map(|it| report.under(it)).iter().sum(),
            report.total() - for_jvm.total(),
            99.0,
        );
        assert_contains(
            &report.text(sandbox, "summary"),
            "for monitor Service$Audit, in Service.waitAudit (Service.java:",
        );
    }
}

fn waiting_for_the_collector_is_not_idle(sandbox: &Sandbox) {
    for (collector, lock) in [("-XX:+UseG1GC", "safepoint"), ("-XX:+UseZGC", "garbage collector")] {
        let mut workload = newest_java().ready(sandbox, &[collector], "compiles");
        let report = sandbox.trace_until_done(&["offcpu"], &mut workload);
        let waits = "java.lang.System.gc;..;[sleep]";
        assert_eq!(
            report.again(sandbox, &["--no-idle"]).under(waits),
            report.again(sandbox, &[]).under(waits)
        );
        report
            .again(sandbox, &["--group-by", "object"])
            .under(&format!("[object: lock {lock}];..;{waits}"));
    }
}

fn locks_are_found_under_each_collector(sandbox: &Sandbox) {
    for options in [
        &["-XX:+UseZGC"][..],
        &["-XX:+UseG1GC", "-XX:+UseCompactObjectHeaders"],
        &["-XX:+UseParallelGC", "-XX:-UseCompressedOops", "-Xcomp", "-XX:CompileOnly=Service::*"],
    ] {
        trace_and_assert_locks(sandbox, newest_java().ready(sandbox, options, "waits"));
    }
}

/// Each method with its line, leaf first. A native method has none. Java's own traces hide what lambdas are made of.
fn java_stacks(report: &Report) -> Vec<Vec<(&str, Option<u64>)>> {
    let stacks = report.stacks().into_iter().map(|stack| {
        let methods = stack
            .into_iter()
            .rev()
            .filter(|it| it["file"].as_str().is_some_and(|it| it.ends_with(".java")));
        methods.map(|it| (it["name"].as_str().unwrap(), it["line"].as_u64())).collect()
    });
    stacks.collect()
}

fn blocked_threads_agree_with_jstack(sandbox: &Sandbox) {
    for java in javas() {
        let mut workload = java.ready(sandbox, &[], "waits");
        let report = sandbox.trace_until_done(&["wall"], &mut workload);
        report.assert_whole_and_named(99.0);
        let ours = java_stacks(&report);
        let dump = sandbox
            .run(&[java.program.with_file_name("jstack").to_str().unwrap(), &workload.pid()]);
        let threads = dump.split("\n\n").filter(|it| {
            ["\"earlier", "\"later", "\"pool", "\"audit"].iter().any(|name| it.starts_with(name))
        });
        assert_eq!(threads.clone().count(), 12, "{dump}");
        for thread in threads {
            let calls = thread
                .lines()
                .filter_map(|line| line.strip_prefix("\tat ")?.strip_suffix(')')?.split_once('('));
            let calls = calls.filter(|it| !it.0.contains("$$Lambda"));
            let theirs = Vec::from_iter(calls.map(|(name, place)| {
                (name, place.rsplit_once(':').and_then(|it| it.1.parse().ok()))
            }));
            assert!(
                ours.contains(&theirs),
                "{theirs:?} is not among {:?}",
                Vec::from_iter(ours.iter().filter(|it| it.first() == theirs.first()))
            );
        }
    }
}

fn names_follow_compiling_and_unloading(sandbox: &Sandbox) {
    for java in javas() {
        let report = sandbox.trace_until_done(
            &["wall", "--frequency", if is_emulated() { "97" } else { "997" }],
            &mut java.ready(
                sandbox,
                &["-XX:CompileCommand=dontinline,Service::scramble"],
                "compiles",
            ),
        );
        let frames = report.recording["frames"].as_array().unwrap().clone();
        let running = Report { folded: report.with("[on-cpu]"), ..report };
        running.assert_whole_and_named(97.0);
        let rotating = running
            .with("java.lang.Long.rotateLeft")
            .select(|line| !line.has("[truncated];java.lang.Long.rotateLeft"));
        let misplaced = rotating.select(|line| !line.has("Service$*;java.lang.Long.rotateLeft"));
        assert!(misplaced.0.is_empty(), "{misplaced:?}");
        let computing = "Service.main;Service.compiles;Service.compute";
        assert!(frames.iter().any(|it| it["name"] == "Service.inner" && it["kind"] == "inlined"));
        assert_share(
            "in the leaf, and not reading the clock",
            running.under(&format!("{computing};Service.outer;Service.inner;Service.scramble")),
            running.under("Service.compute"),
            30.0,
        );
        assert_eq!(
            running.under(&format!("{computing};Service.outer")),
            running.under("Service.outer")
        );
        for fruit in ["Apple", "Pear"] {
            let own = format!("Service.eat{fruit};Service.runAfresh;Service${fruit}.run");
            assert_eq!(
                running.under(&own),
                running.under(&format!("Service${fruit}.run"))
                    - running.broken().with(&format!("Service${fruit}.run")).total()
            );
        }
    }
}

fn a_deadlock_goes_through_a_monitor_and_a_lock(sandbox: &Sandbox) {
    for java in javas() {
        let workload = java.ready(sandbox, &[], "deadlock");
        let report = sandbox.trace(&["oncpu", "-d", "200ms", "--pid", &workload.pid()]);
        assert_deadlock(
            &report,
            &[("Service.transfer;", "ReentrantLock"), ("Service.report;", "monitor Service$Cache")],
        );
    }
}

fn a_launched_command_has_its_frames(sandbox: &Sandbox) {
    for java in javas() {
        let mut trace =
            sandbox.start(&[&["lockwait", "--user", "--"], &java.words(&[], "waits")[..]].concat());
        trace.process.await_stdout("ready");
        trace.process.type_in("\n\n");
        let report = trace.finish();
        report.assert_waited(CACHE, "cache");
        report.assert_waited(LEDGER, "ledger");
    }
}
