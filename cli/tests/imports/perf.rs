//! `perf script`. `tests/reports` tries the real one with many sets of fields.

use crate::common::{assert_in_order, assert_refused, notes_on, report_of};

fn sample(header: &str, frames: &[&str]) -> String {
    let lines = frames.iter().map(|frame| frame.split_once(' ').unwrap());
    let lines: String = lines.map(|(address, rest)| format!("\t{address:>16} {rest}\n")).collect();
    format!("{header}\n{lines}\n")
}

#[test]
fn odd_names_of_threads_files_and_functions() {
    let frames = [
        "ffffffff81000010 vfs_read.part.0+0x10 ([kernel.kallsyms])",
        "7f00aa001000 take<[u8; 2]>+0x1 (/opt/my app/lib (old).so (deleted))",
        "1a2b [unknown] (/opt/my app/shop (deleted))",
        "401000 (anonymous namespace)::Box<int (*)(int)>::operator()(int) const (inlined)",
        "401000 Box::operator()(char)+0x4 (/bin/shop)",
        "7f00bb001000 [unknown] ([unknown])",
    ];
    let stack = "[unknown];Box::operator();(anonymous namespace)::Box<int (*)(int)>::operator();\
                 shop+0x1a2b;take<[u8: 2]>;vfs_read_[k];[on-cpu] 5\n";
    for name in ["V", "Web Content", "pool 2", "[ET_NET 0]", "a;b", "7", "dd", "# 1", "sshd: me"] {
        let text = sample(&format!("{name}  4242  1.000001:          5 cycles: "), &frames);
        assert_eq!(
            report_of(&text, &[]),
            format!("{};{stack}", name.replace(';', ":").replace("# ", "#_"))
        );
    }
}

fn two_events() -> String {
    let frame = |name| format!("401000 {name} (/bin/shop)");
    [
        ("1.0", 7, "faults", "a"),
        ("1.1", 100, "cycles:u", "b"),
        ("1.2", 200, "cycles:u", "c"),
        ("1,3", 50, "cycles:k", "d"),
    ]
    .map(|(time, period, event, name)| {
        sample(&format!("shop 9 {time}: {period:>10} {event}: "), &[&frame(name)])
    })
    .concat()
}

#[test]
fn periods_are_kept_and_events_never_mixed() {
    let text = two_events();
    assert_eq!(
        report_of(&text, &[]),
        "shop;b;[on-cpu] 100\nshop;c;[on-cpu] 200\nshop;d;[on-cpu] 50\n"
    );
    assert_in_order(
        &notes_on(&text, &[]),
        &["350 cycles in a window of 300.0 ms", "another: faults (1)"],
    );
    assert_eq!(report_of(&text, &["--event", "faults"]), "shop;a 7\n");
    assert_eq!(report_of(&text, &["--event", "faults", "--unit", "count"]), "shop;a 1\n");
    assert_eq!(report_of(&text, &["--event", "cycles:k"]), "shop;d;[on-cpu] 50\n");
    assert_refused(&text, &["--event", "misses"], "it has cycles (3), faults (1)");
}

#[test]
fn a_range_counts_from_the_first_event() {
    let options = ["--from", "0.15", "--to", "300ms"];
    assert_eq!(report_of(&two_events(), &options), "shop;c;[on-cpu] 200\n");
    assert!(notes_on(&two_events(), &options).contains("window of 150.0 ms"));
    assert_refused(two_events(), &["--from", "1000.1"], "it lasts 300.0 ms");
    assert_refused(
        sample("shop 9 cycles: ", &["1 a (/b)"]),
        &["--to", "1"],
        "--from and --to need",
    );
    assert_refused("a;b 1\n", &["--to", "1"], "--from and --to need");
}

#[test]
fn a_damaged_header_spoils_no_other_sample() {
    let good = sample("shop 9 1.0: 5 cycles: ", &["1 a (/b)"]);
    let text = [good.clone(), sample("sho", &["2 stray (/b)"]), good].concat();
    assert_eq!(report_of(&text, &[]), "shop;a;[on-cpu] 10\n");
    assert!(notes_on(&text, &[]).contains("could not be read: lines 4, 5\n"));
}

#[test]
fn a_name_that_ends_in_a_number_does_not_make_ids_expected() {
    for period in ["", "   4000000 "] {
        let names = ["worker", "my app 2", "worker"];
        let samples =
            names.map(|name| sample(&format!("{name} {period}cpu-clock:"), &["10 f (/a)"]));
        let folded = report_of(&samples.concat(), &["--unit", "count"]);
        assert!(folded.contains("worker;f;[on-cpu] 2\n"), "{folded}");
    }
}

#[test]
fn lost_events_are_told() {
    let text =
        sample("shop 9 1.0: 5 cycles: ", &["1 a (/b)"]) + "shop 9 1.5: PERF_RECORD_LOST lost 12\n";
    assert!(notes_on(&text, &[]).contains("12 events or stacks were lost"));
}

#[test]
fn frames_without_a_header_or_a_stack() {
    assert_eq!(
        report_of(&[sample("", &["1 a", "2 b"]), sample("", &["2 b"])].concat(), &[]),
        "b 1\nb;a 1\n"
    );
    let text =
        "   shop 9 1.0:     5 faults:      401000 a+0x1 (/b)\n   shop 9 1.1:     6 faults: \n";
    assert_eq!(report_of(text, &[]), "shop 6\nshop;a 5\n");
}

#[test]
fn a_hybrid_processors_two_counters_are_one_event() {
    for [big, small] in [
        ["cpu_core/cycles/P", "cpu_atom/cycles/P"],
        ["cpu_core/cycles:u/", "cpu_atom/cycles:u/"],
        ["armv8_cortex_a76/cycles/", "armv8_cortex_a55/cycles/"],
    ] {
        let line =
            |event, name| format!("app 7 1.5: 1000 {event}:      55a83a3e291b {name} (/app)\n");
        let text = line(big, "parse") + &line(small, "render") + &line(big, "parse");
        assert_eq!(report_of(&text, &[]), "app;parse;[on-cpu] 2000\napp;render;[on-cpu] 1000\n");
        assert_eq!(report_of(&text, &["--event", small]), "app;render;[on-cpu] 1000\n");
    }
}

#[test]
fn names_after_short_addresses_are_told_apart() {
    for length in 1..20 {
        let [one, other] = ["e", "d"].map(|letter| letter.repeat(length));
        let line = |name| format!("app 7 1.5: cpu-clock:\n\t401132 {name}+44 (/app)\n\n");
        let text = line(&one) + &line(&other) + &line(&other);
        assert_eq!(
            report_of(&text, &[]),
            format!("app;{other};[on-cpu] 2\napp;{one};[on-cpu] 1\n")
        );
    }
}
