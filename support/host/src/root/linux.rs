//! Opening files whose names a traced process chose.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::statfs::{self, fstatfs};
use xprof_core::Tid;

/// A process's root directory. While it is open its file system cannot be unmounted, so it must not be kept.
#[derive(Debug)]
pub struct Root(File);

impl Root {
    pub fn own() -> io::Result<Self> {
        handle(Path::new("/")).map(Self)
    }

    pub fn of(tid: Tid) -> io::Result<Self> {
        handle(Path::new(&format!("/proc/{tid}/root"))).map(Self)
    }

    /// Equal for roots that show the same files.
    pub fn identity(&self) -> io::Result<(u64, u64)> {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.0.as_raw_fd()))?;
        let mount = info.lines().find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok());
        Ok((mount.unwrap_or(0), self.0.metadata()?.ino()))
    }

    /// Opens a regular file. Neither `..` nor a symbolic link leads out of the root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.open_with(path, OFlag::empty())
    }

    /// Likewise, but the file itself may not be a symbolic link.
    pub fn open_directly(&self, path: &Path) -> io::Result<File> {
        self.open_with(path, OFlag::O_NOFOLLOW)
    }

    fn open_with(&self, path: &Path, flags: OFlag) -> io::Result<File> {
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_CLOEXEC | flags)
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        reopen_regular(&openat2(&self.0, path, how)?.into())
    }
}

/// Opens the file that is mapped at exactly `start..end`, even if it has been deleted.
pub fn open_mapped(tid: Tid, start: u64, end: u64) -> io::Result<File> {
    reopen_regular(&handle(Path::new(&format!("/proc/{tid}/map_files/{start:x}-{end:x}")))?)
}

/// Whether stat(2) reports another device for this file than the kernel does for its mappings.
pub fn has_virtual_device(file: &File) -> bool {
    let kinds = [statfs::OVERLAYFS_SUPER_MAGIC, statfs::BTRFS_SUPER_MAGIC];
    fstatfs(file).is_ok_and(|system| kinds.contains(&system.filesystem_type()))
}

/// A reference to a file that does not open it: opening a device or a FIFO can block or do harm.
fn handle(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path)
}

fn reopen_regular(handle: &File) -> io::Result<File> {
    // The kernel's own files pass for regular ones, and reading one such as /proc/kmsg has effects.
    let of_kernel = [
        statfs::PROC_SUPER_MAGIC,
        statfs::SYSFS_MAGIC,
        statfs::DEBUGFS_MAGIC,
        statfs::TRACEFS_MAGIC,
        statfs::SECURITYFS_MAGIC,
        statfs::CGROUP_SUPER_MAGIC,
        statfs::CGROUP2_SUPER_MAGIC,
        statfs::BPF_FS_MAGIC,
    ];
    if !handle.metadata()?.is_file() || of_kernel.contains(&fstatfs(handle)?.filesystem_type()) {
        return Err(io::Error::other("not a regular file"));
    }
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}

/// The major and minor number of the device that holds a file.
pub fn device_numbers(meta: &std::fs::Metadata) -> (u32, u32) {
    (libc::major(meta.dev()), libc::minor(meta.dev()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_regular_files_inside_the_root_are_opened() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        std::fs::create_dir(at("root")).unwrap();
        ["outside", "root/inside"].iter().for_each(|name| std::fs::write(at(name), "").unwrap());
        nix::unistd::mkfifo(&at("root/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        for (to, link) in
            [(at("outside"), "absolute"), ("../outside".into(), "up"), ("/inside".into(), "near")]
        {
            symlink(to, at("root").join(link)).unwrap();
        }
        let root = Root(handle(&at("root")).unwrap());
        let opens = ["inside", "near", "../outside", "absolute", "up", "pipe", "/"]
            .map(|it| root.open(it.as_ref()).is_ok());
        assert_eq!(opens, [true, true, false, false, false, false, false]);
        assert!(root.open_directly("near".as_ref()).is_err());
        for path in ["/proc/version", "/dev/null"] {
            assert_eq!(
                Root::own().unwrap().open(path.as_ref()).unwrap_err().to_string(),
                "not a regular file"
            );
        }
    }
}
