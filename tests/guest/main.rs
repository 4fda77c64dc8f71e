//! What may only be tried on a machine of our own: `scripts/test --guests` runs it in QEMU.

mod locks;
mod whole_machine;

fn main() -> std::process::ExitCode {
    xprof_tests::run_suite([whole_machine::cases(), locks::cases()].into_iter().flatten().collect())
}
