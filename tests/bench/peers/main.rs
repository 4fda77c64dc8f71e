//! What xprof costs and finds, beside offcputime, bpftrace and perf. `scripts/bench` runs it;
//! CONTRIBUTING.md has the method, and docs/performance.md the figures.

mod footprint;
mod loads;
mod pace;
mod python;
#[path = "../rounds.rs"]
mod rounds;
mod table;
mod tracers;

use xprof_tests::Sandbox;

type Part = (&'static str, fn(&Sandbox));

const PARTS: [Part; 9] = [
    ("storm", loads::storm),
    ("bystander", loads::bystander),
    ("pgbench", loads::pgbench),
    ("forks", loads::forks),
    ("sampling", loads::sampling),
    ("runtimes", loads::runtimes),
    ("python", python::sampling),
    ("footprint", footprint::on_find),
    ("scale", footprint::at_scale),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    for (name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            run(&Sandbox::default());
        }
    }
}
