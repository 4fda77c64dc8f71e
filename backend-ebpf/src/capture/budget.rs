//! User space's part in `--overhead`: fetching the stacks of skipped waits that prove long.

use xprof_core::{Failure, Nanos};
use xprof_host::machine;

use super::EbpfCapture;

/// A sweep visits every thread of the machine, so it is followed by a pause this many times as long.
pub(super) const PAUSE_FACTOR: u64 = 100;

/// The age at which a wait is revisited. Where a wait gets its stacks as it ends, that is only in case it does not.
const AGE: Nanos = Nanos(5_000_000);
const AGE_WITH_RESUME: Nanos = Nanos(100_000_000);

#[derive(Default)]
pub struct Revisits {
    age: Nanos,
    /// When the last skipped wait that is known of will be old enough.
    ripe_at: Option<Nanos>,
    not_before: Nanos,
}

impl EbpfCapture {
    pub(super) fn arm_budget(&mut self) -> Result<(), Failure> {
        if self.probes.hook("xprof_resume", "sched_exit_tp").is_ok() {
            self.inbox.unwinder.control.hook_resume();
            self.revisits.age = AGE_WITH_RESUME;
        } else {
            self.revisits.age = AGE;
            self.notice(
                "Before Linux 6.16, a long wait where short ones are frequent is sure of its own \
                 stacks under --overhead only if it lasts about 50 ms.",
            );
        }
        self.inbox.unwinder.control.set_revisit_after(self.revisits.age);
        if !self.functions.is_empty() {
            self.notice("--overhead does not apply to the calls that --function times.");
        }
        self.probes.prepare(("xprof_revisit", "task"))
    }

    /// Whether the probes keep the stacks of waits, which xprof_revisit can replace.
    pub(super) fn can_revisit(&self) -> bool {
        self.request.plan.times_waits()
    }

    pub(super) fn revisit_if_due(&mut self, now: Nanos) {
        if self.inbox.unwinder.control.take_skipped() {
            self.revisits.ripe_at = Some(machine::now() + self.revisits.age);
        }
        if self.revisits.ripe_at.is_none() || now < self.revisits.not_before {
            return;
        }
        self.revisits.ripe_at.take_if(|ripe_at| *ripe_at <= now);
        let used = machine::own_thread_time();
        self.revisit();
        let pause = Nanos((machine::own_thread_time() - used).0 * PAUSE_FACTOR);
        self.revisits.not_before = now + pause.max(self.revisits.age);
    }

    /// As an interval or the window ends, however young the waits are.
    pub(super) fn revisit_all(&mut self) {
        if self.request.detail.budget.is_some() {
            self.inbox.unwinder.control.set_revisit_after(Nanos::ZERO);
            self.revisit();
            self.inbox.unwinder.control.set_revisit_after(self.revisits.age);
        }
    }

    /// False if it failed.
    pub(super) fn revisit(&mut self) -> bool {
        let swept = self.sweep("xprof_revisit");
        if let Err(Failure { cause, .. }) = &swept {
            self.notice(format!("Long waits may lack their own stacks: xprof {cause}."));
        }
        swept.is_ok()
    }
}
