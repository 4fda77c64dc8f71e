//! What every backend must do, tested through the command line alone. Each module is one
//! capability. XPROF_TEST_BACKEND names the backend; `scripts/test` provides what the cases need.

mod failures;
mod names;
mod outputs;
mod real_programs;
mod running;
mod stacks;
mod states;
mod targets;
mod totals;

fn main() -> std::process::ExitCode {
    let capabilities = [
        totals::cases(),
        states::cases(),
        stacks::cases(),
        names::cases(),
        targets::cases(),
        real_programs::cases(),
        running::cases(),
        outputs::cases(),
        failures::cases(),
    ];
    xprof_tests::run_suite(capabilities.into_iter().flatten().collect())
}
