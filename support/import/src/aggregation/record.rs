//! One record of an aggregation, and the series that it belongs to.

use std::hash::{DefaultHasher, Hash, Hasher};

use xprof_core::{Label, Nanos, Quantity};

use super::parts::Parts;
use super::words::{OFF_CPU, ON_CPU, Value};
use crate::InputUnit;
use crate::amount::Amount;
use crate::collector::{Collector, SeriesId, subject};
use crate::pending::Pending;
use crate::series::{Rank, Series, Unit};

#[derive(Default)]
pub struct Record {
    /// The line on which it began.
    pub line: Option<u64>,
    pub stack: Pending,
    /// Of its frames with their offsets, which `stack` drops.
    pub printed: DefaultHasher,
    pub keys: Vec<String>,
    /// The word that opened it.
    pub series: Option<String>,
    /// The one that it stands under.
    pub title: Option<String>,
    /// Given before the stack.
    pub value: Option<Value>,
    /// The events in its histogram so far.
    pub histogram: Option<u64>,
}

pub fn histograms(name: &str) -> Series {
    let mut series = Series::new(name, Quantity::Unstated, Unit::Named("events".into()));
    series.notices.push(
        "A histogram has no sum, so the weights are numbers of events. Aggregate with a sum for times."
            .into(),
    );
    series
}

/// The classic profile prints neither its rate nor the unit of its waits. Without both, the two stay apart.
fn classic(is_on_cpu: bool, into: &mut Collector) -> SeriesId {
    const BOTH: &str = "--input-unit 997hz,ms, with the script's own rate and unit, joins oncpu and offcpu as wall time";
    match into.options.unit {
        Some(InputUnit::Wall { .. }) => {
            return into.series("classic", || {
                let mut series = Series::new("oncpu and offcpu", Quantity::Wall, Unit::MEASURED);
                series.is_declared = true;
                series
            });
        }
        Some(_) if into.options.event.is_none() => into.refuse(
            "it has samples under oncpu and waits under offcpu, and --input-unit is for only one of them".into(),
            &format!("{BOTH}; or choose one with --event"),
        ),
        _ => {}
    }
    let (name, quantity, unit) = match is_on_cpu {
        true => (ON_CPU, Quantity::OnCpu, Unit::Samples),
        false => (OFF_CPU, Quantity::OffCpu, Unit::Unstated),
    };
    into.series(name, || {
        let mut series = Series::new(name, quantity, unit);
        series.notices.push(format!("{BOTH}."));
        series
    })
}

impl Record {
    pub fn add(mut self, value: Value, parts: &mut Parts, into: &mut Collector) {
        let state = self.keys.iter().position(|key| key == ON_CPU || key == OFF_CPU);
        let state = state.filter(|_| self.histogram.is_none()).map(|at| self.keys.remove(at));
        let rank = if self.stack.is_empty() { Rank::Aside } else { Rank::Ordinary };
        self.keys.hash(&mut self.printed);
        let (thread, stack) = self.stack.take_keyed(self.keys, into);
        let Value { mut amount, mut count, unit } = value;
        let mut subject = subject(thread, stack, Label::Absent);
        let series = if let Some(state) = state {
            let is_on_cpu = state == ON_CPU;
            subject.label = if is_on_cpu { Label::OnCpu } else { Label::Waiting };
            count = if is_on_cpu { amount.scaled(0).unwrap_or(0) } else { 0 };
            if let Some(InputUnit::Wall { hz, wait }) = into.options.unit {
                amount = amount.times(if is_on_cpu { Nanos::period(hz).0 } else { wait.0 });
            }
            classic(is_on_cpu, into)
        } else if self.histogram.is_some() {
            let name =
                self.title.map_or("histograms".into(), |title| format!("{title} histograms"));
            into.series(&name, || histograms(&name).aside())
        } else {
            let name = self
                .series
                .or(self.title)
                .unwrap_or_else(|| parts.name_for(self.printed.finish(), amount, into));
            let key = format!("{name} {unit:?}");
            into.series(&key, || Series::new(&name, Quantity::Unstated, unit).aside())
        };
        into.change(series, |series| series.rank = series.rank.max(rank));
        into.add(series, subject, count, amount);
    }

    /// For a record that has ended without a number after its stack.
    pub fn close(self, counts_once: bool, parts: &mut Parts, into: &mut Collector) {
        let counted = |count, unit| Value { amount: Amount::whole(count), unit, count };
        let once = (counts_once && !self.stack.is_empty()).then(|| counted(1, Unit::Samples));
        let events = self.histogram.map(|count| counted(count, Unit::Unstated));
        match events.or_else(|| self.value.clone()).or(once) {
            Some(value) => self.add(value, parts, into),
            None => self.line.into_iter().for_each(|line| into.skip(line)),
        }
    }
}
