//! The numbers of trace events, which only tracefs tells.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use crate::sys;

const USUAL_PLACE: &str = "/sys/kernel/tracing";

pub struct Tracefs(OwnedFd);

impl Tracefs {
    /// If it is not mounted, this makes a mount that is attached nowhere and goes with the value.
    pub fn open() -> io::Result<Self> {
        if std::path::Path::new(USUAL_PLACE).join("events").is_dir() {
            return Ok(Self(File::open(USUAL_PLACE)?.into()));
        }
        sys::detached_mount(c"tracefs").map(Self)
    }

    pub fn event_number(&self, group: &str, event: &str) -> io::Result<u64> {
        let path = format!("/proc/self/fd/{}/events/{group}/{event}/id", self.0.as_raw_fd());
        std::fs::read_to_string(path)?.trim().parse().map_err(io::Error::other)
    }
}
