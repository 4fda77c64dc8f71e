//! The share of a Python thread's time that sampling takes from it, beside py-spy at the same rate.

use xprof_tests::{Process, Runtime, Sandbox, assert_share, py_spy_path};

use crate::rounds::{in_rotation, rounds, spread};

const RATE: &str = "997";
const LOOP_NS: f64 = 2e9;

#[derive(Clone, Copy)]
enum Sampler {
    None,
    PySpy(&'static [&'static str]),
    Xprof,
}

const SAMPLERS: [(&str, Sampler); 4] = [
    ("", Sampler::None),
    ("py-spy", Sampler::PySpy(&[])),
    ("py-spy --nonblocking", Sampler::PySpy(&["--nonblocking"])),
    ("xprof oncpu", Sampler::Xprof),
];

/// In percent. Each profile must have the workload's whole chain of calls.
fn time_lost(sandbox: &Sandbox, sampler: Sampler) -> f64 {
    let mut workload = Runtime::python("3.14").ready(sandbox, &[], "interrupts");
    let work = |workload: &mut Process| {
        workload.go();
        workload.await_stdout("done")
    };
    let truth = match sampler {
        Sampler::None => work(&mut workload),
        Sampler::PySpy(options) => {
            let (py_spy, pid) = (py_spy_path(), workload.pid());
            let words = [
                py_spy.to_str().unwrap(),
                "record",
                "-r",
                RATE,
                "-f",
                "raw",
                "-o",
                "py-spy.txt",
                "-p",
                &pid,
            ];
            let peer = sandbox.spawn(&[&words, options].concat());
            peer.await_stdout("Sampling process");
            let truth = work(&mut workload);
            peer.signal(libc::SIGINT);
            peer.finish();
            assert!(sandbox.read("py-spy.txt").matches("watch_clock").count() > 30);
            truth
        }
        Sampler::Xprof => {
            let report = sandbox.trace_until_done(&["oncpu", "-F", RATE], &mut workload);
            let chain = format!("py::interrupts:*{}", ";py::watch_clock:*".repeat(31));
            assert_share("whole stacks", report.under(&chain), report.total(), 99.0);
            report.truth
        }
    };
    100.0 * truth.sum("lost") / LOOP_NS
}

pub fn sampling(sandbox: &Sandbox) {
    let all = in_rotation(SAMPLERS.map(|it| it.1), |sampler| time_lost(sandbox, sampler));
    println!(
        "\nA Python loop, 32 calls deep, sampled at {RATE} Hz. Median (quartiles) of {} rounds\n",
        rounds()
    );
    println!("| | time lost beyond untraced, % | of the first row's |\n|---|---|---|");
    for (at, (name, _)) in SAMPLERS.iter().enumerate().skip(1) {
        let lost = spread(all.iter().map(|it| it[at] - it[0]), 2);
        println!(
            "| {name} | {lost} | {} |",
            spread(all.iter().map(|it| (it[at] - it[0]) / (it[1] - it[0])), 2)
        );
    }
}
