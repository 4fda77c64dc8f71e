//! Tells when all processes of the target's tree have ended.
//!
//! A scan of them is slow, so xprof watches one that the last scan found, and scans again when that has gone.

use std::os::fd::AsRawFd;
use std::time::Duration;

use xprof_core::Pid;
use xprof_host::process;

use super::EbpfCapture;
use crate::sys;

impl EbpfCapture {
    /// The end of a launched command is its launcher's to see.
    pub(super) fn needs_survivor(&self) -> bool {
        self.survivor.is_none() && self.request.target.tree.as_ref().is_some_and(|tree| !tree.held)
    }

    /// Returns early if the survivor exits.
    pub(super) fn await_news(&mut self, timeout: Duration) {
        let survivor = self.survivor.as_ref().map(AsRawFd::as_raw_fd);
        if sys::wait_for_input(survivor.into_iter().chain([self.inbox.news.as_raw_fd()]), timeout) {
            self.inbox.news.wait(Duration::ZERO);
            self.survivor.take_if(|it| sys::wait_for_input([it.as_raw_fd()], Duration::ZERO));
        }
    }

    /// A process that forks and exits can slip past a scan, so a scan counts only if none has joined meanwhile.
    pub(super) fn tree_has_ended(&mut self) -> bool {
        if !self.needs_survivor() {
            return false;
        }
        let control = &self.inbox.unwinder.control;
        let (joined, mut running) = (control.joined(), None);
        let scan = self.tables.members.scan(|_, member| {
            let is_other = member.pid != std::process::id();
            running = Some(Pid(member.pid)).filter(|&pid| is_other && process::is_running(pid));
            running.is_none()
        });
        self.survivor = running.and_then(|pid| sys::pidfd(pid).ok());
        scan.is_ok() && running.is_none() && control.joined() == joined
    }
}
