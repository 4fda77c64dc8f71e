//! Cycles of waits, which every plan reports unasked.

use std::time::Duration;

use xprof_tests::{Report, Sandbox, assert_contains, cases, is_emulated};

cases![
    Ebpf, Root:
        every_plan_reports_an_old_deadlock,
        a_cycle_may_go_through_any_lock_or_a_join,
        a_cycle_may_leave_the_target,
        a_deadlock_that_is_killed_is_still_reported,
        a_wait_with_a_timeout_makes_no_deadlock;
    Ebpf, Root, Musl: musls_owners_are_read_too
];

/// `members` are a part of each one's stack, and the end of what it waits for, in any rotation.
#[track_caller]
pub fn assert_deadlock(report: &Report, members: &[(&str, &str)]) {
    let [found] = report.standstills(true)[..] else { panic!("{}", report.stderr) };
    let found = Vec::from_iter(
        found
            .iter()
            .map(|it| (report.stack_of(&it["who"]), it["waits_for"].as_str().unwrap_or("?"))),
    );
    let fits = |turn: usize| {
        let mut pairs = found.iter().cycle().skip(turn).zip(members);
        pairs
            .all(|((stack, object), (frames, end))| stack.contains(frames) && object.ends_with(end))
    };
    assert!(found.len() == members.len() && (0..found.len()).any(fits), "{found:#?}");
    assert_contains(&report.stderr, "\nDeadlock: ");
}

fn trace_stuck(sandbox: &Sandbox, workload: &str, mode: &str, options: &[&str]) -> Report {
    let workload = sandbox.stuck(&[&sandbox.workload(workload), mode]);
    sandbox.trace(&[options, &["-d", "100ms", "--pid", &workload.pid()]].concat())
}

const MUTEXES: [(&str, &str); 2] =
    [(";transfer;", "lock mutex audit"), (";report;", "lock mutex accounts")];
const JOIN: [(&str, &str); 2] = [(";joiner;", "lock join"), (";innocent;", "lock mutex accounts")];

fn every_plan_reports_an_old_deadlock(sandbox: &Sandbox) {
    for plan in ["lockwait", "offcpu", "wall", "oncpu", "accept-latency"] {
        let report = trace_stuck(sandbox, "culprits", "mutexes", &[plan]);
        assert_deadlock(&report, &MUTEXES);
        for format in ["summary", "csv", "html"] {
            assert_contains(&report.text(sandbox, format), "Deadlock: ");
        }
    }
}

fn a_cycle_may_go_through_any_lock_or_a_join(sandbox: &Sandbox) {
    let locks = [
        MUTEXES[0],
        (";browse;", "lock rwlock catalogue (read)"),
        (";publish;", "lock mutex accounts"),
    ];
    for (mode, members) in [("checked", &MUTEXES[..]), ("mixed", &locks), ("joins", &JOIN)] {
        assert_deadlock(&trace_stuck(sandbox, "culprits", mode, &["offcpu"]), members);
    }
}

fn musls_owners_are_read_too(sandbox: &Sandbox) {
    sandbox.install_musl();
    for (mode, members) in [("checked", MUTEXES), ("joins", JOIN)] {
        assert_deadlock(&trace_stuck(sandbox, "culprits-musl", mode, &["offcpu"]), &members);
    }
}

fn a_cycle_may_leave_the_target(sandbox: &Sandbox) {
    let trace = |mode| {
        trace_stuck(sandbox, "culprits", mode, &["offcpu", "--no-children", "--group-by", "object"])
    };
    let files = trace("files");
    assert_deadlock(&files, &[(";lock_whole;", "/whole"), (";lock_byte;", "/ranges")]);
    // A path begins at the root of the mount namespace, which in a guest lies above the tests' root.
    assert_eq!(
        files
            .with("[object: lock flock /*")
            .under(&format!("*{}]", sandbox.path("whole").display())),
        files.window()
    );
    let pipes = trace("pipes");
    assert_deadlock(&pipes, &[(";wait4;", "child"), (";flood;", "pipe")]);
    assert_eq!(pipes.under("[object: child flooder*"), pipes.window());
}

/// Ctrl-C ends a launched command before it ends the trace.
fn a_deadlock_that_is_killed_is_still_reported(sandbox: &Sandbox) {
    let trace = sandbox.start(&["offcpu", "--", &sandbox.workload("culprits"), "mutexes"]);
    let pid = trace.process.await_stdout("stuck").sum("stuck").to_string();
    // Two looks take half a second, and longer on a slow machine.
    std::thread::sleep(Duration::from_secs(if is_emulated() { 20 } else { 3 }));
    sandbox.run(&["sh", "-c", &format!("kill {pid}")]);
    assert_deadlock(&trace.finish_with(128 + libc::SIGTERM), &MUTEXES);
}

fn a_wait_with_a_timeout_makes_no_deadlock(sandbox: &Sandbox) {
    let report = trace_stuck(sandbox, "culprits", "timed", &["lockwait"]);
    assert_eq!([true, false].map(|it| report.standstills(it).len()), [0, 1], "{}", report.stderr);
}
