//! Input that is too large, or cut short.

use crate::common::{assert_refused, report_of, total, xprof};
use crate::recorded::gzip;

#[test]
fn a_line_may_be_four_mebibytes() {
    let line = |length: usize| format!("a;{} 1\n", "x".repeat(length - 4));
    assert_eq!(total(&report_of(&line(4 << 20), &[])), 1);
    assert_refused(
        format!("a;b 1\n{}", line((4 << 20) + 1)),
        &[],
        "line 2 is longer than the limit of 4 MiB",
    );
}

#[test]
fn a_stack_may_have_ten_thousand_frames() {
    let limit = "passes the limit of 10000 frames";
    assert_eq!(total(&report_of(&format!("{}a 1\n", "a;".repeat(9_999)), &[])), 1);
    assert_refused(format!("{}a 1\n", "a;".repeat(10_000)), &[], limit);
    for (start, frame) in [
        ("shop 9 1.0: cycles: \n", "\t1 a (/b)\n"),
        ("  a`b\n  1\n", "  a`b\n"),
        ("@[a]: 1\n@[\n", "    a+1\n"),
        ("    a\n    -  b (1)\n        1\n", "    a\n"),
        ("a-1 [000] 1.0: e: x\na-1 [000] 1.0: <stack trace>\n", " => a\n"),
    ] {
        assert_refused(start.to_owned() + &frame.repeat(10_001), &[], limit);
    }
}

#[test]
fn a_million_different_stacks_are_the_most() {
    let text: String =
        (0..=1_000_000).map(|at| format!("{};{} 1\n", at / 1000, at % 1000)).collect();
    assert_refused(text, &[], "at line 1000001 it passes the limit of 1000000 different stacks");
}

#[test]
fn a_total_must_fit() {
    assert_refused("a;b 9223372036854775807\na;c 1\n", &[], "above the limit");
    assert_eq!(report_of("a;b 922337203685477580.123\n", &[]), "a;b 922337203685477580.1\n");
}

#[test]
fn what_came_before_a_fault_is_reported() {
    for lines in [2_000, 200_000] {
        let text: String = (0..lines).map(|at| format!("a;{at} 10\n")).collect();
        let packed = gzip(text.as_bytes());
        let (status, stdout, stderr) = xprof(&["report", "-"], &packed[..packed.len() / 2]);
        assert!(status == 1 && stderr.contains("cannot be read beyond line"), "{stderr}");
        assert!(stdout.lines().count() > lines / 4 && stdout.lines().all(|it| it.ends_with(" 10")));
    }
}
