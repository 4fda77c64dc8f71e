//! `xprof report` on the kernel's own trace of the whole machine.

use xprof_tests::{Folded, Sandbox, Truth, assert_near, cases};

cases![Guest: switches_and_wake_ups_give_the_time_asleep];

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
    assert_near(
        "asleep",
        folded.under("hrtimer_nanosleep_[k];..;__schedule_[k]"),
        truth.sum("slept"),
        10.0,
    );
    folded.under("hrtimer_nanosleep_[k];..;[runnable]");
    folded.assert_none("[unknown]");
}
