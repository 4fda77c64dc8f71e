//! Removes a half-written file when a signal ends the process.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal};

use super::{handler_of, set};

const FATAL: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGABRT,
    Signal::SIGXCPU,
    Signal::SIGXFSZ,
];

/// Whoever swaps the pointer out owns the string.
static PATH: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

extern "C" fn remove_and_die(signal: i32) {
    let path = PATH.swap(null_mut(), SeqCst);
    // SAFETY: both calls are async-signal-safe, and the path ends in a NUL. The signal has its default
    // action again, and takes effect as this returns.
    unsafe {
        if !path.is_null() {
            libc::unlink(path);
        }
        libc::raise(signal);
    }
}

/// For one file at a time. Signals that are ignored or handled stay so.
pub struct RemovedOnDeath(());

fn replace_path(new: *mut c_char) {
    let old = PATH.swap(new, SeqCst);
    if !old.is_null() {
        // SAFETY: it came from `into_raw`, and the swap has made it ours.
        drop(unsafe { CString::from_raw(old) });
    }
}

impl RemovedOnDeath {
    /// Call this before the file is made.
    pub fn new(path: &Path) -> Self {
        replace_path(
            CString::new(path.as_os_str().as_bytes()).map_or(null_mut(), CString::into_raw),
        );
        let action = SigAction::new(
            SigHandler::Handler(remove_and_die),
            SaFlags::SA_RESETHAND,
            SigSet::all(),
        );
        for signal in FATAL.into_iter().filter(|&signal| handler_of(signal) == libc::SIG_DFL) {
            set(signal, &action);
        }
        Self(())
    }
}

impl Drop for RemovedOnDeath {
    fn drop(&mut self) {
        replace_path(null_mut());
    }
}
