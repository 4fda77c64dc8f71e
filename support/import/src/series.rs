//! The sums of one event or map. Two series are never added.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use xprof_core::{
    Detail, Failure, Flawed, Hold, LossKind, Nanos, ProfileBuilder, Quantity, SampleId, Scale,
    SingleWait, Source, Span, StackId, Tally, ThreadId, Timeline, Wait, counted,
};

use crate::InputUnit;
use crate::amount::Amount;

const SAMPLES: &str = "samples";

/// What a capture says that its numbers are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unit {
    Unstated,
    Samples,
    Named(String),
    /// One is `each` long. The report's weights count `shown`.
    Time {
        each: Nanos,
        shown: Nanos,
    },
}

impl Unit {
    /// Nanoseconds that xprof has worked out, which it shows as it does its own.
    pub const MEASURED: Self = Self::Time { each: Nanos(1), shown: Nanos(1000) };

    /// From a word such as `us`.
    pub fn of_time(word: &str) -> Option<Self> {
        let each = Nanos(match word {
            "ns" | "nsec" | "nsecs" => 1,
            "us" | "usec" | "usecs" => 1_000,
            "ms" | "msec" | "msecs" => 1_000_000,
            _ => return None,
        });
        Some(Self::Time { each, shown: each })
    }
}

/// Of several series, the main one is that of the highest rank with the most records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Aside,
    Ordinary,
    /// A trace of locks has context switches only to tell the threads by.
    Locks,
}

#[derive(Default)]
struct Sum {
    amount: Amount,
    tally: Tally,
}

pub struct Series {
    pub name: String,
    /// `--event` may call it by these too.
    pub aliases: &'static [&'static str],
    pub quantity: Quantity,
    pub unit: Unit,
    pub rank: Rank,
    pub records: u64,
    /// Whether its records say when they happened.
    pub is_timed: bool,
    /// Whether its reader has applied `--input-unit` already.
    pub is_declared: bool,
    pub notices: Vec<String>,
    pub losses: Vec<(LossKind, u64)>,
    sums: IndexMap<Flawed, Sum, RandomState>,
    holds: IndexMap<(String, ThreadId, StackId), Tally, RandomState>,
    /// By their positions in `sums` and in `holds`.
    wait_times: Timeline<usize>,
    hold_times: Timeline<usize>,
    /// How many were offered to `wait_times`.
    waits: u64,
}

impl Series {
    pub fn new(name: &str, quantity: Quantity, unit: Unit) -> Self {
        Self {
            name: name.into(),
            aliases: &[],
            quantity,
            unit,
            rank: Rank::Ordinary,
            records: 0,
            is_timed: false,
            is_declared: false,
            notices: Vec::new(),
            losses: Vec::new(),
            sums: IndexMap::default(),
            holds: IndexMap::default(),
            wait_times: Timeline::default(),
            hold_times: Timeline::default(),
            waits: 0,
        }
    }

    #[must_use]
    pub fn aside(self) -> Self {
        Self { rank: Rank::Aside, ..self }
    }

    /// How many different sums it has.
    pub fn size(&self) -> usize {
        self.sums.len() + self.holds.len()
    }

    pub fn add(&mut self, subject: Flawed, count: u64, amount: Amount) {
        let sum = self.sums.entry(subject).or_default();
        sum.amount = sum.amount.plus(amount);
        sum.tally.count = sum.tally.count.saturating_add(count);
    }

    pub fn add_wait(&mut self, subject: Flawed, Span(start, length): Span) {
        let entry = self.sums.entry(subject);
        self.wait_times.add(Wait { length, start, account: entry.index() });
        self.waits += 1;
        let sum = entry.or_default();
        sum.amount = sum.amount.plus(Amount::whole(length.0));
        sum.tally.merge(&Tally::of(length));
    }

    pub fn add_hold(&mut self, holder: (String, ThreadId, StackId), Span(start, length): Span) {
        let entry = self.holds.entry(holder);
        self.hold_times.add(Wait { length, start, account: entry.index() });
        entry.or_default().merge(&Tally::of(length));
    }

    /// What the user says counts where the capture says less.
    pub fn declare(&mut self, declared: Option<InputUnit>) {
        let time = |each| Unit::Time { each, shown: Nanos(1000) };
        self.unit = match (declared, &self.unit) {
            _ if self.is_declared => return,
            (None, Unit::Unstated) => {
                return self.notices.push(
                    "The capture does not state its unit, so its numbers are unchanged. \
                     --input-unit declares one."
                        .into(),
                );
            }
            (None, _) | (Some(InputUnit::Samples { hz: None }), Unit::Samples) => return,
            (Some(InputUnit::Time(each)), Unit::Unstated) => time(each),
            (Some(InputUnit::Samples { hz }), Unit::Unstated | Unit::Samples) => {
                for sum in self.sums.values_mut() {
                    sum.tally.count = sum.amount.scaled(0).unwrap_or(u64::MAX);
                }
                if hz.is_some() && self.quantity == Quantity::Unstated {
                    self.quantity = Quantity::OnCpu;
                }
                hz.map_or(Unit::Samples, |hz| time(Nanos::period(hz)))
            }
            (Some(InputUnit::Wall { .. }), _) => {
                let notice = "An --input-unit of two parts is only for DTrace's oncpu and offcpu, so it does not apply.";
                return self.notices.push(notice.into());
            }
            (Some(_), _) => {
                return self
                    .notices
                    .push("The capture states its unit, so --input-unit does not apply.".into());
            }
        };
    }

    fn scale(&mut self) -> Result<Scale, Failure> {
        if let Unit::Time { each, .. } = self.unit {
            self.sums.values_mut().for_each(|sum| sum.amount = sum.amount.times(each.0));
        }
        let amounts = || self.sums.values().map(|sum| sum.amount);
        let total = amounts().fold(Amount::default(), Amount::plus);
        let needed = amounts().map(Amount::decimals).max().unwrap_or(0);
        let decimals = (0..=needed).rfind(|&decimals| total.scaled(decimals).is_some());
        let decimals = decimals.ok_or_else(|| {
            let cause = format!("its total is above the limit of {}", i64::MAX);
            Failure::new(cause, "look for a timestamp or a negative number among its weights")
        })?;
        let unit = match &self.unit {
            Unit::Time { shown, .. } => return Ok(Scale::Time { unit_ns: shown.0 }),
            Unit::Unstated => None,
            Unit::Samples => Some(SAMPLES.into()),
            Unit::Named(name) => Some(name.clone()),
        };
        if decimals < needed {
            let kept = counted(decimals.into(), "decimal", "decimals");
            self.notices.push(format!("Weights are rounded to {kept} to fit the total."));
        }
        Ok(Scale::Numbers { unit, decimals })
    }

    pub fn enter(mut self, profile: &mut ProfileBuilder) -> Result<(Source, Detail), Failure> {
        let scale = self.scale()?;
        let blame = self.sums.keys().any(|(subject, _)| subject.context.waker.is_some());
        let timeline = self.waits > 0 || !self.holds.is_empty();
        let enter = |(subject, Sum { amount, tally }): (Flawed, Sum)| {
            let total_ns = Nanos(amount.scaled(scale.decimals()).unwrap_or(u64::MAX));
            profile.add(subject, &Tally { total_ns, ..tally })
        };
        let ids: Vec<SampleId> = self.sums.into_iter().map(enter).collect();
        for Wait { length, start, account } in self.wait_times.into_waits() {
            profile.add_to_timeline(SingleWait(ids[account], start, length));
            self.waits -= 1;
        }
        profile.lose(LossKind::NotInTimeline, self.waits, Nanos::ZERO);
        let hold =
            |((lock, thread, stack), tally)| Hold { lock, thread, stack, tally, spans: Vec::new() };
        let mut holds: Vec<Hold> = self.holds.into_iter().map(hold).collect();
        for Wait { length, start, account } in self.hold_times.into_waits() {
            holds[account].spans.push(Span(start, length));
        }
        for mut hold in holds {
            hold.spans.sort_unstable();
            profile.add_hold(hold);
        }
        self.losses.into_iter().for_each(|(kind, count)| profile.lose(kind, count, Nanos::ZERO));
        self.notices.into_iter().for_each(|notice| profile.notice(notice));
        let source = Source::Import { quantity: self.quantity, scale };
        Ok((source, Detail { blame, timeline, ..Detail::default() }))
    }
}
