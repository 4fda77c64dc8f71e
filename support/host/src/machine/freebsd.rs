//! What FreeBSD says of itself.

use std::ffi::{CString, c_char, c_int};

use crate::freebsd::sysctl;

unsafe extern "C" {
    fn modfind(name: *const c_char) -> c_int;
}

pub(super) fn cpu_count() -> Option<u32> {
    sysctl::number(c"hw.ncpu")?.try_into().ok()
}

pub fn is_jailed() -> bool {
    sysctl::number(c"security.jail.jailed") == Some(1)
}

/// Whether the kernel has this module, loaded or built in. The name has no `.ko`.
pub fn has_module(name: &str) -> bool {
    // SAFETY: the name ends in a NUL and outlives the call.
    CString::new(name).is_ok_and(|name| unsafe { modfind(name.as_ptr()) } >= 0)
}
