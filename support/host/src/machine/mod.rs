//! Facts about this machine and this process.

#[cfg(not(target_os = "macos"))]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
mod system;
#[cfg(target_os = "macos")]
use crate::macos as system;

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use xprof_core::{Host, Nanos};

pub use system::*;

const CLOCK_COMPARISONS: usize = 8;

pub fn host() -> Host {
    let cpus = cpu_count().unwrap_or(0);
    let Ok(names) = nix::sys::utsname::uname() else { return Host { cpus, ..Host::default() } };
    Host {
        name: names.nodename().to_string_lossy().into(),
        os: names.sysname().to_string_lossy().into(),
        kernel: names.release().to_string_lossy().into(),
        arch: names.machine().to_string_lossy().into(),
        cpus,
    }
}

fn read(clock: ClockId) -> Nanos {
    clock_gettime(clock).map_or(Duration::ZERO, Duration::from).into()
}

/// The kernel's monotonic clock, which on Linux stamps all its events.
pub fn now() -> Nanos {
    let own = read(ClockId::CLOCK_MONOTONIC);
    #[cfg(target_os = "linux")]
    let own = Nanos(own.0.saturating_add_signed(-*CLOCK_OFFSET));
    own
}

/// What this process has used, without its children.
pub fn own_cpu_time() -> Nanos {
    read(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn own_thread_time() -> Nanos {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// Whether this process, or the machine, has reached its limit on open files.
pub fn is_out_of_files(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

pub fn forbid_core_dumps() {
    // Lowering a limit cannot fail.
    let _ = nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0);
}

/// The time since 1970 at which the monotonic clock read `moment`.
pub fn unix_time(moment: Nanos) -> Nanos {
    let compare_clocks = |_| {
        let before = now();
        let unix = SystemTime::UNIX_EPOCH.elapsed().map_or(Nanos::ZERO, Nanos::from);
        (now() - before, unix + moment - before)
    };
    // The thread may be interrupted between the two clocks, so the quickest comparison counts.
    (0..CLOCK_COMPARISONS).map(compare_clocks).min().unwrap_or_default().1
}
