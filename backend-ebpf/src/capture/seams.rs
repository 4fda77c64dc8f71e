//! User space's part in `--every`: see `bpf/seams.h`.

use std::io;

use xprof_core::Nanos;
use xprof_host::machine;

use super::EbpfCapture;
use crate::interval::AtSeam;
use crate::{abi, sys};

/// The probes must know of a seam before it comes, even if xprof is preempted as it sets one.
const LEAD: Nanos = Nanos(20_000_000);

impl EbpfCapture {
    /// At the next multiple of `--every` that the probes can still learn of in time.
    pub(super) fn plan_seam(&mut self) {
        let Some(every) = self.request.every.filter(|&every| every > Nanos::ZERO) else { return };
        let Self { inbox, window, .. } = self;
        let (control, is_odd) = (&inbox.unwinder.control, !inbox.interval.is_odd);
        let passed = (machine::now() - window.start + LEAD).0 / every.0;
        let seam = window.start + Nanos(every.0.saturating_mul(passed + 1));
        control.set_seam(is_odd, seam);
        inbox.interval.end = seam;
    }

    /// Ends the interval, if its time has come before the window's.
    pub(super) fn cut_if_due(&mut self) {
        let seam = self.inbox.interval.end;
        if seam > machine::now() || seam >= self.window.end {
            return;
        }
        self.revisit_all();
        sys::wait_for_running_probes();
        let at_seam =
            self.read_seam(seam).inspect_err(|error| self.note_error(error)).unwrap_or_default();
        let profile = self.close(seam, &at_seam.entries()).name(
            &self.request,
            &self.functions,
            &mut self.inbox,
            &|| false,
        );
        self.intervals.push(profile);
        self.inbox.begin_interval(&at_seam.held, &self.tables.threads);
        self.tables.forget_seen();
        self.plan_seam();
    }

    /// Also brings the ledger up to the seam, apart from what the entries hold.
    fn read_seam(&mut self, seam: Nanos) -> io::Result<AtSeam> {
        let mut at_seam = AtSeam::new(seam);
        self.tables.threads.for_each(|&task, entry| at_seam.add_live(task, entry))?;
        for table in &self.tables.crossings {
            table.drain(|_| true, |crossing, entry| at_seam.add_crossing(crossing, entry))?;
        }
        self.tables.listeners.for_each(|_, listener| at_seam.add_listener(listener))?;
        self.inbox.read_backlog(&mut self.tables);
        let is_odd = self.inbox.interval.is_odd;
        self.move_totals(|key| abi::is_odd(key.thread) == is_odd)?;
        Ok(at_seam)
    }
}
