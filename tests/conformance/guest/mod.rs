//! What may only be tried on a machine of our own: `scripts/test --guests` runs it in QEMU.

#[path = "../conformance/accept_latency.rs"]
mod accept_latency;
mod ftrace;
mod locks;
mod long_run;
mod old_kernel;
mod queues;
mod whole_machine;

fn main() -> std::process::ExitCode {
    let modules = [
        whole_machine::cases(),
        ftrace::cases(),
        locks::cases(),
        long_run::cases(),
        queues::cases(),
        accept_latency::cases(),
        old_kernel::cases(),
    ];
    xprof_tests::run_suite(modules.into_iter().flatten().collect())
}
