//! Shows a child process one folder in place of another.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid, write};

/// The mount is in a namespace of the child's own. Where the kernel refuses one, the child sees
/// `place` as it is.
pub fn show_instead(command: &mut Command, folder: &Path, place: &'static CStr) {
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return };
    let same = |id: u32| format!("{id} {id} 1");
    let maps = [
        (c"/proc/self/setgroups", "deny".into()),
        (c"/proc/self/uid_map", same(geteuid().as_raw())),
        (c"/proc/self/gid_map", same(getegid().as_raw())),
    ];
    let disguise = move || -> nix::Result<()> {
        if unshare(CloneFlags::CLONE_NEWNS).is_err() {
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
            for (file, text) in &maps {
                write(open(*file, OFlag::O_WRONLY, Mode::empty())?, text.as_bytes())?;
            }
        }
        let none = None::<&CStr>;
        mount(none, c"/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)?;
        mount(Some(&*folder), place, none, MsFlags::MS_BIND, none)
    };
    // SAFETY: `disguise` makes system calls only, and neither allocates nor locks.
    unsafe { command.pre_exec(move || disguise().or(Ok(()))) };
}
