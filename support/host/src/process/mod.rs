//! Other processes.

#[cfg(target_os = "linux")]
pub(crate) mod stat;
#[cfg(not(target_os = "macos"))]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
mod system;
#[cfg(target_os = "macos")]
use crate::macos as system;

use std::ops::Range;

use xprof_core::{Pid, Tid};

pub use system::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub pid: Pid,
    pub parent: Pid,
    /// Cut to [`NAME_BYTES`], unless it is the kernel's own.
    pub name: Vec<u8>,
    pub is_kernel: bool,
}

/// Memory in which a process may run code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeRegion {
    pub addresses: Range<u64>,
    /// Where it begins in its file.
    pub offset: u64,
    /// Empty if it has no file, or if its file has been deleted.
    pub path: Vec<u8>,
    pub device: (u32, u32),
    /// Zero if it has no file.
    pub inode: u64,
}

/// The command line, or what the process has put in its place.
pub fn title(pid: Pid) -> Option<String> {
    let bytes =
        crate::patience::within(crate::patience::BRIEF, move || system::arguments(pid)).ok()?;
    Some(String::from_utf8_lossy(&bytes).replace('\0', " ").trim_end().into())
}

pub fn is_running(pid: Pid) -> bool {
    let cannot_look =
        || std::fs::File::open("/").is_err_and(|it| crate::machine::is_out_of_files(&it));
    let probed = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.0 as i32), None);
    probed != Err(nix::errno::Errno::ESRCH)
        && status(Tid(pid.0))
            .map_or_else(|| cannot_look() && probed.is_ok(), |status| !status.exited)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sleeper::{Sleeper, eventually};

    #[test]
    fn a_child_is_listed_until_it_is_a_zombie() {
        let sleeper = Sleeper::start();
        let pid = sleeper.pid();
        let listed = || all().into_iter().find(|listed| listed.pid == pid);
        let parent = Pid(std::process::id());
        assert_eq!(listed(), Some(Listed { pid, parent, name: b"sleep".into(), is_kernel: false }));
        sleeper.signal(libc::SIGKILL);
        eventually(|| !is_running(pid));
        assert_eq!(listed(), None);
    }
}
