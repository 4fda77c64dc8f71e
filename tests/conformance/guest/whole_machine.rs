//! Traces with no TARGET, and changes to the machine.

use std::fs;

use xprof_tests::{Report, Sandbox, Setting, Truth, assert_contains, assert_share, cases};

use crate::plans::{assert_life_adds_up, assert_work_is_divided};

cases![Guest, Ebpf:
    wall_gives_every_thread_the_window,
    offcpu_names_short_processes_and_kernel_threads,
    oncpu_samples_at_99_hz_and_leaves_idle_out,
    an_offline_cpu_is_passed_over,
    a_cpu_that_comes_online_is_sampled,
    hidden_kernel_addresses_are_announced,
    a_rate_that_the_kernel_would_throttle_is_refused
];

fn while_running(sandbox: &Sandbox, arguments: &[&str], workload: &[&str]) -> Report {
    let trace = sandbox.start(arguments);
    let truth = Truth(sandbox.run(workload));
    let report = Report { truth, ..trace.interrupt() };
    report.assert_none("swapper/*");
    report.assert_none("xprof");
    report
}

fn wall_gives_every_thread_the_window(sandbox: &Sandbox) {
    let hung = sandbox.workload("chain");
    let _hung = sandbox.ready(&[&hung, "1", "wait"]);
    let report =
        while_running(sandbox, &["wall", "--group-by", "thread"], &[&sandbox.workload("mixed")]);
    assert_life_adds_up(&report, &report.truth);
    report.assert_napped("worker;rest", "slept");
    assert_eq!(
        report.under(&format!("{};_start;..;main;read;..;[sleep]", hung.name)),
        report.window()
    );
    // Process 1 sleeps throughout. Kernel threads, such as RCU's, keep waking.
    for thread in ["* 1]", "[thread: rcu_preempt *", "[thread: ksoftirqd/0 *"] {
        assert_eq!(report.under(thread), report.window(), "{thread}");
    }
    for thread in report.roots() {
        assert!(
            report.select(|line| line.frames[0] == thread).total() <= report.window(),
            "{thread}"
        );
    }
    report.assert_none("[lost]");
}

fn offcpu_names_short_processes_and_kernel_threads(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let script = format!("for i in $(seq 10); do {} 100; done", &*chain);
    let report = while_running(sandbox, &["offcpu"], &["sh", "-c", &script]);
    report.assert_napped("_start;..;main;outer;middle;inner", "slept");
    // An idle worker is uninterruptible, but marked as no load.
    let workers = report.with("kworker/*;..;worker_thread_[k]");
    assert_share("idle workers", workers.under("[sleep]"), workers.total(), 90.0);
    assert!(workers.0.iter().all(|line| line.frames[1].ends_with("_[k]")));
    // The guest's own busybox is built without unwind data.
    let others = report.select(|line| !line.has("busybox+*"));
    assert_share(
        "untruncated",
        others.total() - others.with("[truncated]").total(),
        others.total(),
        99.0,
    );
}

fn oncpu_samples_at_99_hz_and_leaves_idle_out(sandbox: &Sandbox) {
    let report = while_running(sandbox, &["oncpu"], &[&sandbox.workload("mixed")]);
    assert_eq!(report.number("/run/plan/hz"), 99.0);
    assert_work_is_divided(&report, &report.truth, 99.0);
}

fn an_offline_cpu_is_passed_over(sandbox: &Sandbox) {
    let _offline = Setting::change("/sys/devices/system/cpu/cpu1/online", "0");
    assert!(fs::read_to_string("/sys/devices/system/cpu/online").unwrap().starts_with("0,2"));
    let report =
        while_running(sandbox, &["wall"], &["taskset", "-c", "2", &sandbox.workload("mixed")]);
    report.under("worker;heavy_work;..;[on-cpu]");
}

fn a_cpu_that_comes_online_is_sampled(sandbox: &Sandbox) {
    let (switch, mixed) = ("/sys/devices/system/cpu/cpu1/online", sandbox.workload("mixed"));
    let _offline = Setting::change(switch, "0");
    let trace = sandbox.start(&["oncpu", "-F", "199", "--exec", &mixed.name]);
    fs::write(switch, "1").unwrap();
    let truth = Truth(sandbox.run(&["sh", "-c", r#"sleep 0.5; exec taskset -c 1 "$0""#, &mixed]));
    assert_work_is_divided(&trace.interrupt().with("worker"), &truth, 199.0);
}

fn hidden_kernel_addresses_are_announced(sandbox: &Sandbox) {
    let _hidden = Setting::change("/proc/sys/kernel/kptr_restrict", "2");
    let report = sandbox.trace(&["offcpu", "--", &sandbox.workload("chain"), "100"]);
    report.assert_waited("inner;nanosleep;..;[unknown]_[k];[sleep]", "slept");
    assert_contains(&report.stderr, "kernel.kptr_restrict");
}

fn a_rate_that_the_kernel_would_throttle_is_refused(sandbox: &Sandbox) {
    let _low = Setting::change("/proc/sys/kernel/perf_event_max_sample_rate", "500");
    sandbox.xprof(&["oncpu", "-F", "997"]).expect_refusal(1, "perf_event_max_sample_rate is 500");
}
