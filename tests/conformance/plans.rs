//! One case for each plan, which CI runs on every tracer, kernel and processor that it has.

use serde_json::Value;
use xprof_tests::{Folded, MS, Report, Sandbox, Truth, assert_contains, backend, cases};

cases![Root: oncpu, offcpu, wall, lockwait, accept_latency];

pub const HZ: f64 = 199.0;

/// The workload outlives the trace, since DTrace can name the frames only of a live process.
pub fn trace_mode(sandbox: &Sandbox, mode: &str, words: &[&str]) -> Report {
    let mut workload = sandbox.ready(&[&sandbox.workload("portable"), mode]);
    sandbox.start(&[words, &["--pid", &workload.pid()]].concat()).interrupt_after(&mut workload)
}

/// The workload `mixed` has told how long each of its two functions ran.
#[track_caller]
pub fn assert_work_is_divided(folded: &Folded, truth: &Truth, hz: f64) {
    for work in ["heavy_work", "light_work"] {
        let found = folded.under(&format!("{work};..;[on-cpu]"));
        truth.sampled(work, hz).assert_holds(work, found);
    }
}

/// `threads` is the wall time of the workload `mixed`, by thread.
#[track_caller]
pub fn assert_life_adds_up(threads: &Folded, truth: &Truth) {
    // A thread's name may change, but not its number.
    let busy = threads.with("heavy_work");
    let worker = threads.with(&format!("* {}", busy.0[0].frames[0].rsplit(' ').next().unwrap()));
    truth.bracket("life").assert_holds("the worker's life", worker.total());
}

/// This case has xprof launch the workload, where the others give it a pid.
fn oncpu(sandbox: &Sandbox) {
    let mut trace =
        sandbox.start(&["oncpu", "-F", "199", "--", &sandbox.workload("portable"), "rounds"]);
    trace.process.go();
    trace.process.await_stdout("done");
    trace.process.signal(libc::SIGTERM);
    let report = trace.finish_with(128 + libc::SIGTERM);
    assert_eq!(report.under("[on-cpu]"), report.total());
    assert_work_is_divided(&report, &report.truth, HZ);
    report.under("worker;light_work");
    // No other tracer has a limit that bears on this result.
    let is_said = report.stderr.contains("note: SystemTap unwinds only the files");
    assert_eq!(is_said, backend() == "systemtap", "{}", report.stderr);
    assert!(!report.stderr.contains("note: DTrace"), "{}", report.stderr);
}

fn offcpu(sandbox: &Sandbox) {
    let mut edges = sandbox.ready(&[&sandbox.workload("portable"), "edges"]);
    let trace =
        sandbox.start(&["offcpu", "--group-by", "thread", "--pid", &edges.pid(), "-d", "3s"]);
    edges.go();
    let report = Report { truth: edges.await_stdout("done"), ..trace.finish() };
    assert_eq!(report.window(), 3000.0 * MS);
    report.assert_napped("lies_inside", "lies_inside");
    // Its thread has ended, and on some backends its names with it.
    let began_before = report.select(|line| line.has("*pipe_read_[k]") && !line.has("main"));
    report.before("began_before_end").assert_holds("began before", began_before.total());
    let open = report.napping("ends_after;hang;doze");
    report.after("ends_after_start").assert_holds("open at the end", open);
    let in_lock = if cfg!(target_os = "linux") { "futex_wait_[k]" } else { "umtxq_sleep_[k]" };
    assert_eq!(report.under(&format!("{in_lock};..;[sleep]")), report.window());
    assert!(report.roots().iter().all(|thread| report.under(thread) <= report.window()));
}

fn wall(sandbox: &Sandbox) {
    let report = trace_mode(sandbox, "rounds", &["wall", "-F", "199", "--group-by", "thread"]);
    assert_life_adds_up(&report, &report.truth);
    assert_work_is_divided(&report, &report.truth, HZ);
    for rest in ["short_rest", "long_rest"] {
        report.assert_napped(&format!("worker;{rest};doze"), rest);
    }
    assert_eq!(report.counts(sandbox).under("worker;short_rest;..;[sleep]"), 10.0);
    assert_eq!(report.with("[lost]").0, [], "{}", report.stderr);
}

fn lockwait(sandbox: &Sandbox) {
    let report = trace_mode(sandbox, "locks", &["lockwait", "--user", "--group-by", "lock"]);
    let set = report.truth.sum("set");
    report.assert_waited(&format!("wait_sysv;..;[lock: semaphore sysv:{set}]"), "wait_sysv");
    let mutexes = report.with("[lock: mutex*");
    let mut totals: Vec<f64> = mutexes.roots().iter().map(|lock| mutexes.under(lock)).collect();
    totals.sort_by(f64::total_cmp);
    let both = report.truth.bracket("wait_mutex") + report.after("ends_after_start");
    both.assert_holds("one wait and an open one", totals[0]);
    assert_eq!(totals[1..], [report.window()], "the mutex that is held throughout");
    // Without its symbols, glibc's sem_wait cannot be told from other futexes.
    let address = format!("* {:#x}]", report.truth.sum("tickets") as u64);
    let semaphore =
        report.select(|line| line.has("[lock: semaphore tickets]") || line.has(&address));
    report.truth.bracket("wait_semaphore").assert_holds("the semaphore", semaphore.total());
    report.assert_none("wait_for_client");
    report.assert_none("doze");
}

fn accept_latency(sandbox: &Sandbox) {
    let mut server = sandbox.ready(&[&sandbox.workload("portable"), "queues"]);
    let trace = sandbox.start(&["accept-latency", "--events", "--pid", &server.pid()]);
    server.go();
    let truth = server.await_stdout("done");
    let mut report = trace.interrupt();
    let events = std::mem::replace(&mut report.truth, truth).0;
    let tcp = format!("tcp:127.0.0.1:{}", report.truth.sum("port"));
    for (family, name, left) in [
        ("unix", "unix:portable.sock", report.after("unix_left")),
        ("tcp", &tcp, report.before("tcp_closed") - report.before("tcp_left")),
    ] {
        let label = format!("[listener: {name}]");
        let timed =
            report.with(&format!("serve;take;..;{label}")).select(|line| !line.has("[queued*"));
        report.truth.bracket(family).assert_holds(family, timed.total());
        left.assert_holds("never accepted", report.under(&format!("[never accepted];{label}")));
        report.under(&format!("[queued before start];{label}"));
        assert_contains(&report.stderr, &format!("{name}\n  count 5, "));
        assert_eq!(events.lines().filter(|line| line.contains(name)).count(), 4, "{events}");
    }
    // The second had a thread in accept since before the trace.
    let figures = |it: &Value| {
        ["peak_depth", "backlog", "never_accepted"].map(|name| it[name].as_u64().unwrap())
    };
    let listeners: Vec<_> =
        report.recording["listeners"].as_array().unwrap().iter().map(figures).collect();
    assert_eq!(listeners, [[3, 16, 1], [1, 16, 0], [3, 16, 1]]);
    assert_contains(&report.stderr, "unix:idle.sock\n  count 1, ");
}
