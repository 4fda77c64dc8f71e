//! From the kernel's maps to a complete ledger, at the end of the window or of an interval.

use std::io;

use xprof_core::{
    Cost, LossKind, Nanos, Plan, ProbeCost, Request, Run, Source, TimeRange, Walks, Window,
};
use xprof_host::machine;

use super::EbpfCapture;
use crate::Ids;
use crate::abi::{counters, history, key, thread};
use crate::control::Span;
use crate::inbox::Inbox;
use crate::ledger::Ledger;
use crate::namer::Closing;

/// With the settings, and nothing measured.
pub(super) fn blank_run(request: &Request) -> Run {
    Run {
        target: request.target.to_string(),
        backend: crate::NAME.into(),
        host: request.host.clone(),
        ..Run::new(Source::Plan(request.plan.clone()), request.detail)
    }
}

impl EbpfCapture {
    /// Moves the totals whose keys `are_over` from the maps to the ledger. Nothing may add to those any more.
    /// The ids in the other keys are added to `held`.
    pub(super) fn move_totals(
        &mut self,
        are_over: impl Fn(&key) -> bool,
        held: &mut Ids,
    ) -> io::Result<()> {
        let Self { tables, inbox: Inbox { ledger, glossary, .. }, .. } = self;
        let mut moves = |key: &key| {
            let is_over = are_over(key);
            held.extend(key.ids().into_iter().filter(|_| !is_over));
            is_over
        };
        tables.waits.drain(&mut moves, |key, it| ledger.add_waits(glossary.account(key), it))?;
        for (key, totals) in tables.hot.take(&mut moves) {
            ledger.add_waits(glossary.account(&key), &totals);
        }
        tables
            .counts
            .drain(&mut moves, |key, &count| ledger.add_count(glossary.account(key), count))
    }

    /// What has been counted since the last report.
    pub(super) fn news(&self, counters: &counters) -> counters {
        counters.combine(&self.counted, u64::wrapping_sub)
    }

    /// Notes whether single waits have been lost since the last call.
    pub(super) fn note_gap(&mut self, counters: &counters, now: Nanos) {
        let (unsent, from) = std::mem::replace(&mut self.unsent, (counters.unsent, now));
        self.inbox
            .ledger
            .gaps
            .extend((counters.unsent != unsent).then_some(TimeRange { from, to: machine::now() }));
    }

    /// Ends what `entries` were doing at `end`, and has the namer finish the profile.
    pub(super) fn close(
        &mut self,
        end: Nanos,
        mut entries: Vec<thread>,
        mut held: Ids,
        is_last: bool,
    ) {
        let culprits = self.culprits(&mut entries);
        held.extend(culprits.histories.values().flat_map(history::ids));
        let counters = self.tables.counters().inspect_err(|error| self.note_error(error));
        let counters = counters.unwrap_or(self.counted);
        self.note_gap(&counters, end);
        let news = self.news(&counters);
        self.counted = counters;
        let Inbox { ledger, glossary, interval, .. } = &mut self.inbox;
        let mut ledger = std::mem::replace(ledger, Ledger::new(&self.request));
        let (plan, between) = (&self.request.plan, Span { start: interval.seam, end });
        let span = ledger.close_all(&entries, between, self.window, plan, glossary, &culprits);
        drop(entries);
        ledger.add_counters(&news, glossary);

        let (stacks_ns, start_unix_us) =
            (Nanos(news.stacks.ns), machine::unix_time(span.start).0 / 1000);
        let timing_ns = Nanos(news.work.ns) - stacks_ns + self.entry_costs.take(&news);
        let run = Run {
            window: Window {
                start_unix_us,
                start_ns: span.start,
                length_ns: span.end - span.start,
            },
            walks: Walks { in_kernel: news.walked, copied: news.copied, hopped: news.hopped },
            cost: Some(Cost {
                probes: Some(ProbeCost { stacks_ns, timing_ns }),
                target_ns: plan
                    .times_waits()
                    .then_some(Nanos(news.target_ns) + ledger.still_running),
                ..Cost::default()
            }),
            ..self.blank.clone()
        };
        let (counts, notices) = (self.take_losses(&news), self.take_notices());
        self.hand_over(
            ledger,
            held,
            Some(Closing { run, start: span.start, counts, notices, is_last }),
        );
    }

    fn take_losses(&mut self, news: &counters) -> Vec<(LossKind, u64)> {
        let skipped = self.probes.skipped_runs();
        let skipped = skipped.saturating_sub(std::mem::replace(&mut self.skipped_runs, skipped));
        vec![
            (LossKind::Unfinished, news.unfinished),
            (LossKind::MissedProbe, skipped),
            (LossKind::Untracked, news.untracked),
            (LossKind::MappingsLost, std::mem::take(&mut self.inbox.unwinder.sideband.lost)),
            (LossKind::UnseenAccept, std::mem::take(&mut self.unseen_accepts)),
        ]
    }

    fn take_notices(&mut self) -> Vec<String> {
        if self.inbox.unwinder.control.had_wrong_hops() {
            self.notice(
                "A few kernel stacks may be wrong: xprof's shortcut for them failed a check, and \
                 was dropped. Please report this.",
            );
        }
        self.inbox.servers.notices().into_iter().for_each(|notice| self.notice(notice));
        self.inbox.unwinder.runtimes.notices.clone().into_iter().for_each(|it| self.notice(it));
        let has_listener = self.inbox.listeners.sockets.values().any(|socket| socket.is_wanted);
        if matches!(self.request.plan, Plan::AcceptLatency { .. }) && !has_listener {
            self.notice(
                "The target had no listening socket of the kind asked for; ss -lnp lists them.",
            );
        }
        std::mem::replace(&mut self.notices, self.standing_notices.clone())
    }
}
