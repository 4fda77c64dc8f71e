//! A closed ledger as rows that a test can compare with literals.
//!
//! A row is named `thread;function;what`, with `;--;waker` after it under `--blame`. CPU time has no
//! function, and a loss such as `[unfinished]` has only its name.

use std::collections::BTreeMap;
use std::ops::Range;

use xprof_core::{Label, Tally};
use xprof_names::KernelSymbols;
use xprof_simulator::Machine;
use xprof_symbols::Location;
use xprof_waits::locks::kernel;

use super::reader::Reader;
use crate::abi::{self, counters};
use crate::announced::Ref;
use crate::assemble::{kernel_locks, sampling};
use crate::causes::Lock;
use crate::control::Span;
use crate::glossary::{Account, SKIPPED};
use crate::ledger::{Accounts, Ledger};

/// A count and a time for each name.
pub type Rows = BTreeMap<String, (u64, u64)>;

pub fn add_row(rows: &mut Rows, name: &str, (count, ns): (u64, u64)) {
    if count > 0 || ns > 0 {
        let row = rows.entry(name.into()).or_default();
        *row = (row.0 + count, row.1 + ns);
    }
}

pub struct Report {
    pub span: Range<u64>,
    pub rows: Rows,
    pub tallies: BTreeMap<String, Tally>,
    /// As they were before `--overhead`'s skipped waits were divided, with the log2 of their odds.
    pub drawn: Vec<(String, u16, Tally)>,
    /// Each wait's name, start and length, in the order of their starts.
    pub timeline: Vec<(String, u64, u64)>,
    /// When threads ended.
    pub ends: Vec<u64>,
}

impl Report {
    pub fn new(
        ledger: Ledger,
        span: Span,
        news: &counters,
        reader: &Reader,
        machine: &Machine,
    ) -> Self {
        let names = Names { reader, machine };
        let accounts = ledger.accounts.iter().filter(|it| it.0.state != abi::STATE_ENDED);
        let drawn =
            accounts.map(|(it, tally)| (names.row(it), it.halvings, tally.clone())).collect();
        let mut tallies = BTreeMap::<String, Tally>::new();
        let (ends, accounts): (Accounts, _) =
            ledger.accounts.into_iter().partition(|it| it.0.state == abi::STATE_ENDED);
        let ends = ends.values().map(|it| it.total_ns.0).collect();
        for (account, tally) in sampling::fill_in(accounts) {
            tallies.entry(names.row(&account)).or_default().merge(&tally);
        }
        let mut rows = Rows::new();
        for (name, tally) in &tallies {
            add_row(&mut rows, name, (tally.count, tally.total_ns.0));
        }
        add_row(&mut rows, "[too short]", (ledger.too_short.count, ledger.too_short.total_ns.0));
        add_row(&mut rows, "[unfinished]", (news.unfinished, 0));
        add_row(&mut rows, "[untracked]", (news.untracked, 0));
        let waits = ledger.waits.into_iter();
        let mut timeline =
            Vec::from_iter(waits.map(|it| (names.row(&it.account), it.start.0, it.length.0)));
        timeline.sort_by_key(|&(_, start, _)| start);
        Self { span: span.start.0..span.end.0, rows, tallies, drawn, timeline, ends }
    }

    /// The report has exactly these rows, each given as its name, count and time.
    #[track_caller]
    pub fn assert_rows(&self, expected: &[(&str, u64, u64)]) {
        // "#a0" stands for this run's id of the kernel lock at 0xa0.
        let id = xprof_waits::locks::kernel::anonymous(0xa0);
        let expected =
            expected.iter().map(|&(name, count, ns)| (name.replace("#a0", &id), (count, ns)));
        assert_eq!(self.rows, Rows::from_iter(expected));
    }

    #[track_caller]
    pub fn assert_timeline(&self, expected: &[(&str, u64, u64)]) {
        let waits = self.timeline.iter().map(|(name, start, ns)| (name.as_str(), *start, *ns));
        assert_eq!(Vec::from_iter(waits), expected);
    }
}

struct Names<'a> {
    reader: &'a Reader,
    machine: &'a Machine,
}

impl Names<'_> {
    fn row(&self, account: &Account) -> String {
        let thread =
            self.reader.glossary.threads.get(account.thread).map_or("?", |thread| &thread.name);
        if account.state == abi::STATE_CPU_TIME {
            return format!("{thread};cpu");
        }
        let row = format!("{thread};{};{}", self.function(account.user_stack), self.what(account));
        match self.reader.glossary.wakers.get(account.waker) {
            Some(waker) => match &waker.party {
                Some(party) if party.thread.is_none() => format!("{row};--;{}", party.process),
                Some(party) => {
                    format!("{row};--;{};{}", party.process, self.function(waker.user_stack))
                }
                None => format!("{row};--;[interrupt]"),
            },
            None => match account.waker {
                Ref::None => row,
                Ref::Pending(id @ 1..=3) => {
                    format!("{row};--;{}", ["[unknown]", "[throttled]", "[idle]"][id as usize - 1])
                }
                _ => format!("{row};--;[lost]"),
            },
        }
    }

    fn function(&self, stack: Ref) -> &'static str {
        let stacks = &self.reader.glossary.stacks;
        let Some(known) = stacks.announced.get(stack) else {
            return match stack {
                Ref::None => "[no stack]",
                SKIPPED => "[skipped]",
                _ => "[lost]",
            };
        };
        let function = |&at: &u32| match stacks.locations[at as usize] {
            Location::File { offset, .. } => self.machine.function_at(offset),
            _ => None,
        };
        known.frames.iter().find_map(function).unwrap_or("[truncated]")
    }

    fn what(&self, account: &Account) -> String {
        let on_queue = |verb| {
            let socket = self.reader.listeners.sockets.get(&account.listener);
            format!("{verb} {}", socket.map_or("?", |socket| &socket.name))
        };
        match account.state {
            abi::STATE_ON_CPU => "sample".into(),
            abi::STATE_LOCK => self.lock(account.cause),
            abi::STATE_ACCEPTED => on_queue("accepted"),
            abi::STATE_ACCEPTED_OLD => on_queue("accepted old"),
            abi::STATE_UNACCEPTED => on_queue("unaccepted"),
            abi::STATE_UNACCEPTED_OLD => on_queue("unaccepted old"),
            abi::STATE_ARRIVED_UNSEEN => on_queue("arrived unseen"),
            state => match abi::label(state) {
                Label::OffCpu(state) => state.name().into(),
                _ => "unknown".into(),
            },
        }
    }

    /// A wait that began before the trace is `unseen`. In a real trace its stacks say what it was.
    fn lock(&self, cause: Ref) -> String {
        match self.reader.glossary.causes.get(cause).and_then(|cause| cause.lock.clone()) {
            Some(Lock::Kernel { flags, lock }) => {
                let words = flags.map_or(("unseen", ""), kernel::words);
                kernel_locks::label(words, lock, &KernelSymbols::default())
            }
            Some(Lock::Futex(futex)) => format!("futex {:#x}", futex.word.unwrap().address),
            Some(Lock::Function(_)) => "call".into(),
            Some(Lock::Named(name)) => name,
            Some(Lock::File(..) | Lock::Nap | Lock::OfRuntime(_) | Lock::Goroutine(_)) | None => {
                "lock ?".into()
            }
        }
    }
}
