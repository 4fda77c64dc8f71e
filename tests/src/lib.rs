//! The harness of the suites that test the `xprof` binary from outside, as a user runs it.
//!
//! Truth comes from the workloads in `workloads/`, which time themselves. Each test traces only
//! processes that it started, from uniquely named copies.

mod ability;
mod bracket;
mod folded;
mod need;
mod postgres;
mod process;
mod run;
mod runtimes;
mod sandbox;
mod setting;
mod sizes;
mod suite;
mod threads;
mod truth;

pub use ability::{Ability, backend};
pub use bracket::Bracket;
pub use folded::{Folded, Line};
pub use need::{Need, kernel_version};
pub use postgres::{Postgres, Release};
pub use process::{Process, await_that};
pub use run::{Outcome, Report, START_PRECISION_NS, Trace};
pub use runtimes::{Runtime, javas, py_spy_path, pythons};
pub use sandbox::{Cgroup, NOBODY, Program, Sandbox, debuginfod_path, nginx_path};
pub use setting::Setting;
pub use sizes::{Sizes, field};
pub use suite::{Case, run_suite};
pub use threads::{Switches, await_asleep};
pub use truth::Truth;

/// Nanoseconds.
pub const MS: f64 = 1e6;

/// The first on Linux, and the second on FreeBSD.
pub const fn by_system<T: Copy>(linux: T, freebsd: T) -> T {
    if cfg!(target_os = "freebsd") { freebsd } else { linux }
}

/// The frames of the C library's call of the kernel. On FreeBSD the thread library may come between.
pub fn stub(call: &str) -> String {
    format!("{}{call}", by_system("", "..;_"))
}

pub fn is_emulated() -> bool {
    std::env::var_os("XPROF_GUEST").is_some()
}

/// For an estimate, or a figure that another tool gave. What a workload can measure has a [`Bracket`].
#[track_caller]
pub fn assert_near(what: &str, measured: f64, truth: f64, percent: f64) {
    let error = 100.0 * (measured - truth) / truth;
    let figures = format!("{what}: {measured:.0} against {truth:.0} ({error:+.3}%)");
    suite::note(&format!("{figures}, within {percent}%?"));
    assert!(error.abs() <= percent, "{figures}, which is not within {percent}%");
}

/// Asserts that `part` is at least `percent` of `whole`, and no more than all of it.
#[track_caller]
pub fn assert_share(what: &str, part: f64, whole: f64, percent: f64) {
    let figures = format!("{what}: {:.2}% of {whole:.0}", 100.0 * part / whole);
    suite::note(&format!("{figures}, at least {percent}%?"));
    assert!(whole > 0.0 && 100.0 * part >= percent * whole, "{figures}, which is under {percent}%");
    assert!(part <= whole, "{figures}, which is more than all");
}

#[track_caller]
pub fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected {wanted:?} in:\n{text}");
}

/// A summary's text with one space for each run of white space, so that it does not matter where lines wrap.
pub fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
