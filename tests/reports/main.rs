//! `xprof report` beside the real programs that make its inputs and read its outputs.

mod corpus;
mod ctf;
mod perf;
mod pprof;

fn main() -> std::process::ExitCode {
    let modules = [corpus::cases(), perf::cases(), ctf::cases(), pprof::cases()];
    xprof_tests::run_suite(modules.into_iter().flatten().collect())
}
