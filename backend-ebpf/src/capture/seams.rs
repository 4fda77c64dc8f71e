//! User space's part in `--every`: see `bpf/accounting/seams.h`.

use std::io;

use xprof_core::Nanos;
use xprof_host::machine;

use super::EbpfCapture;
use crate::interval::AtSeam;
use crate::{abi, sys};

/// The probes must know of a seam before it comes, even if xprof is preempted as it sets one.
const LEAD: Nanos = Nanos(20_000_000);
/// An interval waits for its stacks' loads for a quarter of its length, and no longer than this.
const SETTLE_FOR: Nanos = Nanos(1_000_000_000);

impl EbpfCapture {
    /// Ends an interval at the next multiple of `--every` that the probes can still learn of in time.
    pub(super) fn plan_seam(&self, interval_is_odd: bool) -> Nanos {
        let Some(every) = self.request.every.filter(|&every| every > Nanos::ZERO) else {
            return Nanos::MAX;
        };
        let passed = (machine::now() - self.window.start + LEAD).0 / every.0;
        let seam = self.window.start + Nanos(every.0.saturating_mul(passed + 1));
        self.inbox.unwinder.control.set_seam(!interval_is_odd, seam);
        seam
    }

    /// Ends the interval, if its time has come before the window's. Says whether it has.
    pub(super) fn cut_if_due(&mut self) -> bool {
        let seam = self.inbox.interval.end;
        if seam > machine::now() || seam >= self.window.end {
            return false;
        }
        let patience = Nanos(self.request.every.unwrap_or_default().0 / 4).min(SETTLE_FOR);
        self.order_last_look();
        self.read_run_queues();
        self.take_last_look(seam, patience, &|| false);
        self.revisit_all();
        self.retake_if_due(true).unwrap_or_else(|error| self.note_error(&error));
        self.inbox.settle(&self.tables.threads, patience, &|| false);
        sys::wait_for_running_probes();
        let at_seam =
            self.read_seam(seam).inspect_err(|error| self.note_error(error)).unwrap_or_default();
        // What follows takes long, and reads no record.
        let next = self.plan_seam(!self.inbox.interval.is_odd);
        self.close(seam, at_seam.entries(), at_seam.held.clone(), false);
        self.reset_quotas().unwrap_or_else(|error| self.note_error(&error));
        self.inbox.listeners.renew(&at_seam.held);
        self.inbox.interval.advance();
        self.inbox.take_early(&self.tables.threads);
        self.inbox.interval.end = next;
        true
    }

    /// Each interval has its own share of objects with names.
    fn reset_quotas(&self) -> io::Result<()> {
        self.inbox.unwinder.control.reset_quotas();
        self.tables.named.drain(|_| true, |_, _| {})
    }

    /// Also brings the ledger up to the seam, apart from what the entries hold.
    fn read_seam(&mut self, seam: Nanos) -> io::Result<AtSeam> {
        self.end_goroutines(self.inbox.interval.seam)?;
        let mut at_seam = AtSeam::new(seam);
        self.tables.threads.for_each(|&task, entry| at_seam.add_live(task, entry))?;
        for table in &self.tables.crossings {
            table.drain(|_| true, |crossing, entry| at_seam.add_crossing(crossing, entry))?;
        }
        self.tables.listeners.for_each(|_, listener| at_seam.add_listener(listener))?;
        self.inbox.read_backlog(&self.tables.threads);
        let is_odd = self.inbox.interval.is_odd;
        self.move_totals(|key| abi::is_odd(key.thread) == is_odd, &mut at_seam.held)?;
        Ok(at_seam)
    }
}
