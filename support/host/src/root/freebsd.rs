//! Opening files whose names a traced process chose. FreeBSD gives their paths from xprof's own root,
//! even for a process in a jail, so no other root is needed.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use xprof_core::Tid;

#[derive(Debug)]
pub struct Root;

impl Root {
    pub fn own() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn of(_: Tid) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn identity(&self) -> io::Result<(u64, u64)> {
        Ok((0, 0))
    }

    /// Opens a regular file.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        open_regular(path, 0)
    }

    /// Likewise, but the file itself may not be a symbolic link.
    pub fn open_directly(&self, path: &Path) -> io::Result<File> {
        open_regular(path, libc::O_NOFOLLOW)
    }
}

/// The file's type is checked before it is opened: opening a device or a FIFO can block or do harm.
fn open_regular(path: &Path, flags: i32) -> io::Result<File> {
    let handle = OpenOptions::new().read(true).custom_flags(libc::O_PATH | flags).open(path)?;
    if !handle.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let flags = OFlag::from_bits_retain(libc::O_EMPTY_PATH) | OFlag::O_CLOEXEC;
    Ok(openat(&handle, "", flags, Mode::empty())?.into())
}

/// FreeBSD has no way to open a file by its mapping.
pub fn open_mapped(_: Tid, _start: u64, _end: u64) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn has_virtual_device(_: &File) -> bool {
    false
}

/// The two halves of the number of the device that holds a file.
pub fn device_numbers(meta: &std::fs::Metadata) -> (u32, u32) {
    crate::freebsd::answers::halves(meta.dev())
}
