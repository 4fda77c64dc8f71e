//! From the kernel's maps to a profile, at the end of the window or of an interval.

use std::io;

use xprof_core::{
    Cost, LossKind, Nanos, Plan, ProbeCost, Profile, ProfileBuilder, Request, Run, Source, Walks,
    Window,
};
use xprof_host::machine;
use xprof_symbols::functions::Function;

use super::EbpfCapture;
use crate::abi::{self, counters, key, thread};
use crate::assemble::{Captured, assemble, sampling};
use crate::control::Span;
use crate::inbox::Inbox;
use crate::ledger::Ledger;

impl EbpfCapture {
    /// Moves the totals whose keys `are_over` from the maps to the ledger. Nothing may add to those any more.
    pub(super) fn move_totals(&mut self, are_over: impl Fn(&key) -> bool) -> io::Result<()> {
        let Self { tables, inbox: Inbox { ledger, glossary, .. }, .. } = self;
        for (key, totals) in tables.hot.take(&are_over) {
            ledger.add_waits(glossary.account(&key), &totals);
        }
        tables
            .waits
            .drain(&are_over, |key, totals| ledger.add_waits(glossary.account(key), totals))?;
        tables.counts.drain(&are_over, |key, &count| ledger.add_count(glossary.account(key), count))
    }

    /// What has been counted since the last report.
    pub(super) fn news(&self, counters: &counters) -> counters {
        counters.combine(&self.counted, u64::wrapping_sub)
    }

    /// Ends what `entries` were doing at `end`, which completes the ledger.
    pub(super) fn close(&mut self, end: Nanos, entries: &[thread]) -> Closed {
        let Inbox { ledger, glossary, interval, .. } = &mut self.inbox;
        let (plan, between) = (&self.request.plan, Span { start: interval.seam, end });
        let span = ledger.close_all(entries, between, self.window, plan, glossary);
        let counters = self.tables.counters().inspect_err(|error| self.note_error(error));
        let counters = counters.unwrap_or(self.counted);
        let news = self.news(&counters);
        self.counted = counters;
        self.add_losses(&news);

        let profile = std::mem::replace(&mut self.profile, self.standing.clone());
        let ledger = std::mem::replace(&mut self.inbox.ledger, Ledger::new(self.request.detail));
        Closed { span, ledger, news, profile }
    }

    fn add_losses(&mut self, news: &abi::counters) {
        let Self { inbox, profile, .. } = self;
        inbox.ledger.add_counters(news, &mut inbox.glossary);
        let skipped = self.probes.skipped_runs();
        let skipped = skipped.saturating_sub(std::mem::replace(&mut self.skipped_runs, skipped));
        for (kind, count) in [
            (LossKind::Unfinished, news.unfinished),
            (LossKind::MissedProbe, skipped),
            (LossKind::Untracked, news.untracked),
            (LossKind::MappingsLost, std::mem::take(&mut inbox.unwinder.sideband.lost)),
        ] {
            profile.lose(kind, count, Nanos::ZERO);
        }
        if inbox.unwinder.control.had_wrong_hops() {
            profile.notice(
                "A few kernel stacks may be wrong: xprof's shortcut for them failed a check, and \
                 was dropped. Please report this.",
            );
        }
        inbox.servers.notices().into_iter().for_each(|notice| profile.notice(notice));
    }
}

/// An interval, or the whole window, that only lacks names.
pub(super) struct Closed {
    span: Span,
    ledger: Ledger,
    news: counters,
    profile: ProfileBuilder,
}

impl Closed {
    pub(super) fn name(
        self,
        request: &Request,
        functions: &[Function],
        inbox: &mut Inbox,
        hurry: &dyn Fn() -> bool,
    ) -> Profile {
        let Self { span, ledger, news, mut profile } = self;
        let Inbox { unwinder, kernel_stacks, listeners, glossary, threads, .. } = inbox;
        let sampling = request.detail.budget.map(|it| sampling::describe(&ledger.accounts, it));
        let target_ns = Nanos(news.target_ns) + ledger.still_running;
        let code = &mut unwinder.code;
        let captured =
            Captured { ledger, threads, kernel_stacks, glossary, listeners, code, functions, span };
        assemble(captured, request, &mut profile, hurry);
        let start_unix_us = machine::unix_time(span.start).0 / 1000;
        let mut profile = profile.finish(Run {
            source: Source::Plan(request.plan.clone()),
            detail: request.detail,
            target: request.target.to_string(),
            backend: crate::NAME.into(),
            host: request.host.clone(),
            window: Window { start_unix_us, length_ns: span.end - span.start },
            walks: Walks { in_kernel: news.walked, copied: news.copied, hopped: news.hopped },
            cost: None,
            sampling,
            tags: Default::default(),
        });
        let stacks_ns = Nanos(news.stacks.ns);
        profile.run.cost = Some(Cost {
            probes: Some(ProbeCost { stacks_ns, timing_ns: Nanos(news.work.ns) - stacks_ns }),
            target_ns: match request.plan {
                Plan::OnCpu { .. } => Some(profile.total()),
                _ => request.plan.times_waits().then_some(target_ns),
            },
            ..Cost::default()
        });
        profile
    }
}
