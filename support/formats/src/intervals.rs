//! One row for each of several recordings that have clock times, so that a past hang stands out.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use xprof_core::{Nanos, Profile, Quantity, TimeRange};

use crate::findings::{Class, Findings, name};
use crate::measure::Measure;
use crate::{View, text};

/// An interval stands out if it has this many times the median's load, and that much of its own length.
const OUTLIER_TIMES: f64 = 3.0;
const OUTLIER_LOAD: f64 = 0.1;
const MILLISECOND: Nanos = Nanos(1_000_000);
const SECOND: Nanos = Nanos(1_000_000_000);
const DAY: Nanos = Nanos(86_400 * SECOND.0);

#[derive(Clone, Debug)]
pub struct Interval {
    /// Since 1970.
    pub(crate) span: TimeRange,
    pub(crate) running: Nanos,
    /// Without what is set aside.
    pub(crate) waiting: Nanos,
    /// The time that it is judged by: the waiting, unless the profile has none.
    pub(crate) cost: Nanos,
    /// Where most of that time was.
    pub(crate) place: String,
}

/// A time since 1970, in this machine's zone. `format` is strftime's.
pub fn local_time(time: Nanos, format: &str) -> String {
    let time = Timestamp::from_nanosecond(time.0.into()).unwrap_or(Timestamp::MAX);
    time.to_zoned(TimeZone::system()).strftime(format).to_string()
}

impl Interval {
    /// None without a clock time.
    pub fn of(profile: &Profile) -> Option<Self> {
        let span = profile.run.window.on_the_clock().filter(|it| it.to > it.from)?;
        let findings = Findings::of(profile, &Measure::of(profile, &View::default()));
        let [running, waiting] =
            [Class::Running, Class::Waiting].map(|it| Nanos(findings.weight_of(it)));
        let (cost, table) = match profile.run.source.quantity() {
            Quantity::OnCpu => (running, &findings.running),
            _ => (waiting, &findings.waiting),
        };
        let mark =
            if profile.standstills.iter().any(|it| it.is_deadlock) { "deadlock: " } else { "" };
        let place =
            table.groups.first().map_or_else(String::new, |row| format!("{mark}{}", row.caption()));
        Some(Self { span, running, waiting, cost, place: text::printable(&place) })
    }

    /// Its cost for each moment of its length.
    pub(crate) fn load(&self) -> f64 {
        self.cost.percent_of(self.span.to - self.span.from) / 100.0
    }
}

fn needs_dates(all: &[Interval]) -> bool {
    let (from, to) =
        (all.iter().map(|it| it.span.from).min(), all.iter().map(|it| it.span.to).max());
    to.unwrap_or_default() - from.unwrap_or_default() > DAY
}

/// The start of each, as precisely as it takes to tell them apart.
pub fn starts(all: &[Interval]) -> Vec<String> {
    let is_fine = all.iter().rev().skip(1).any(|it| it.span.to - it.span.from < SECOND);
    let format = format!(
        "{}%T{}",
        if needs_dates(all) { "%m-%d " } else { "" },
        if is_fine { "%.3f" } else { "" }
    );
    all.iter().map(|it| local_time(it.span.from, &format)).collect()
}

/// The position of the interval that stands out, and the median's load.
fn worst(all: &[Interval]) -> Option<(usize, f64)> {
    let mut loads = Vec::from_iter(all.iter().map(Interval::load));
    loads.sort_by(f64::total_cmp);
    let median = loads[loads.len().checked_sub(1)? / 2];
    let (at, worst) = all.iter().enumerate().max_by_key(|it| it.1.cost)?;
    (worst.load() >= OUTLIER_LOAD.max(OUTLIER_TIMES * median)).then_some((at, median))
}

pub fn sentence(all: &[Interval]) -> Option<String> {
    let (at, median) = worst(all)?;
    let Interval { span, waiting, cost, place, .. } = &all[at];
    let usual = Nanos((median * (span.to - span.from).0 as f64) as u64);
    let what = if cost == waiting { "waiting" } else { "running" };
    Some(format!(
        "The interval from {} stands out, with {cost} of {what} where {usual} is usual: {}.",
        starts(all)[at],
        name(place)
    ))
}

/// `--from` and `--to`, just inside the interval that stands out.
pub fn options_for_worst(all: &[Interval]) -> Option<String> {
    let span = all[worst(all)?.0].span;
    let format = if needs_dates(all) { "%FT%T%.3f" } else { "%T%.3f" };
    Some(format!(
        "--from {} --to {}",
        local_time(span.from + MILLISECOND, format),
        local_time(span.to, format)
    ))
}
