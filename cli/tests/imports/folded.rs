//! Folded text.

use crate::common::{assert_in_order, assert_refused, fixture, notes_on, report_of, xprof};

#[test]
fn numbers_without_a_unit_pass_through() {
    let text = "b;c_[k] 2.50\na;b 1e3\nb;c_[k] 0.125\nWeb Content 7.\n";
    for options in [&[][..], &["--unit", "count"], &["--unit", "ms"]] {
        assert_eq!(report_of(text, options), "Web Content 7\na;b 1000\nb;c_[k] 2.625\n");
        assert!(notes_on(text, options).contains("does not state its unit"));
    }
    assert!(notes_on(text, &["--unit", "ms"]).contains("--unit does not apply"));
}

#[test]
fn a_declared_unit_makes_times_of_them() {
    assert_eq!(report_of("a;b 2.5\n", &["--input-unit", "ms"]), "a;b 2500\n");
    assert_eq!(report_of("a;b 2.5\n", &["--input-unit", "s", "--unit", "ms"]), "a;b 2500\n");
    assert_eq!(report_of("a;b 3\n", &["--input-unit", "100hz"]), "a;b 30000\n");
    assert_eq!(report_of("a;b 3\n", &["--input-unit", "100hz", "--unit", "count"]), "a;b 3\n");
    assert_refused("a;b 3\n", &["--input-unit", "ms", "--unit", "count"], "does not count");
}

#[test]
fn a_comma_is_a_decimal_point_unless_it_may_be_another_thing() {
    assert_eq!(report_of("a;b 1,234\na;c 2,5\n", &[]), "a;b 1.234\na;c 2.5\n");
    assert_refused("a;c 25\na;b 1,234\n", &[], "1,234, on line 2");
}

#[test]
fn unreadable_lines_are_counted_and_numbered() {
    let text = "a;b 1\na;b\na;b -3\n\na;c 2\n";
    assert_eq!(report_of(text, &[]), "a;b 1\na;c 2\n");
    assert!(
        notes_on(text, &[]).contains("2 lines of standard input could not be read: lines 2, 3\n")
    );
}

#[test]
fn one_odd_byte_costs_one_character() {
    assert_eq!(xprof(&["report", "-"], b"a;caf\xe9 1\na;b 2\n").1, "a;b 2\na;caf\u{fffd} 1\n");
}

#[test]
fn xprofs_own_text_keeps_its_labels_and_wakers() {
    for name in ["v1.json", "v1-lockwait.json", "v1-accept-latency.json"] {
        for options in [&[][..], &["--group-by", "pid"], &["--invert"]] {
            let text = report_of(&fixture(name), options);
            assert_eq!(report_of(&text, &[]), text);
        }
    }
    let text = report_of(&fixture("v1-lockwait.json"), &[]);
    let summary = report_of(&text, &["--input-unit", "us", "--format", "summary"]);
    assert_in_order(&summary, &["15.6 ms of lock wait", "mutex ledger", "ended by clerk_2"]);
}

#[test]
fn listeners_have_a_table() {
    let text = report_of(&fixture("v1-accept-latency.json"), &[]);
    let summary = report_of(&text, &["--input-unit", "us", "--format", "summary"]);
    assert_in_order(
        &summary,
        &["1.50 s of accept latency", "  listener\n", "unix:/run/a:b.sock\n"],
    );
}

#[test]
fn without_a_file_standard_input_is_read() {
    assert_eq!(xprof(&["report"], b"a;b 1\n").1, "a;b 1\n");
}

#[test]
fn two_weights_are_refused() {
    assert_refused("a;b 1 2\na;c 3 4\na;d 0 1\n", &[], "two weights");
}

#[test]
fn bccs_banner_states_the_unit() {
    let text = "Tracing off-CPU time (us) of PID 5 by user + kernel stack for 2 secs.\na;b 2000\n";
    assert_eq!(report_of(text, &["--unit", "ms"]), "a;b 2\n");
}

#[test]
fn names_that_look_like_prompts_are_data() {
    let text = "$ x;y 1\nMyObj$ apply;y 4\nscala.Foo$ 7\n";
    assert_eq!(report_of(&format!("$ cd a; profile 5\n{text}"), &[]), text);
}

#[test]
fn one_label_does_not_tell_what_the_other_lines_are() {
    assert!(notes_on("a;[io] 1\na;b 2\n", &["--input-unit", "ms"]).contains("3.0 ms of time"));
}

#[test]
fn every_stack_may_be_one_frame_with_its_place() {
    for text in
        ["<module> (job.py:3) 68\n<module> (job.py:4) 71\n", "block in <main> - job.rb:3 68\n"]
    {
        assert_eq!(report_of(text, &[]), text);
    }
}
