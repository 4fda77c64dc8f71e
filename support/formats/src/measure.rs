//! The weight of a tally under a view, and how weights are written.

use num_format::{Locale, ToFormattedString};
use xprof_core::{Nanos, Profile, Scale, Source, Tally};

use crate::{Unit, View};

#[derive(Clone)]
pub struct Measure {
    pub scale: Scale,
    /// Whether weights are counts of events, and not their totals.
    pub counts: bool,
    /// How many of the exact quantity make one of the unit.
    pub size: u64,
    /// Empty if the capture states no unit.
    pub unit: String,
}

impl Measure {
    pub fn of(profile: &Profile, view: &View) -> Self {
        let has_counts = profile.samples.iter().any(|sample| sample.tally.count > 0);
        Self::new(&profile.run.source, has_counts, view)
    }

    /// Numbers that are no times pass through unchanged, unless their events were counted too.
    pub fn new(source: &Source, has_counts: bool, view: &View) -> Self {
        let scale = source.scale();
        let counts = view.unit == Some(Unit::Count)
            && (scale.is_time()
                || has_counts && scale != Scale::Numbers { unit: None, decimals: 0 });
        let (size, unit) = match (&scale, view.unit) {
            _ if counts => (1, source.quantity().events()),
            (Scale::Numbers { unit, decimals }, _) => {
                (10u64.pow(*decimals), unit.as_deref().unwrap_or(""))
            }
            (_, Some(Unit::Ns)) | (Scale::Time { unit_ns: 1 }, None) => (1, "ns"),
            (_, Some(Unit::Ms)) | (Scale::Time { unit_ns: 1_000_000 }, None) => (1_000_000, "ms"),
            _ => (1_000, "us"),
        };
        Self { size, unit: unit.into(), counts, scale }
    }

    pub fn is_time(&self) -> bool {
        self.scale.is_time() && !self.counts
    }

    /// The weight before rounding: nanoseconds, a count, or a capture's number without its point.
    pub fn exact(&self, tally: &Tally) -> u64 {
        if self.counts { tally.count } else { tally.total_ns.0 }
    }

    /// The exact weight of them all.
    pub fn sum<'a>(&self, tallies: impl Iterator<Item = &'a Tally>) -> u64 {
        tallies.map(|tally| self.exact(tally)).fold(0, u64::saturating_add)
    }

    pub fn rounded(&self, exact: u64) -> u64 {
        exact.saturating_add(self.size / 2) / self.size
    }

    /// In the unit, with all its decimals.
    pub fn precise(&self, exact: u64) -> String {
        let (whole, rest) = (exact / self.size, exact % self.size);
        format!("{whole}{}", fraction(rest, self.size))
    }

    /// As folded text has it: times are whole, and a capture's own numbers keep their fractions.
    pub fn weight(&self, exact: u64) -> String {
        if self.is_time() { self.rounded(exact).to_string() } else { self.precise(exact) }
    }

    /// The unit after a 1. Other tools' names of events stay as they are.
    pub fn unit_of_one(&self) -> &str {
        match self.unit.as_str() {
            "samples" => "sample",
            "waits" => "wait",
            "samples and waits" => "sample or wait",
            "connections" => "connection",
            "events" => "event",
            "steps" => "step",
            other => other,
        }
    }

    /// For people, in the unit.
    pub fn with_unit(&self, exact: u64) -> String {
        let number = match self.is_time() {
            true => grouped(self.rounded(exact)),
            false => decimal(exact, self.size),
        };
        let unit = if number == "1" { self.unit_of_one() } else { &self.unit };
        format!("{number} {unit}").trim_end().into()
    }

    /// For people, a time in whatever unit suits it.
    pub fn shown(&self, exact: u64) -> String {
        if self.is_time() { Nanos(exact).to_string() } else { self.with_unit(exact) }
    }

    /// A tally's total for people, whatever the view counts. Only a time has its unit.
    pub fn total(&self, total: Nanos) -> String {
        match self.scale.is_time() {
            true => total.to_string(),
            false => decimal(total.0, 10u64.pow(self.scale.decimals())),
        }
    }
}

pub fn grouped(number: u64) -> String {
    number.to_formatted_string(&Locale::en)
}

/// `exact / size`, for people.
fn decimal(exact: u64, size: u64) -> String {
    grouped(exact / size) + &fraction(exact % size, size)
}

/// `size` is a power of ten.
fn fraction(rest: u64, size: u64) -> String {
    let digits = size.ilog10() as usize;
    format!(".{rest:0digits$}").trim_end_matches('0').trim_end_matches('.').into()
}
