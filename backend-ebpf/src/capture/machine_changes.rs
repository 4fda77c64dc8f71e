//! Changes for which the kernel has no tracepoint, so that xprof has to look now and then.

use xprof_core::{Failure, Nanos};
use xprof_host::machine;

use super::EbpfCapture;
use super::budget::PAUSE_FACTOR;
use crate::hooks;
use crate::probes::failure;
use crate::sideband::Buffer;

impl EbpfCapture {
    pub(super) fn sample(&mut self, cpus: &[u32]) -> Result<(), Failure> {
        let Some(period) = self.request.plan.period() else { return Ok(()) };
        cpus.iter().try_for_each(|&cpu| self.probes.sample(cpu, period))
    }

    pub(super) fn follow_hook_requests(&mut self) {
        if let Err(Failure { cause, .. }) =
            hooks::attach_requested(&mut self.probes, &self.inbox.unwinder.control)
        {
            self.notice(format!(
                "Throttling, or the far ends of pipes, may be missing: xprof {cause}."
            ));
        }
    }

    /// A CPU's perf events end for good when it goes offline.
    pub(super) fn follow_cpus(&mut self) {
        let Some(online) = machine::online_cpus().ok().filter(|it| *it != self.cpus) else {
            return;
        };
        let before = std::mem::replace(&mut self.cpus, online);
        let new = Vec::from_iter(self.cpus.iter().copied().filter(|cpu| !before.contains(cpu)));
        let opened = Buffer::open_on(&new).map_err(failure("follow the mappings on a new CPU"));
        let followed =
            opened.map(|buffers| self.inbox.drained.change_sideband(&self.cpus, buffers));
        if let Err(Failure { cause, .. }) = followed.and(self.sample(&new)) {
            self.notice(format!("A CPU came online, and xprof {cause}."));
        }
        if !new.is_empty() {
            self.inbox.unwinder.forget_mappings();
        }
    }

    /// The version 1 freezer marks a sleeping thread as frozen without waking it.
    pub(super) fn follow_freezer(&mut self, now: Nanos) {
        if now < self.next_freezer_sweep {
            return;
        }
        self.inbox.unwinder.control.begin_freezer_sweep(now);
        if !self.has_freezers {
            return;
        }
        let used = machine::own_thread_time();
        if let Err(Failure { cause, .. }) = self.sweep("xprof_freezer") {
            self.notice(format!("Frozen threads may count as asleep: xprof {cause}."));
        }
        self.next_freezer_sweep = now + Nanos((machine::own_thread_time() - used).0 * PAUSE_FACTOR);
    }
}
