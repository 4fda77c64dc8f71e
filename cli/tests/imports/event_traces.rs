//! Events that are paired into waits. Times in the made-up traces are milliseconds, as are weights.

use crate::common::{assert_in_order, assert_reads, assert_refused, notes_on, report_of};
use crate::recorded::capture;

const MS: [&str; 2] = ["--unit", "ms"];

fn name(tid: u32) -> String {
    if tid == 0 { "swapper/0".into() } else { format!("t {tid}") }
}

fn switch(from: u32, state: &str, to: u32) -> String {
    let (left, right) = (name(from), name(to));
    format!(
        "sched_switch: prev_comm={left} prev_pid={from} prev_prio=120 prev_state={state} ==> \
         next_comm={right} next_pid={to} next_prio=120"
    )
}

fn wake(event: &str, tid: u32) -> String {
    format!("{event}: comm={} pid={tid} prio=120 target_cpu=000", name(tid))
}

/// The same events as ftrace and as perf print them.
fn both(events: &[(u32, u32, String)]) -> [String; 2] {
    let ftrace = |(ms, tid, text): &(u32, u32, String)| {
        format!("{:>16}-{tid:<7} [000] d..2. 50.{ms:03}000: {text}\n", name(*tid))
    };
    let perf = |(ms, tid, text): &(u32, u32, String)| {
        let group = if text.starts_with("sched") {
            "sched:"
        } else if text.starts_with("PERF") {
            ""
        } else {
            "lock:"
        };
        format!("{:>16} {tid:>5} [000] 50.{ms:03}000: {group}{text}\n", name(*tid))
    };
    [events.iter().map(ftrace).collect(), events.iter().map(perf).collect()]
}

fn whole_machine() -> [String; 2] {
    both(&[
        (0, 1, switch(1, "S", 0)),
        (10, 0, switch(0, "R", 2)),
        (20, 2, wake("sched_wakeup", 1)),
        (25, 2, wake("sched_wakeup_new", 3)),
        (30, 2, switch(2, "R+", 1)),
        (40, 1, switch(1, "D", 3)),
        (50, 3, switch(3, "Z", 2)),
        (100, 2, switch(2, "T", 0)),
    ])
}

#[test]
fn waits_are_split_at_the_wake_up_and_clipped_at_both_edges() {
    let expected = "t 1;[blocked] 60\nt 1;[runnable] 10\nt 1;[sleep] 20\nt 2;[runnable] 20\n\
                    t 2;[truncated];[off-cpu] 10\nt 3;[runnable] 15\n";
    for text in whole_machine() {
        assert_eq!(report_of(&text, &MS), expected);
        assert_in_order(
            &notes_on(&text, &[]),
            &["window of 100.0 ms", "10.0 ms under [truncated]"],
        );
        assert!(report_of(&text, &["--blame", "--unit", "ms"]).contains("t 1;[sleep];--;t_2 20\n"));
    }
}

#[test]
fn a_range_clips_as_a_window_does_also_in_the_recording() {
    let range = ["--unit", "ms", "--from", "15ms", "--to", "45ms"];
    let expected =
        "t 1;[blocked] 5\nt 1;[runnable] 10\nt 1;[sleep] 5\nt 2;[runnable] 15\nt 3;[runnable] 15\n";
    let [text, _] = whole_machine();
    assert_eq!(report_of(&text, &range), expected);
    assert_eq!(report_of(&report_of(&text, &["--format", "json"]), &range), expected);
}

#[test]
fn a_trace_of_one_process_does_not_pass_running_off_as_waiting() {
    let outs = [(0, 1, switch(1, "S", 8)), (30, 1, switch(1, "S", 9)), (70, 1, switch(1, "Z", 0))];
    let [_, text] = both(&outs);
    assert_eq!(report_of(&text, &MS), "t 1;[unknown] 70\n");
    assert!(notes_on(&text, &[]).contains("--switch-events"));
    let [a, b, c] = outs;
    let back = |ms| (ms, 1, "PERF_RECORD_SWITCH IN".to_owned());
    assert_eq!(report_of(&both(&[a, back(10), b, back(35), c])[1], &MS), "t 1;[sleep] 15\n");
}

#[test]
fn trace_cmds_short_form() {
    let text = "cpus=1\n a:b-1 [000] 5.000: sched_switch: a:b:1 [120] D ==> swapper/0:0 [120]\n\
                <idle>-0 [000] 5.007: sched_switch: swapper/0:0 [120] R ==> a:b:1 [120]\n";
    assert_eq!(report_of(text, &MS), "a:b;[blocked] 7\n");
}

#[test]
fn lock_waits_nest_span_the_edges_and_count_once() {
    for text in both(&[
        (0, 1, begin("0xa0", "SPIN|MUTEX")),
        (2, 1, begin("0xb0", "SPIN")),
        (3, 1, end("0xb0")),
        (4, 1, begin("0xa0", "MUTEX")),
        (9, 2, end("0xc0")),
        (20, 1, end("0xa0")),
        (21, 2, end("0xc0")),
        (30, 1, begin("0xc0", "READ")),
        (40, 1, begin("0xd0", "WRITE")),
        (50, 2, switch(2, "S", 0)),
    ]) {
        let expected =
            "t 1;[lock: mutex 0xa0] 20\nt 1;[lock: rwsem 0xd0 (write)] 10\nt 2;[lock: ? 0xc0] 9\n";
        assert_eq!(report_of(&text, &MS), expected);
        assert_in_order(
            &notes_on(&text, &[]),
            &["2 waits or holds are missing", "another: sched_switch"],
        );
    }
}

/// As babeltrace2 prints them, across midnight. Two threads on two CPUs, with or without contexts.
pub fn lttng(has_context: bool) -> String {
    let lock = |event: &str, name: &str, address: u32| {
        let flags = if event == "acquire" { "flags = 0, " } else { "" };
        (format!("lock_{event}"), format!(r#"{flags}name = "{name}", lockdep_addr = {address:#X}"#))
    };
    let leave = |tid: u32| {
        let fields = format!(
            r#"prev_comm = "t{tid}", prev_tid = {tid}, prev_prio = 20, prev_state = ( "TASK_INTERRUPTIBLE" : container = 1 ), next_comm = "swapper", next_tid = 0, next_prio = 20"#
        );
        ("sched_switch".to_owned(), fields)
    };
    let events = [
        (0, 1, lock("acquire", "&mm->mmap_lock", 0xa0)),
        (1, 1, lock("acquired", "&mm->mmap_lock", 0xa0)),
        (4, 2, lock("release", "early, one = 1", 0xb0)),
        (5, 2, lock("acquire", "&mm->mmap_lock", 0xa0)),
        (6, 2, lock("contended", "&mm->mmap_lock", 0xa0)),
        (41, 1, lock("release", "&mm->mmap_lock", 0xa0)),
        (42, 2, lock("acquired", "&mm->mmap_lock", 0xa0)),
        (50, 1, lock("acquire", "&mm->mmap_lock", 0xa0)),
        (51, 1, lock("contended", "&mm->mmap_lock", 0xa0)),
        (55, 1, leave(1)),
        (60, 2, leave(2)),
    ];
    let line = |(ms, tid, (event, fields)): (u32, u32, (String, String))| {
        let time =
            if ms < 10 { format!("23:59:59.99{ms}") } else { format!("00:00:00.{:03}", ms - 10) };
        let stack = format!(
            "_callstack_kernel_length = 1, callstack_kernel = [ [0] = 0xFFFFFFFF81000{tid}10 ]"
        );
        let context = format!(r#"{{ tid = {tid}, procname = "t{tid}", {stack} }}, "#);
        let context = if has_context { &*context } else { "" };
        format!(
            "[{time}000000] (+?.?????????) db {event}: {{ cpu_id = {tid} }}, {context}{{ {fields} }}\n"
        )
    };
    events.map(line).concat()
}

#[test]
fn lttng_gives_wait_time_hold_time_and_holder() {
    let text = lttng(false);
    assert_eq!(
        report_of(&text, &MS),
        "t1;[lock: &mm->mmap_lock] 9\nt2;[lock: &mm->mmap_lock] 36\n"
    );
    assert!(report_of(&text, &["--blame"]).contains("t2;[lock: &mm->mmap_lock];--;t1 36000\n"));
    let rows = [
        "45.0 ms of lock wait in a window of 60.0 ms",
        "held lock 2 58.0 ms",
        "&mm->mmap_lock 1 4.0 ms",
        "early, one = 1",
        "held lock, holder 1 40.0 ms",
        "&mm->mmap_lock, t1 1 1 18.0 ms",
    ];
    assert_reads(&report_of(&text, &["--format", "summary"]), &rows);
}

#[test]
fn kallsyms_names_raw_addresses() {
    let symbols = tempfile::NamedTempFile::new().unwrap();
    let options = ["--blame", "--kallsyms", symbols.path().to_str().unwrap()];
    std::fs::write(&symbols, "ffffffff81000100 T do_brk\nffffffff81000200 t fault.cold\n").unwrap();
    let line = "t2;fault_[k];[lock: &mm->mmap_lock];--;do_brk_[k];t1 36000\n";
    assert!(report_of(&lttng(true), &options).ends_with(line));
    assert!(report_of(&lttng(true), &[]).contains("t2;0xffffffff81000210_[k];"));
    std::fs::write(&symbols, "0000000000000000 T do_brk\n").unwrap();
    assert_refused(lttng(true), &options, "no kernel symbol with an address");
}

#[test]
fn a_trace_without_lock_events_says_why() {
    let text = capture("kernel-locks/babeltrace2-no-lock-events.txt");
    assert_in_order(
        &notes_on(&text, &[]),
        &["no lock events", "CONFIG_LOCKDEP", "contention_begin"],
    );
    assert_refused(&text, &["--event", "lock"], "CONFIG_LOCK_STAT");
    assert_refused("# tracer: nop\n#\n", &[], "only when a thread has to wait");
}

#[test]
fn a_buffer_that_was_overwritten_is_told() {
    let text = capture("kernel-locks/ftrace.txt").replace("180/180", "180/200")
        + "CPU:1 [LOST 5 EVENTS]\n";
    assert!(notes_on(&text, &[]).contains("25 events or stacks were lost"));
}

fn begin(lock: &str, flags: &str) -> String {
    format!("contention_begin: {lock} (flags={flags})")
}

fn end(lock: &str) -> String {
    format!("contention_end: {lock} (ret=0)")
}

#[test]
fn no_wait_is_stretched_over_an_end_that_was_not_recorded() {
    let [first, _] = both(&[(0, 1, begin("a0", "MUTEX"))]);
    let [rest, _] = both(&[(80, 1, begin("a0", "MUTEX")), (81, 1, end("a0")), (90, 2, end("b0"))]);
    let text = format!("{first}CPU:0 [LOST 12 EVENTS]\n{rest}");
    assert_eq!(report_of(&text, &MS), "t 1;[lock: mutex 0xa0] 1\n");
    let [text, _] = both(&[(0, 1, begin("a0", "SPIN")), (90, 2, begin("a0", "SPIN"))]);
    assert_in_order(&notes_on(&text, &[]), &["No lock wait", "has no contention_end"]);
}

#[test]
fn an_inner_wait_does_not_hide_one_from_before_the_trace() {
    let [text, _] = both(&[
        (0, 2, begin("c0", "READ")),
        (50, 1, begin("b0", "SPIN")),
        (50, 1, end("b0")),
        (51, 1, end("a0")),
    ]);
    assert!(report_of(&text, &MS).starts_with("t 1;[lock: ? 0xa0] 51\n"));
}

#[test]
fn the_window_starts_with_the_last_cpus_buffer() {
    let [text, _] = whole_machine();
    let earlier = both(&[(0, 7, switch(7, "S", 0))])[0].replace("50.", "41.");
    assert_eq!(
        report_of(&format!("{earlier}##### CPU 1 buffer started ####\n{text}"), &MS),
        report_of(&text, &MS)
    );
    assert!(notes_on(&format!("{text}{earlier}"), &[]).contains("out of order by up to 9.10 s"));
}

#[test]
fn switches_with_periods_are_added_and_not_paired() {
    let text = whole_machine()[1].replace(": sched:", ":    5000000 sched:");
    assert!(report_of(&text, &["--input-unit", "ns", "--unit", "ms"]).contains("t_1 10\n"));
}
