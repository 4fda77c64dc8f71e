//! On macOS xprof reads reports and traces nothing, so it knows no other process. This stands in
//! for each module's `system`.

use std::io;
use std::path::PathBuf;

use xprof_core::{Pid, Tid};

use crate::binary::Identity;
use crate::process::Listed;
use crate::waiting::Waiting;

pub const NAME_BYTES: usize = libc::MAXCOMLEN;

pub struct Status {
    pub pid: Pid,
    pub exited: bool,
}

pub fn status(_: Tid) -> Option<Status> {
    None
}

pub fn all() -> Vec<Listed> {
    Vec::new()
}

pub(crate) fn arguments(_: Pid) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn processes() -> impl Iterator<Item = Pid> {
    std::iter::empty()
}

pub(crate) fn processes_named(_: &[u8]) -> impl Iterator<Item = Pid> {
    processes()
}

pub(crate) fn executable(_: Pid) -> Option<(PathBuf, PathBuf)> {
    None
}

pub(crate) fn identity_of_running(_: Pid) -> io::Result<Identity> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn threads_of(_: Pid) -> Vec<Waiting> {
    Vec::new()
}

pub fn cpu_count() -> Option<u32> {
    None
}
