//! Exact tests of the probes. Their C runs on the simulated kernel of `xprof-simulator`, and what
//! they produce goes through the same Rust as in a real trace. All times are in nanoseconds.

mod reader;
mod report;
mod requests;
mod schedule;
mod trace;

mod accept_queues;
mod budget;
mod culprits;
mod full_maps;
mod functions;
mod kernel_locks;
mod missed_switches;
mod random_schedules;
mod seams;
mod signals;
mod states;
mod window;

/// XPROF_TEST_SEED tries other inputs.
fn seeded_random() -> fastrand::Rng {
    let seed = std::env::var("XPROF_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    fastrand::Rng::with_seed(seed)
}
