//! What FreeBSD says of itself.

use std::ffi::{CString, c_char, c_int};

use crate::freebsd::sysctl;

unsafe extern "C" {
    fn modfind(name: *const c_char) -> c_int;
}

pub(super) fn cpu_count() -> Option<u32> {
    sysctl::number(c"hw.ncpu")?.try_into().ok()
}

/// FreeBSD's holds only the code to which signal handlers return.
pub fn vdso_image() -> Option<Vec<u8>> {
    None
}

/// Reads the time of day by a system call that few programs make, for a tracer to see.
pub fn call_ntp_gettime() {
    let mut time = std::mem::MaybeUninit::uninit();
    // SAFETY: the kernel only writes the struct.
    unsafe { libc::ntp_gettime(time.as_mut_ptr()) };
}

pub fn is_jailed() -> bool {
    sysctl::number(c"security.jail.jailed") == Some(1)
}

/// Whether the kernel has this module, loaded or built in. The name has no `.ko`.
pub fn has_module(name: &str) -> bool {
    // SAFETY: the name ends in a NUL and outlives the call.
    CString::new(name).is_ok_and(|name| unsafe { modfind(name.as_ptr()) } >= 0)
}
