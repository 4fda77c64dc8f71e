//! What every backend must do, tested through the command line alone. Each module is one
//! capability. XPROF_TEST_BACKEND names the backend; `scripts/test` provides what the cases need.

mod accept_latency;
mod blame;
#[cfg(target_os = "linux")]
mod blockers;
#[cfg(target_os = "linux")]
mod bpf_state;
mod busy_servers;
mod containers;
#[cfg(target_os = "linux")]
mod culprits;
mod deadlocks;
mod debug_sources;
mod dtrace;
mod failures;
#[cfg(target_os = "linux")]
mod faults;
mod freebsd;
mod functions;
mod goroutines;
mod guest;
mod handlers;
mod harm;
mod intervals;
mod java;
mod kernel_locks;
mod library;
mod memory;
mod names;
mod objects;
mod oddities;
mod one_report;
mod outputs;
mod overhead;
mod plans;
mod portable;
mod postgres;
mod python;
mod real_programs;
mod running;
mod runtimes;
#[cfg(target_os = "linux")]
mod skipped_probes;
mod stacks;
mod stalls;
mod states;
mod systemtap;
mod targets;
mod timeline;
mod totals;
mod user_locks;
mod why;

fn main() -> std::process::ExitCode {
    let capabilities = [
        plans::cases(),
        portable::cases(),
        totals::cases(),
        states::cases(),
        stacks::cases(),
        oddities::cases(),
        runtimes::cases(),
        python::cases(),
        java::cases(),
        goroutines::cases(),
        names::cases(),
        targets::cases(),
        real_programs::cases(),
        user_locks::cases(),
        kernel_locks::cases(),
        functions::cases(),
        postgres::cases(),
        blame::cases(),
        #[cfg(target_os = "linux")]
        culprits::cases(),
        deadlocks::cases(),
        #[cfg(target_os = "linux")]
        blockers::cases(),
        objects::cases(),
        handlers::cases(),
        timeline::cases(),
        why::cases(),
        overhead::cases(),
        accept_latency::cases(),
        busy_servers::cases(),
        #[cfg(target_os = "linux")]
        skipped_probes::cases(),
        running::cases(),
        outputs::cases(),
        failures::cases(),
        #[cfg(target_os = "linux")]
        faults::cases(),
        harm::cases(),
        stalls::cases(),
        memory::cases(),
        containers::cases(),
        debug_sources::cases(),
        intervals::cases(),
        library::cases(),
        dtrace::cases(),
        freebsd::cases(),
        systemtap::cases(),
        one_report::cases(),
        guest::cases(),
    ];
    xprof_tests::run_suite(capabilities.into_iter().flatten().collect())
}
