//! The first and last steps of a trace of accept queues.

use xprof_core::Failure;

use super::EbpfCapture;
use crate::probes::failure;
use crate::queue_hooks::{self, Hooks};
use crate::requirements;

impl EbpfCapture {
    pub(super) fn watch_queues(&mut self) -> Result<(), Failure> {
        let hooks = queue_hooks::attach(
            &mut self.probes,
            &self.request.plan,
            &self.inbox.unwinder.control,
        )?;
        if hooks == Hooks::AllCalls {
            self.notice(format!("{}.", requirements::ALL_CALLS_PAY));
        }
        self.queue_hooks = Some(hooks);
        if self.request.detail.blame {
            // This sweep runs only at the end, where the verifier's refusal would cost the recording.
            self.probes.sweep("xprof_last_charges", "task")?;
        }
        self.sweep_over("xprof_listeners", "task_file")
    }

    /// Reports the connections that are still queued. An accept can cut a walk short, so the walks
    /// are repeated while they find more. What is left then has gone from its queue unseen.
    pub(super) fn empty_queues(&mut self) -> Result<(), Failure> {
        let mut left = None;
        while left != Some(0) {
            self.sweep_over("xprof_listeners", "task_file")?;
            let (sockets, mut count) = (&self.inbox.listeners.sockets, 0);
            let is_wanted = |id| sockets.get(&id).is_some_and(|socket| socket.is_wanted);
            self.tables
                .arrivals
                .for_each(|_, arrival| count += u64::from(is_wanted(arrival.listener)))
                .map_err(failure("read the queued connections"))?;
            if left.replace(count).is_some_and(|before| count >= before) {
                self.unseen_accepts = count;
                break;
            }
        }
        if self.request.detail.blame {
            self.sweep("xprof_last_charges")?;
        }
        Ok(())
    }
}
