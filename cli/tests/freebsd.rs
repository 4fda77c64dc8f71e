//! `xprof report` on what FreeBSD 13.2 and 15.1 really printed for xprof's scripts, in emulated guests.
//! The true values are the workloads' own clocks, in milliseconds.

mod common;

use common::{assert_in_order, assert_refused, fixture, notes_on, report_of, total};

fn capture(name: &str) -> String {
    fixture(&format!("freebsd/{name}.txt"))
}

fn folded(name: &str) -> String {
    report_of(&capture(name), &[])
}

/// The sum of the lines that have all of `parts`.
fn under(folded: &str, parts: &[&str]) -> u64 {
    let lines = folded.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
    total(&Vec::from_iter(lines).join("\n"))
}

/// Each workload timed a whole call, and so more than its wait.
#[track_caller]
fn assert_times(folded: &str, expected: &[(&[&str], f64)]) {
    for (parts, truth) in expected {
        let found = under(folded, parts) as f64 / 1000.0;
        assert!((0.95 * truth..=truth + 0.05).contains(&found), "{parts:?}: {found}\n{folded}");
    }
}

#[track_caller]
fn assert_is_whole(name: &str) {
    assert_in_order(&notes_on(&capture(name), &[]), &["Whole stacks: 100.0% of the time"]);
}

#[test]
fn sleeps_have_their_true_times_on_both_releases() {
    for (name, first, second) in
        [("15.1-offcpu-once", 401.3, 1501.4), ("13.2-offcpu-once", 423.9, 1507.8)]
    {
        let (once, linger) = ("main;once;sleep_once;doze;", "main;once;doze;");
        assert_times(&folded(name), &[(&[once], first), (&[linger], second)]);
        assert_is_whole(name);
    }
}

#[test]
fn wall_time_adds_up_to_a_threads_life() {
    let folded = folded("15.1-wall-mixed");
    assert_times(&folded, &[(&[";long_rest;"], 615.0), (&[";short_rest;"], 447.0)]);
    // Sampling divides the time on the CPU, and the thread's clock misses its start and its end.
    for (part, truth) in
        [("worker;heavy_work", 1317.0), ("light_work", 504.0), (";worker;", 2923.0)]
    {
        let found = under(&folded, &[part]) as f64 / 1000.0;
        assert!((found / truth - 1.0).abs() < 0.06, "{part}: {found}");
    }
}

#[test]
fn locks_have_their_kinds_and_true_times() {
    assert_times(
        &folded("15.1-lockwait-portable"),
        &[
            (&["wait_semaphore;", "[lock: semaphore 0x206fa8]"], 418.9),
            (&["wait_sysv;", "[lock: semaphore sysv:851968]"], 411.0),
            (&["LWLockAcquire;", "[lock: LWLock:?]"], 399.0),
            (&["XactLockTableWait;", "[lock: Lock:transactionid]"], 416.5),
        ],
    );
    let by_main = "locks;main;_start;more ";
    assert_times(
        &folded("13.2-lockwait-blame-timeline"),
        &[
            (&["w_rd;", " (read)];--;", by_main], 625.3),
            (&["w_wr;", " (write)];--;", by_main], 617.1),
            (&[";flock;", "[lock: flock ?];--;", by_main], 617.1),
            (&["w_fcntl;", "[lock: fcntl ?];--;", by_main], 582.9),
        ],
    );
    assert_is_whole("13.2-lockwait-blame-timeline");
}

#[test]
fn connections_are_counted_and_timed() {
    let accepted = |family| format!("take;syscall;[listener: {family}");
    assert_times(
        &folded("13.2-accept-latency"),
        &[
            (&[&accepted("unix:portable.sock]")], 137.2 + 281.0 + 424.4),
            (&[&accepted("tcp:127.0.0.1:")], 149.1 + 284.5 + 422.7),
        ],
    );
    let listener = ["count 5, ", "depth 3, backlog 16, ", "1 never accepted", "1 queued before"];
    assert_in_order(&notes_on(&capture("13.2-accept-latency"), &[]), &listener.repeat(2));
}

#[test]
fn a_queue_is_full_only_beyond_one_and_a_half_times_its_backlog() {
    for (depth, room) in [(24, "backlog 16, "), (25, "backlog 16 (full), ")] {
        let deeper = capture("13.2-accept-latency").replace(" 3 16\n", &format!(" {depth} 16\n"));
        assert_in_order(&notes_on(&deeper, &[]), &[&format!("depth {depth}, {room}")]);
    }
}

#[test]
fn a_stop_from_before_the_trace_is_a_stop() {
    let folded = folded("15.1-offcpu-stopped");
    assert_eq!(under(&folded, &["main;kill;", "[stopped]"]), 2_168_416);
    assert_eq!(under(&folded, &["main;stopped;", "[wait: nanslp];[sleep]"]), 1_506_416);
}

#[test]
fn names_are_spelt_as_on_linux() {
    let chain = "main;mycrate::foo::bar;core::ptr::drop_in_place;\
        shop::(anonymous namespace)::hidden;shop::Box<long>::wait;_nanosleep;amd64_syscall_[k];";
    assert_eq!(under(&folded("15.1-offcpu-cpp-rust-names"), &[chain, "[sleep]"]), 600_193);
}

#[test]
fn a_stripped_program_is_whole_without_a_name_for_its_root() {
    let folded = folded("13.2-offcpu-stripped-sleep");
    assert_eq!(under(&folded, &["sleep;[sleep];_nanosleep;", "[wait: nanslp]"]), 1_013_249);
    assert_eq!(under(&folded, &["sleep;[ld-elf.so.1];[libc.so.7];trap_[k]"]), 728);
}

#[test]
fn after_an_exec_the_old_programs_names_are_dropped_and_counted() {
    let folded = folded("15.1-offcpu-exec-misnamed");
    assert_eq!(under(&folded, &["more;_start;", "before_exec;", "[sleep]"]), 1_500_662);
    let after = under(&folded, &["portable;"]);
    assert_eq!(
        (under(&folded, &["portable;[truncated];amd64_syscall_[k];"]), after),
        (after, 1_901_799)
    );
    let said = notes_on(&capture("15.1-offcpu-exec-misnamed"), &[]);
    assert_in_order(&said, &["4.03 s under [truncated]: the process had exited or changed"]);
}

#[test]
fn a_timed_call_is_not_put_under_its_callers_caller() {
    let counts = report_of(&capture("15.1-lockwait-function"), &["--unit", "count"]);
    assert_eq!(under(&counts, &[";hot;[lock: function hot]"]), 60 + 20);
    assert_eq!(under(&counts, &["main;hot;"]), 0, "{counts}");
}

#[test]
fn a_message_in_the_middle_of_a_line_costs_no_record() {
    let capture = capture("15.1-offcpu-machine-stderr-midline");
    let message = "dtrace: sysctl(kern.proc): No such process\n";
    assert!(capture.lines().any(|line| line.find("dtrace: ") > Some(0)));
    assert_eq!(report_of(&capture, &[]), report_of(&capture.replace(message, ""), &[]));
    let said = notes_on(&capture, &[]);
    assert!(!said.contains("could not be read") && !said.contains("dtrace said"), "{said}");
}

#[test]
fn samples_that_a_probe_error_took_are_counted() {
    let said = notes_on(&capture("15.1-oncpu-machine-probe-errors"), &[]);
    assert_in_order(&said, &["30.3 ms under [lost]", "3 times a probe failed"]);
}

/// The same records, as if a script for another plan had printed them.
fn with_plan(name: &str, plan: &str) -> String {
    let capture = capture(name);
    let start = capture.find(r#""plan":{"#).unwrap();
    let end = start + capture[start..].find('}').unwrap();
    format!(r#"{}"plan":{{{plan}{}"#, &capture[..start], &capture[end..])
}

#[test]
fn a_join_is_idle_although_libthr_left_no_frame() {
    let waits = |idle| {
        let plan =
            format!(r#""kind":"lockwait","scope":"both","functions":[],"idle":{idle},"min_ns":0"#);
        report_of(&with_plan("15.1-wall-mixed", &plan), &[])
    };
    assert_eq!(under(&waits(false), &["[lock: "]), 0);
    assert_eq!(under(&waits(true), &["main;mixed;", "[lock: join]"]), 2_927_478);
}

#[test]
fn a_kernel_locks_caller_is_not_the_scheduler() {
    let sleeper = "kernel`_sx_xlock_hard+0x1\nkernel`_vm_map_lock+0x1";
    let plan = r#""kind":"lockwait","scope":"kernel","functions":[],"idle":false,"min_ns":0"#;
    let capture = with_plan("15.1-offcpu-once", plan)
        .replace("kernel`kern_clock_nanosleep", &format!("{sleeper}\nkernel`f"));
    let folded = report_of(&capture, &["--group-by", "caller"]);
    assert!(
        total(&folded) > 0 && folded.lines().all(|it| it.starts_with("[caller: _vm_map_lock_[k]]")),
        "{folded}"
    );
}

#[test]
fn a_timer_is_not_blamed_on_the_thread_that_it_interrupted() {
    let interrupt = "kernel`sleepq_timeout+0x1\nkernel`softclock_call_cc+0x1\nkernel`callout_process+0x1\n\
        kernel`handleevents+0x1\nkernel`lapic_handle_timer+0x1\nkernel`sleepq_broadcast";
    let capture =
        capture("13.2-lockwait-blame-timeline").replace("kernel`sleepq_broadcast", interrupt);
    let waker = ";--;sleepq_timeout_[k];softclock_call_cc_[k];callout_process_[k];handleevents_[k];[timer] ";
    assert_eq!(under(&report_of(&capture, &[]), &["w_rd;", waker]), 625_012);
}

#[test]
fn each_message_of_a_wait_for_storage_is_io() {
    for (message, state) in
        [("bo_wwait", "io"), ("vnsrd", "io"), ("nfsreq", "io"), ("ufs", "blocked")]
    {
        let capture =
            capture("15.1-offcpu-once").replace(r#" 2 "nanslp"#, &format!(r#" 4 "{message}"#));
        let label = format!("[wait: {message}];[{state}]");
        assert_eq!(under(&report_of(&capture, &[]), &["sleep_once;", &label]), 400_112);
    }
}

#[test]
fn a_report_has_only_the_notes_that_bear_on_it() {
    let by_hand = "A script that is run by hand misses";
    for (name, expected) in [
        ("15.1-offcpu-once", &[by_hand][..]),
        ("15.1-lockwait-portable", &[by_hand]),
        (
            "13.2-lockwait-blame-timeline",
            &[by_hand, "This tracer blames a whole wait", "lockstat does not tell who"],
        ),
        ("15.1-lockwait-function", &[by_hand, "DTrace adds up short waits", "For --function"]),
        ("13.2-accept-latency", &["DTrace adds up short waits", "DTrace sees neither overflows"]),
    ] {
        let said = notes_on(&capture(name), &[]);
        let notes = Vec::from_iter(said.lines().filter_map(|line| line.strip_prefix("note: ")));
        let fit = notes.iter().zip(expected).all(|(note, start)| note.starts_with(start));
        assert!(fit && notes.len() == expected.len(), "{name}: {said}");
    }
}

#[test]
fn each_failure_gets_the_fix_for_its_cause() {
    let compile = "dtrace: failed to compile script f.d: line 237: failed to";
    for (said, fix) in [
        (format!("{compile} lookup 'nosuch' in module 'sleep'"), "give the symbol of a function"),
        (
            format!("dtrace: sysctl(kern.proc): No such process\n{compile} grab process 954"),
            "check that it is running",
        ),
        (
            format!(
                "{compile} resolve type kernel`struct thread * for identifier curthread: Module is \
                 no longer loaded"
            ),
            "sysctl kern.bootfile",
        ),
    ] {
        assert_refused(said + "\n", &[], fix);
    }
}
