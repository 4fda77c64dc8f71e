//! Memory that the probes point into, and that user space can map as it maps a BPF array.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

/// It starts as zeros, and only the pages in use cost anything.
pub struct Memory {
    file: File,
    pub addresses: Range<u64>,
}

impl Memory {
    pub fn new(bytes: usize) -> Self {
        // SAFETY: the name is a C string, and a descriptor that comes back is ours.
        let file = unsafe {
            let fd = libc::memfd_create(c"simulated".as_ptr(), libc::MFD_CLOEXEC);
            assert!(fd >= 0, "memfd_create: {}", std::io::Error::last_os_error());
            File::from_raw_fd(fd)
        };
        file.set_len(bytes as u64).unwrap();
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks an unused place for the mapping.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        assert_ne!(start, libc::MAP_FAILED);
        Self { file, addresses: start as u64..start as u64 + bytes as u64 }
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let Range { start, end } = self.addresses;
        // SAFETY: this is the mapping made in `new`, and no probe runs once its machine has gone.
        unsafe { libc::munmap(start as _, (end - start) as usize) };
    }
}
