//! The person behind sudo, who owns the output and whom a launched command runs as.

use std::ffi::{CStr, CString};
use std::path::PathBuf;

use nix::unistd::{Gid, Uid, User, geteuid};

#[derive(Clone, Debug)]
pub struct Invoker {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// The name and home, if the user database has them.
    pub account: Option<(String, PathBuf)>,
}

pub fn is_root() -> bool {
    geteuid().is_root()
}

/// None unless this process is root by way of sudo.
pub fn invoker() -> Option<Invoker> {
    let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let uid = number("SUDO_UID").filter(|&uid| uid != 0 && is_root())?;
    let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
    let gid = number("SUDO_GID").or(user.as_ref().map(|user| user.gid.as_raw())).unwrap_or(uid);
    let name = user.as_ref().and_then(|user| CString::new(user.name.as_str()).ok());
    let groups = name.and_then(|name| groups_of(&name, Gid::from_raw(gid)));
    let groups = groups.map_or(vec![gid], |groups| groups.into_iter().map(Gid::as_raw).collect());
    Some(Invoker { uid, gid, groups, account: user.map(|user| (user.name, user.dir)) })
}

#[cfg(not(target_os = "macos"))]
fn groups_of(name: &CStr, gid: Gid) -> Option<Vec<Gid>> {
    nix::unistd::getgrouplist(name, gid).ok()
}

#[cfg(target_os = "macos")]
fn groups_of(_: &CStr, _: Gid) -> Option<Vec<Gid>> {
    None
}

/// The home folder of the effective user, whatever the environment says.
pub fn own_home() -> Option<std::path::PathBuf> {
    Some(nix::unistd::User::from_uid(nix::unistd::geteuid()).ok()??.dir)
}

/// The group that an output usually gets: that of the user behind sudo, or else the effective one.
pub fn group_of_new_files() -> u32 {
    invoker().map_or_else(|| nix::unistd::getegid().as_raw(), |invoker| invoker.gid)
}

pub fn own_uid() -> u32 {
    geteuid().as_raw()
}
