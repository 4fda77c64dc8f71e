//! The CPU time that accept-latency adds to system calls and connections.
//! `scripts/bench` runs it; CONTRIBUTING.md has the method, and docs/performance.md the figures.

mod rounds;

use rounds::{cpu_time, in_rotation, rounds, spread};
use xprof_tests::Sandbox;

#[derive(Clone, Copy, PartialEq)]
enum Setup {
    Untraced,
    Bystander,
    /// xprof cannot mount tracefs, and may have to hook every system call.
    BystanderWithoutTracefs,
    Target,
}

/// The CPU time of one turn of the workload, the tracer's own included.
fn measure(sandbox: &Sandbox, mode: &str, kind: &str, setup: Setup) -> f64 {
    let program = sandbox.workload("queues");
    let [mut workload, idle] = [mode, "slow"].map(|mode| sandbox.ready(&[&program, mode, kind]));
    let pid = if setup == Setup::Target { workload.pid() } else { idle.pid() };
    let wrapper: &[&str] =
        if setup == Setup::BystanderWithoutTracefs { &Sandbox::WITHOUT_TRACEFS } else { &[] };
    let trace = (setup != Setup::Untraced)
        .then(|| sandbox.start_wrapped(wrapper, &["accept-latency", "--pid", &pid]));
    let own = || trace.as_ref().map_or(0.0, |trace| cpu_time(&trace.process.pid()));
    let before = own();
    workload.go();
    let truth = workload.await_stdout("done");
    let cost = (truth.sum("cpu") + own() - before) / truth.sum("turns");
    if let Some(report) = trace.map(|trace| trace.interrupt()).filter(|_| setup == Setup::Target) {
        assert_eq!(report.number("/listeners/0/tally/count"), truth.sum("accepts"));
    }
    cost
}

fn main() {
    let sandbox = Sandbox::default();
    let doctor = sandbox.xprof(&["doctor"]).stdout;
    let mut lines = Vec::from_iter(
        doctor.lines().filter(|line| line.contains("queue probes")).map(String::from),
    );
    lines.push(format!(
        "CPU in ns, and as a ratio to untraced: median (quartiles) of {} rounds",
        rounds()
    ));
    let setups = [Setup::Untraced, Setup::Bystander, Setup::BystanderWithoutTracefs, Setup::Target];
    for (what, mode, kind) in [
        ("getppid", "calls", "unix"),
        ("a unix connection", "churn", "unix"),
        ("a TCP connection", "churn", "tcp"),
    ] {
        let rounds = in_rotation(setups, |setup| measure(&sandbox, mode, kind, setup));
        lines.push(format!("{what}, untraced: {}", spread(rounds.iter().map(|costs| costs[0]), 0)));
        for (at, who) in [(1, "bystander"), (2, "bystander, no tracefs"), (3, "target")] {
            let added = spread(rounds.iter().map(|costs| costs[at] - costs[0]), 0);
            let ratio = spread(rounds.iter().map(|costs| costs[at] / costs[0]), 2);
            lines.push(format!("  {who:<22} adds {added}, ratio {ratio}"));
        }
    }
    println!("{}", lines.join("\n"));
}
