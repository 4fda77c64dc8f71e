//! `--from` and `--to`. Times after the start count within each file. With a clock time, or for a folder
//! of intervals, they make one period for all the files.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use xprof_core::{Failure, Nanos, Profile, TimeRange};
use xprof_formats::local_time;

use super::file::Capture;
use crate::Error;
use crate::args::{Filter, Moment};

const WIDENED: &str =
    "A recording without a timeline cannot be cut, so those that reach into the period are whole.";
const BACKWARDS: &str = "--to is not after --from";

/// Since 1970.
pub struct Period {
    wanted: TimeRange,
    /// From the first file's start to the last one's end.
    recorded: TimeRange,
}

/// None if there is no range, or one with a clock time.
pub fn within_each_file(Filter { from, to, .. }: &Filter) -> Result<Option<TimeRange>, Error> {
    let offset = |moment: &Option<Moment>, default| match *moment {
        None => Some(default),
        Some(Moment::After(time)) => Some(time),
        Some(_) => None,
    };
    match offset(from, Nanos::ZERO).zip(offset(to, Nanos::MAX)) {
        Some((from, to)) if from >= to => {
            Err(Error::usage(BACKWARDS, "both count from the capture's start"))
        }
        offsets => {
            Ok(offsets.filter(|_| from.or(*to).is_some()).map(|(from, to)| TimeRange { from, to }))
        }
    }
}

fn no_clock() -> Failure {
    Failure::new(
        "it does not say on which day and at what time it was made",
        "give times after its start, such as 1.5s",
    )
}

/// A time of day is the one nearest to `near`, and the latest of those within it.
fn resolve(moment: Moment, start: Nanos, near: TimeRange) -> Nanos {
    let (time, zone) = match moment {
        Moment::After(offset) => return start + offset,
        Moment::At(time) => return time,
        Moment::OfDay { time, is_utc } => {
            (time, if is_utc { TimeZone::UTC } else { TimeZone::system() })
        }
    };
    let last_day = Timestamp::from_nanosecond(near.to.0.into())
        .unwrap_or_default()
        .to_zoned(zone.clone())
        .date();
    let on_day = |later: i32| {
        let time = last_day
            .checked_add(later.days())
            .ok()?
            .to_datetime(time)
            .to_zoned(zone.clone())
            .ok()?;
        Some(Nanos(time.timestamp().as_nanosecond().try_into().ok()?))
    };
    let distance = |&time: &Nanos| (near.from - time) + (time - near.to);
    [1, 0, -1].into_iter().filter_map(on_day).min_by_key(distance).unwrap_or_default()
}

fn shown(range: TimeRange) -> String {
    let ends = [("from", range.from), ("to", range.to)]
        .into_iter()
        .filter(|it| (1..u64::MAX).contains(&it.1.0));
    Vec::from_iter(ends.map(|(word, time)| format!("{word} {}", local_time(time, "%F %T %Z"))))
        .join(" ")
}

impl Period {
    pub fn new(filter: &Filter, first: &Capture, last: &Capture) -> Result<Self, Failure> {
        let [first, last] = [first, last].map(|it| {
            it.profile.run.window.on_the_clock().ok_or_else(|| no_clock().about(&it.name))
        });
        let (first, last) = (first?, last?);
        let recorded = TimeRange { from: first.from.min(last.from), to: first.to.max(last.to) };
        let to = filter.to.map(|it| resolve(it, recorded.from, recorded));
        let before_it = TimeRange {
            to: to.unwrap_or(recorded.to).clamp(recorded.from, recorded.to),
            ..recorded
        };
        let from = filter.from.map(|it| resolve(it, recorded.from, before_it));
        let wanted = TimeRange { from: from.unwrap_or_default(), to: to.unwrap_or(Nanos::MAX) };
        match wanted.from < wanted.to {
            true => Ok(Self { wanted, recorded }),
            false => Err(Failure::new(
                format!("{BACKWARDS}: they read {}", shown(wanted)),
                "swap them, or add their dates",
            )),
        }
    }

    /// None if the profile lies outside the period.
    pub fn part_of(&self, mut profile: Profile) -> Result<Option<Profile>, Failure> {
        let (window, wanted) =
            (profile.run.window.on_the_clock().ok_or_else(no_clock)?, self.wanted);
        if window.to <= wanted.from || window.from >= wanted.to {
            return Ok(None);
        }
        if wanted.from > window.from || wanted.to < window.to {
            if profile.run.detail.timeline {
                let range =
                    TimeRange { from: wanted.from - window.from, to: wanted.to - window.from };
                return xprof_analysis::during(&profile, range).map(Some);
            }
            let surplus = (wanted.from - window.from) + (window.to - wanted.to);
            profile.notices.extend(
                (surplus.percent_of(window.to - window.from) >= 1.0).then(|| WIDENED.into()),
            );
        }
        Ok(Some(profile))
    }

    pub fn is_empty_in(&self, name: &str) -> Failure {
        let cause =
            format!("{name} has nothing {}: it lasts {}", shown(self.wanted), shown(self.recorded));
        Failure::new(cause, "give times within that; one that ends in Z is UTC")
    }
}
