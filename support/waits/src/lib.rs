//! The one place that says what a wait was, from the names on its stacks: which kind of lock, whether it
//! is idle or for I/O, whether a timer ended it, and which frames are a tracer's or a runtime's.
//!
//! This crate is internal to xprof; its interface may change in any version.

pub mod idle;
pub mod interrupts;
pub mod io;
pub mod layers;
pub mod locks;
pub mod tracers;

/// Whether `name`, less leading underscores, begins with one of `starts`, or is one that ends in `$`.
pub fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    let name = name.trim_start_matches('_');
    starts
        .iter()
        .any(|start| start.strip_suffix('$').map_or(name.starts_with(start), |w| name == w))
}

/// The function and the file of a Python frame, which is spelt as in `py::render:/srv/app.py`.
pub fn python_frame(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("py::")?.split_once(':')
}
