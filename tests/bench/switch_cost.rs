//! The CPU time that tracing adds to a context switch, beside libbpf-tools' offcputime.
//! `scripts/bench` runs it; docs/performance.md has the method and the figures.

mod rounds;

use std::thread::sleep;
use std::time::Duration;

use rounds::{ROUNDS, cpu_time, in_rotation, spread};
use xprof_tests::{Process, Sandbox, Truth, assert_near, assert_share};

const EXCHANGES: &str = "200000";
/// offcputime does not say when it is armed. Every run waits this long, so that all are alike.
const SETTLE: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, PartialEq)]
enum Tracer {
    Xprof,
    Offcputime,
}

/// Runs the storm, and gives the CPU time of one switch, the tracer's own included.
fn run_storm(storm: Process, tracer: Option<&Process>) -> (f64, Truth) {
    sleep(SETTLE);
    let before = tracer.map_or(0.0, cpu_time);
    let truth = storm.run_on();
    let own = tracer.map_or(0.0, cpu_time) - before;
    ((truth.sum("cpu") + own) / truth.sum("switches"), truth)
}

/// The tracer is aimed at the storm, or else at an idle process. Each run checks its profile.
fn measure(sandbox: &Sandbox, tracer: Option<Tracer>, at_storm: bool) -> f64 {
    let program = sandbox.workload("storm");
    let (storm, idle) =
        (sandbox.ready(&[&program, EXCHANGES, "wait"]), sandbox.ready(&[&program, "1", "wait"]));
    let pid = if at_storm { storm.pid() } else { idle.pid() };
    match tracer {
        None => run_storm(storm, None).0,
        Some(Tracer::Xprof) => {
            let trace = sandbox.start(&["offcpu", "--pid", &pid]);
            let (cost, truth) = run_storm(storm, Some(&trace.process));
            let counts = trace.interrupt().again(sandbox, &["--unit", "count"]).with("[runnable]");
            if at_storm {
                assert_near("switches", counts.total(), truth.sum("switches"), 0.1);
                let whole =
                    counts.under(&format!("{}exchange;..;schedule_[k]", "descend;".repeat(16)));
                assert_share("whole stacks", whole, counts.total(), 99.0);
            }
            cost
        }
        Some(Tracer::Offcputime) => {
            let script = r#"mount -t tracefs none /sys/kernel/tracing && exec offcputime -p "$1""#;
            let peer = sandbox.spawn(&["unshare", "--mount", "sh", "-c", script, "-", &pid]);
            let cost = run_storm(storm, Some(&peer)).0;
            peer.signal(libc::SIGINT);
            assert_eq!(peer.finish().expect_status(0).stdout.contains("pipe_read"), at_storm);
            cost
        }
    }
}

fn main() {
    let sandbox = Sandbox::default();
    let (xprof, peer) = (Some(Tracer::Xprof), Some(Tracer::Offcputime));
    let setups = [(None, false), (xprof, true), (peer, true), (xprof, false), (peer, false)];
    let rounds = in_rotation(setups, |(tracer, at_storm)| measure(&sandbox, tracer, at_storm));
    let added = |at: usize| spread(rounds.iter().map(|costs| costs[at] - costs[0]), 0);
    let ratio = spread(rounds.iter().map(|costs| (costs[1] - costs[0]) / (costs[2] - costs[0])), 2);
    println!("CPU for one switch in ns: median (quartiles) of {ROUNDS} rounds");
    println!("untraced                {}", spread(rounds.iter().map(|costs| costs[0]), 0));
    println!("added when traced       xprof {}, offcputime {}, ratio {ratio}", added(1), added(2));
    println!("added to a bystander    xprof {}, offcputime {}", added(3), added(4));
}
