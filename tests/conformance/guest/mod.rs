//! What may only be tried on a machine of our own: `scripts/test --guests` runs it in QEMU.

mod ftrace;
mod locks;
mod long_run;
mod many_cpus;
mod old_kernel;
#[cfg(target_os = "linux")]
mod probes;
mod queues;
mod whole_machine;

pub fn cases() -> Vec<xprof_tests::Case> {
    let modules = [
        #[cfg(target_os = "linux")]
        probes::cases(),
        whole_machine::cases(),
        ftrace::cases(),
        locks::cases(),
        long_run::cases(),
        many_cpus::cases(),
        queues::cases(),
        old_kernel::cases(),
    ];
    modules.into_iter().flatten().collect()
}
