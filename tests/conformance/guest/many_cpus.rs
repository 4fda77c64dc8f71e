//! A machine with many CPUs. `scripts/many-cpus` runs it.

use xprof_tests::{Bracket, Sandbox, assert_near, assert_share, await_asleep, cases};

cases![Guest, ManyCpus: totals_are_exact_and_maps_follow_the_manual];

/// The table under "Many CPUs" in docs/performance.md.
fn maps_by_the_manual(cpus: usize) -> f64 {
    let ring = (cpus * (512 << 10)).next_power_of_two().clamp(8 << 20, 64 << 20);
    let trails = (cpus * (128 << 10)).next_power_of_two().clamp(1 << 20, 8 << 20);
    (ring + trails) as f64 + 52e3 * cpus.clamp(8, 32) as f64 + 78e3 * cpus as f64 + 15.5e6
}

fn totals_are_exact_and_maps_follow_the_manual(sandbox: &Sandbox) {
    let cpus = std::thread::available_parallelism().unwrap().get();
    let [threads, stacks] = [2 * cpus, 4 * cpus].map(|it| it.to_string());
    let mut crowd =
        sandbox.ready(&[&sandbox.workload("costs"), "crowd", &threads, &stacks, "10000"]);
    let program = sandbox.workload("chain");
    let hung = sandbox.ready(&[&program, "1", "wait"]);
    await_asleep(&hung.pid());
    let pids = format!("{},{}", crowd.pid(), hung.pid());
    let trace = sandbox.start(&["wall", "-F", "19", "--pid", &pids]);
    assert_near("maps", trace.process.sizes().unwrap().map_bytes, maps_by_the_manual(cpus), 3.0);
    let report = trace.interrupt_after(&mut crowd);

    let counts = report.counts(sandbox).with("member");
    let sleeps = counts.total() - counts.under("[runnable]") - counts.under("[on-cpu]");
    Bracket::exactly(report.truth.sum("sleeps")).assert_holds("sleeps", sleeps);
    Bracket::exactly(report.window())
        .assert_holds("the hung process", report.select(|it| it.frames[0] == program.name).total());
    assert_share("whole stacks", report.under("member;..;rest"), report.under("rest"), 99.0);
    report.assert_none("[lost]");
}
