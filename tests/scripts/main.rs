//! What can be tested of the script backends without tracing: FreeBSD's scripts are compiled, each
//! limit is announced, and a fake tracer fails in each way that the real one can.

mod faults;
mod freebsd;
mod modules;
mod notices;

fn main() -> std::process::ExitCode {
    xprof_tests::run_suite(
        [freebsd::cases(), faults::cases(), modules::cases(), notices::cases()]
            .into_iter()
            .flatten()
            .collect(),
    )
}
