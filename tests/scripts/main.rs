//! What can be tested of the DTrace backend without tracing: FreeBSD's scripts are compiled, and a
//! fake tracer fails in each way that the real one can.

mod faults;
mod freebsd;

fn main() -> std::process::ExitCode {
    xprof_tests::run_suite([freebsd::cases(), faults::cases()].into_iter().flatten().collect())
}
