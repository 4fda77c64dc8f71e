//! DTrace, SystemTap, bpftrace and bcc.

use crate::common::{assert_in_order, assert_refused, notes_on, report_of};

const KERNEL: &str = "              zfs`zio_wait+0x1\n              kernel`sys_read+0x2\n";
const USER: &str = "              libc.so.7`_read+0xa\n              find`main+0x3\n";
const STACK: &str = "main;_read;sys_read_[k];zio_wait_[k]";

#[test]
fn a_blank_line_between_two_stacks_parts_no_record() {
    for stacks in [format!("{KERNEL}\n{USER}"), format!("{USER}\n{KERNEL}")] {
        let text = format!(
            "CPU     ID   FUNCTION:NAME\n  0   2   :END \n\n{stacks}      3\n\n{stacks}\n      4\n"
        );
        assert_eq!(report_of(&text, &[]), format!("{STACK} 7\n"));
    }
}

#[test]
fn keys_stand_before_or_after_the_stack() {
    for (record, root) in [
        (format!("  Web Content     \n{KERNEL}\n{USER}      3\n\n"), "Web Content"),
        (format!("{KERNEL}\n{USER}  Web Content       3\n\n"), "Web Content"),
        (format!("  find       77\n{KERNEL}\n{USER}      3\n\n"), "find;[key: 77]"),
        (format!("find\n{KERNEL}\n{USER}3\n\n"), "find"),
        (format!("{KERNEL}\n{USER}\nfind\n3\n\n"), "find"),
    ] {
        assert_eq!(report_of(&record.repeat(2), &[]), format!("{root};{STACK} 6\n"), "{record}");
    }
    assert_eq!(
        report_of(&format!("\n   5\n\n{KERNEL}   3\n"), &[]),
        "[no stack] 5\nsys_read_[k];zio_wait_[k] 3\n"
    );
}

#[test]
fn the_classic_profile_is_wall_time_once_its_units_are_given() {
    for layout in [
        "  KEY          VALUE\n",
        "KEY,VALUE\n",
        ", \"KEY\", VALUE\n",
        "\nKEY\nVALUE\n",
        " KEY VALUE\n",
        "            KEY VALUE\n",
    ] {
        let record =
            |key, value| format!("\n{USER}{}", layout.replace("KEY", key).replace("VALUE", value));
        let text = record("oncpu", "997") + &record("offcpu", "250");
        let wall = report_of(&text, &["--input-unit", "100hz,ms"]);
        assert_eq!(wall, "main;_read;[off-cpu] 250000\nmain;_read;[on-cpu] 9970000\n", "{text}");
        assert_eq!(report_of(&text, &[]), "main;_read;[on-cpu] 997\n");
        assert_in_order(&notes_on(&text, &[]), &["--input-unit 997hz,ms", "oncpu alone"]);
        let waits = report_of(&text, &["--event", "offcpu", "--input-unit", "ms"]);
        assert_eq!(waits, "main;_read;[off-cpu] 250000\n");
        assert_refused(&text, &["--input-unit", "us"], "only one of them");
    }
}

#[test]
fn stacks_that_are_printed_as_they_occur_count_once() {
    let event = format!("  1  40   read:entry \n{KERNEL}\n{USER}\n");
    assert_eq!(report_of(&event.repeat(3), &[]), format!("{STACK} 3\n"));
}

#[test]
fn drops_and_a_cut_record_are_told() {
    let text = format!("dtrace: 9 aggregation drops on CPU 1\n{KERNEL}   3\n\n{KERNEL}");
    assert_eq!(report_of(&text, &[]), "sys_read_[k];zio_wait_[k] 3\n");
    assert_in_order(
        &notes_on(&text, &[]),
        &["9 events or stacks were lost", "could not be read: line 6\n"],
    );
}

#[test]
fn systemtaps_stacks_with_a_count_below() {
    let text = " 0xffffffff81000010 : vfs_read+0x10/0x90 [kernel]\n 0x401000 : main+0x1/0x9 [/bin/shop]\n\t12\n";
    assert_eq!(report_of(&text.repeat(2), &[]), "main;vfs_read_[k] 24\n");
}

#[test]
fn bpftraces_map_names_may_state_the_unit() {
    let map = |name| format!("{name}[\n    f(int, int)+4\n    main+9\n, my app, 7]: 2000\n");
    assert_eq!(report_of(&map("@wait_us"), &["--unit", "ms"]), "my app;[key: 7];main;f 2\n");
    assert_eq!(report_of(&map("@us"), &["--input-unit", "ns"]), "my app;[key: 7];main;f 2\n");
    assert!(notes_on(&map("@users"), &[]).contains("does not state its unit"));
    let leftovers = "@start[1]: 900\n@start[2]: 901\n".to_owned() + &map("@");
    assert_eq!(report_of(&leftovers, &[]), "my app;[key: 7];main;f 2000\n");
}

#[test]
fn bccs_delimiters_missed_stacks_and_wakers() {
    let text = "    zio_wait\n    --\n    [Missed User Stack]\n    -                a (b) (7)\n        5\n";
    assert_eq!(report_of(text, &[]), "a (b);[lost];zio_wait_[k] 5\n");
    let text = "    waker:           clerk 8\n    main\n    unlock\n    --               --\n    lock\n    pay\n    \
                target:          bank 7\n        5\n";
    assert_eq!(report_of(text, &[]), "bank;pay;lock;--;unlock;main;clerk 5\n");
}

#[test]
fn a_user_stack_may_come_first_and_show_no_sign() {
    let text =
        format!("              app`Foo<int>::~Foo<int>\n              app`work\n\n{KERNEL}   3\n");
    assert_eq!(report_of(&text, &[]), "work;Foo<int>::~Foo<int>;sys_read_[k];zio_wait_[k] 3\n");
    let text = "@[\n    read+1\n    work+2\n, \n    vfs_read+3\n    do_syscall_64+4\n]: 3\n";
    assert_eq!(report_of(text, &[]), "work;read;do_syscall_64_[k];vfs_read_[k] 3\n");
}

#[test]
fn aggregations_under_two_titles_are_not_added() {
    let text = format!("Counts:\n{USER}   12\n\nNanoseconds:\n{USER}   9000\n");
    assert_eq!(report_of(&text, &[]), "main;_read 12\n");
    assert_eq!(report_of(&text, &["--event", "Nanoseconds"]), "main;_read 9000\n");
}

#[test]
fn numbers_above_their_stacks_are_not_shifted() {
    assert_refused(
        "app 1234\nmain+0x1 [app]\ndb 777\nserve+0x1 [db]\n",
        &[],
        "a number before its first stack",
    );
}

#[test]
fn pythons_quotes_are_no_part_of_a_name() {
    let text = "  b'vfs_read'\n  b'do_syscall_64'\n    b'cp' [7]\n    5\n";
    assert_eq!(report_of(text, &[]), "cp;do_syscall_64_[k];vfs_read_[k] 5\n");
}

fn aggregation(values: &[(&str, u64)]) -> String {
    values
        .iter()
        .map(|(name, value)| {
            format!("\n              app`{name}\n              app`main\n   {value}\n")
        })
        .collect()
}

#[test]
fn two_aggregations_without_titles_are_kept_apart() {
    let counts = aggregation(&[("a", 2), ("b", 5), ("c", 9)]);
    for (first, rest) in [(3, "main;c 80000\n"), (70_000, "main;c 80000\n")] {
        let text = counts.clone() + &aggregation(&[("a", first), ("c", 80_000)]);
        assert_eq!(report_of(&text, &[]), "main;a 2\nmain;b 5\nmain;c 9\n");
        assert_eq!(report_of(&text, &["--event", "sums2"]), format!("main;a {first}\n{rest}"));
        assert_in_order(&notes_on(&text, &[]), &["start before line 16", "--event all"]);
        assert!(report_of(&text, &["--event", "all"]).ends_with("main;c 80009\n"));
    }
}

#[test]
fn two_aggregations_in_the_order_of_their_keys_are_kept_apart() {
    let counts = aggregation(&[("a", 5), ("b", 2), ("c", 9), ("d", 1)]);
    let text = counts + &aggregation(&[("a", 700), ("b", 90), ("c", 400), ("d", 30)]);
    assert_eq!(report_of(&text, &[]), "main;a 5\nmain;b 2\nmain;c 9\nmain;d 1\n");
    assert_eq!(crate::common::total(&report_of(&text, &["--event", "sums2"])), 1220);
    assert_in_order(&notes_on(&text, &[]), &["start before line 20", "--event all"]);
}

#[test]
fn one_aggregation_may_be_in_any_order() {
    for values in [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1], [2, 5, 1, 4, 3]] {
        let text = aggregation(&Vec::from_iter(["a", "b", "a", "c", "d"].into_iter().zip(values)));
        assert_eq!(crate::common::total(&report_of(&text, &[])), 15, "{values:?}");
    }
}

#[test]
fn one_hot_place_in_a_function_starts_no_other_aggregation() {
    let text = aggregation(&[("a+0x1", 1), ("b", 1), ("c", 1), ("a+0x8", 1500)]);
    assert_eq!(crate::common::total(&report_of(&text, &[])), 1503);
}

#[test]
fn wakeuptimes_stack_is_the_wakers() {
    for space in ["    ", "\t"] {
        let record = [
            "target:   pool 2",
            "ffffffff81000300 pipe_write",
            "ffffffff81000200 vfs_write",
            "waker:   feeder",
            "500",
        ];
        let record = record.map(|line| format!("{space}{line}\n")).concat();
        let text = format!("Tracing blocked time (us) by kernel stack\n\n{record}\n{record}");
        assert_eq!(
            report_of(&text, &["--unit", "ms"]),
            "pool 2;[no stack];--;pipe_write_[k];vfs_write_[k];feeder 1\n"
        );
    }
}

#[test]
fn stackcounts_intervals_are_calls_and_add_up() {
    let interval = "\n10:20:30\n  vfs_read\n  do_syscall_64\n    cp [7]\n    5\n".repeat(2);
    let text = format!("Tracing 1 functions for \"vfs_read\"... Hit Ctrl-C to end.\n{interval}");
    assert_eq!(report_of(&text, &[]), "cp;do_syscall_64_[k];vfs_read_[k] 10\n");
    let notes = notes_on(&text, &[]);
    assert!(notes.contains("10 calls") && !notes.contains("note:"), "{notes}");
}
