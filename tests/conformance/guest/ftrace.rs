//! `xprof report` on the kernel's own trace of the whole machine.

use xprof_tests::{Folded, Sandbox, Truth, cases};

cases![Linux, Guest: switches_and_wake_ups_give_the_time_asleep];

const RECORD: &str = r#"set -e
mkdir tracing && mount -t tracefs none tracing && mkdir tracing/instances/own && cd tracing/instances/own
echo 8192 > buffer_size_kb
echo sched_switch sched_wakeup sched_wakeup_new > set_event
echo 1 > options/stacktrace
"$0"
echo 0 > tracing_on
cat trace > "$1"
cd .. && rmdir own"#;

fn switches_and_wake_ups_give_the_time_asleep(sandbox: &Sandbox) {
    let (program, file) = (sandbox.workload("mixed"), sandbox.path("trace.txt"));
    let truth = Truth(sandbox.run(&[
        "unshare",
        "--mount",
        "sh",
        "-c",
        RECORD,
        &program,
        file.to_str().unwrap(),
    ]));
    let outcome = sandbox
        .xprof(&["report", "trace.txt", "--unit", "ns", "--process", "worker"])
        .expect_status(0);
    assert!(!outcome.stderr.contains("could not be read"), "{}", outcome.stderr);
    let folded = Folded::parse(&outcome.stdout);
    // The trace's clock has microseconds.
    let slept = truth.bracket("slept").give_or_take(20.0 * 1000.0);
    slept.assert_holds("asleep", folded.under("hrtimer_nanosleep_[k];..;__schedule_[k]"));
    folded.under("hrtimer_nanosleep_[k];..;[runnable]");
    folded.assert_none("[unknown]");
}
