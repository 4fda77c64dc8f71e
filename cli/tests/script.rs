//! `xprof script`, and `xprof report` on what a script prints. Every later xprof must read the
//! fixtures to the same values. The one for Linux is a real capture. Those for FreeBSD are made up,
//! after the formats in its source; `freebsd.rs` has real ones.

mod common;

use common::{assert_in_order, assert_reads, assert_survives_mail, report_of, xprof};

const LINUX: &str = include_str!("fixtures/dtrace-1-linux-wall.txt");
const OFFCPU: &str = include_str!("fixtures/dtrace-1-freebsd-offcpu.txt");
const LOCKS: &str = include_str!("fixtures/dtrace-1-freebsd-lockwait.txt");

fn script(arguments: &[&str]) -> (i32, String, String) {
    xprof(&[&["script"], arguments, &["--backend", "dtrace", "--os", "freebsd"]].concat(), b"")
}

#[test]
fn the_headline_scripts() {
    insta::assert_snapshot!("offcpu", script(&["offcpu", "--exec", "find"]).1);
    insta::assert_snapshot!("lockwait", script(&["lockwait", "--binary", "postgres"]).1);
    insta::assert_snapshot!("accept-latency", script(&["accept-latency", "unix"]).1);
}

#[test]
fn a_name_is_only_ever_a_literal() {
    let (_, text, _) = script(&["oncpu", "--exec", "\"/{system(\"x\")}%s\n*/ and more"]);
    assert!(text.contains(r#"process_name == "\"\057{system\050\"x\"\051}%s\n\052")"#), "{text}");
    assert!(!text.contains("system(") && text.contains("%%s"), "{text}");
}

#[test]
fn what_a_script_cannot_do_is_refused() {
    for (arguments, cause) in [
        (&["script", "oncpu"][..], "add --backend dtrace"),
        (&["script", "oncpu", "--backend", "dtrace", "--", "find"], "cannot launch a command"),
        (&["script", "oncpu", "--backend", "dtrace", "-o", "a.svg"], "-o has no part"),
        (&["script", "oncpu", "--backend", "dtrace", "--cgroup", "/"], "cannot do --cgroup"),
        (&["script", "lockwait", "--backend", "dtrace", "--function", "f"], "give --pid"),
    ] {
        let (status, stdout, stderr) = xprof(arguments, b"");
        assert!(status == 2 && stdout.is_empty() && stderr.contains(cause), "{stderr}");
    }
}

/// Each line without the frames that all share.
fn leaves(capture: &str) -> Vec<String> {
    let folded = report_of(capture, &[]).replace("postgres;_start;__libc_start1;main;", "");
    folded.replace(";mi_switch_[k];sched_switch_[k]", "").lines().map(Into::into).collect()
}

#[test]
fn freebsds_states_and_wait_messages() {
    assert_eq!(
        leaves(OFFCPU),
        [
            "ExecScan;ast_[k];[runnable] 50",
            "WaitLatch;_kevent;kern_kevent_[k];_sleep_[k];sleepq_catch_signals_[k];[runnable] 1000",
            "WaitLatch;_kevent;kern_kevent_[k];_sleep_[k];sleepq_catch_signals_[k];[wait: kqread];[sleep] 300000",
            "[postgres];__rw_wlock_hard_[k];turnstile_wait_[k];[wait: vm object];[blocked] 100",
            "_accept;solisten_dequeue_[k];_sleep_[k];sleepq_catch_signals_[k];[wait: accept];[sleep] 800000",
            "_kill;thread_suspend_switch_[k];[stopped] 300000",
            "mdread;_pread;bufwait_[k];sleepq_switch_[k];[wait: biord];[io] 6000",
        ]
    );
}

#[test]
fn freebsds_locks_and_their_callers() {
    let summary =
        report_of(LOCKS, &["--format", "summary", "--group-by", "lock,caller", "--top", "9"]);
    assert_reads(
        &summary,
        &[
            "400.0 ms lockmgr ufs (read), vfs_lookup_[k] 1 301.0 ms",
            "301.0 ms semaphore, take 2 8.0 ms",
            "Lock:transactionid, heap_update 3 900.0 µs",
            "LWLock:?, GetSnapshotData",
            "mutex 0x802000008, book",
            "sx vm map (user) (write), _vm_map_lock_[k]",
            "mutex so_rcv, soreceive_[k] count total",
            "5.0 ms left out: idle waiting",
        ],
    );
}

#[test]
fn a_real_capture_gives_the_sums_that_its_script_took() {
    let folded = report_of(LINUX, &["--unit", "ns", "--group-by", "state"]);
    for (state, kind) in [("runnable", 1), ("sleep", 2), ("on-cpu", 6)] {
        let lines = folded.lines().filter(|line| line.starts_with(&format!("[state: {state}]")));
        let total: u64 =
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
        assert!(LINUX.contains(&format!("\n#all {kind} {total}\n")), "{state} {total}");
    }
    assert!(folded.contains(";main;once;sleep_once;doze;syscall;") && !folded.contains("[lost]"));
}

#[test]
fn a_mailed_capture_gives_the_same() {
    let drop = "dtrace: 2 drops on CPU 1\n";
    let others = [
        format!("Here it is:\n\nroot@db:~ # dtrace -s a.d\n{LOCKS}root@db:~ # exit\n-- \nAda"),
        LOCKS.replace("#closed", "^C\n#closed"),
        LOCKS.replace("XactLock", &format!("Xact{drop}Lock")),
    ];
    assert_survives_mail(LOCKS, &others);
}

#[test]
fn a_capture_that_is_cut_anywhere_keeps_what_is_whole_and_says_so() {
    let armed = OFFCPU.find("#waits").unwrap();
    let mut kept = 0;
    for length in (armed..OFFCPU.len() - 1).step_by(97) {
        let (status, stdout, stderr) = xprof(&["report", "-"], &OFFCPU.as_bytes()[..length]);
        assert!(status == 1 && stderr.contains("cut short\n  fix: "), "{stderr}");
        assert!(stdout.lines().count() >= kept, "{stdout}");
        kept = stdout.lines().count();
    }
    assert_eq!(kept, 7);
}

#[test]
fn damage_is_reported_with_its_line() {
    let (status, _, stderr) =
        xprof(&["report", "-"], OFFCPU.replacen("#ended ", "#ended z", 1).as_bytes());
    let line = OFFCPU.lines().position(|line| line.starts_with("#ended")).unwrap() + 1;
    assert_eq!(status, 0);
    assert_in_order(
        &stderr,
        &["301.0 ms under [lost]", &format!("could not be read: 1, from line {line} on")],
    );
    for (capture, cause) in [
        (OFFCPU.replace("dtrace 1 ", "dtrace 2 "), "upgrade xprof"),
        (OFFCPU.replace("\"plan\"", "\n"), "first line is damaged"),
        (OFFCPU.repeat(2), "a second capture starts at line"),
    ] {
        let (status, _, stderr) = xprof(&["report", "-"], capture.as_bytes());
        assert!(status == 1 && stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn no_number_makes_the_reader_panic() {
    for capture in [OFFCPU, LOCKS] {
        for huge in ["0", "18446744073709551615", "9223372036854775807", "-1"] {
            for place in 1..4 {
                let change = |line: &str| {
                    let mut words: Vec<&str> = line.split(' ').collect();
                    let at =
                        words.len().checked_sub(place).filter(|&at| at > 0 && !line.contains('{'));
                    at.into_iter().for_each(|at| words[at] = huge);
                    words.join(" ") + "\n"
                };
                let changed: String = capture.lines().map(change).collect();
                let (status, _, stderr) =
                    xprof(&["report", "-", "--format", "summary"], changed.as_bytes());
                assert!(status <= 1, "{stderr}");
            }
        }
    }
}

/// A capture on FreeBSD with a window from 1 s to 200 s.
fn capture(plan: &str, records: &str) -> String {
    let header = format!(
        r#"{{"os":"FreeBSD","plan":{plan},"detail":{{}},"target":"","whole_machine":true}}"#
    );
    format!(
        "#xprof-dtrace 1 {header}\n#opened 1000000000 1\n#ready\n{records}#closed 200000000000\n#finished\n"
    )
}

const SERVER: &str = r#"700000007 "postgres\0" "postgres\0""#;
const QUEUES: &str = r#"{"kind":"accept-latency","families":["tcp"],"port":80,"min_ns":1000}"#;
const PORT_80: &str = r#"501f "::\0""#;

#[test]
fn waits_that_overlap_keep_their_stacks_in_a_long_trace() {
    let second = 1_000_000_000u64;
    let accept = |tick: u64| {
        let (end, start) = (tick * second / 4, tick * second / 4 - 40 * second);
        format!(
            "#ended {SERVER} {PORT_80} {start} {end} {end}\n#tick {end}\n\
             #began {SERVER} {PORT_80}\n#user\na`main\n#value {start} {start}\n"
        )
    };
    let records: String = (200..700).map(accept).collect();
    let folded = report_of(&capture(QUEUES, &records), &["--unit", "ms"]);
    assert_eq!(folded, "postgres;main;[listener: tcp:[::]:80] 20000000\n");
}

#[test]
fn an_accept_whose_end_was_dropped_is_not_taken_for_an_open_wait() {
    let records =
        format!("#began {SERVER} {PORT_80}\n#user\na`main\n#value 1 2000000000\n#all 31 5000\n");
    assert_eq!(report_of(&capture(QUEUES, &records), &[]), "[lost];[listener: ?] 5\n");
}

#[test]
fn a_full_queue_fits_its_histogram_and_filters_apply_to_all_records() {
    let records = format!(
        "#waits {SERVER} {PORT_80}\n#user\na`main\n#value\n134217728 |@ {}\n#done\n\
         #short 511f \"::\" 5 700\n#short {PORT_80} 1 100\n#queue {PORT_80} 0 2 40 3 9\n",
        10_000 * (10u64.pow(14) + 200_000_000)
    );
    let summary = report_of(&capture(QUEUES, &records), &["--format", "summary"]);
    assert_reads(
        &summary,
        &["count 10000, mean 200.0 ms", "140 ns left out", "may be there twice"],
    );
}

#[test]
fn a_wait_that_cannot_be_judged_is_counted() {
    let locks = r#"{"kind":"lockwait","scope":"both","functions":[],"idle":false,"min_ns":0}"#;
    let unnamed = format!(
        "#waits {SERVER} 14 \"kqread\"\n#user\n0x1\n#value\n2048 |@ 1000000003000\n#done\n#all 20 7000\n"
    );
    let io = r#"{"kind":"offcpu","states":["io"],"min_ns":0}"#;
    for capture in [capture(locks, &unnamed), capture(io, "#all 4 7000\n#all 2 9000\n")] {
        let summary = report_of(&capture, &["--format", "summary"]);
        assert_in_order(&summary, &["7.0 µs left out: waits that may be of the kind asked for"]);
    }
}

#[test]
fn a_refusal_from_an_unknown_system_gets_both_fixes() {
    let said =
        "dtrace: failed to compile script a.d: probe description x does not match any probes\n";
    assert_in_order(
        &xprof(&["report", "-"], said.as_bytes()).2,
        &["kldload dtraceall. On Linux, "],
    );
}

#[test]
fn a_count_of_one_is_singular() {
    let records = format!(
        "#waits {SERVER} {PORT_80}\n#user\na`main\n#value\n2048 |@ 100000000003000\n#done\n\
         dtrace: 1 drop on CPU 0\n"
    );
    let capture = capture(QUEUES, &records);
    assert!(
        report_of(&capture, &["--format", "svg", "--unit", "count"]).contains("(1 connection,")
    );
    assert_in_order(&report_of(&capture, &["--format", "summary"]), &["1 record or variable was"]);
}
