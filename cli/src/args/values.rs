//! The values that options take.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use xprof_core::{Budget, Nanos};
use xprof_import::InputUnit;

pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices: Vec<_> = choices.into_iter().collect();
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).try_map(move |name| {
        choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or("no such value")
    })
}

pub fn duration(text: &str) -> Result<Nanos, String> {
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => std::time::Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed
        .map(Nanos::from)
        .ok_or_else(|| "write a duration such as 10s, 500ms, 100us, 2m, or 1.5 for seconds".into())
}

/// A value of `--from` or `--to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// From the start.
    After(Nanos),
    /// On whichever day the recording has. It is this machine's time, unless it is marked as UTC.
    OfDay { time: Time, is_utc: bool },
    /// Since 1970.
    At(Nanos),
}

pub fn moment(text: &str) -> Result<Moment, String> {
    let with_date = || {
        let local =
            || text.parse::<DateTime>()?.to_zoned(TimeZone::system()).map(|it| it.timestamp());
        let time = text.parse::<Timestamp>().or_else(|_| local()).ok()?;
        Some(Moment::At(Nanos(time.as_nanosecond().try_into().ok()?)))
    };
    let of_day = || {
        let (time, is_utc) = text.strip_suffix('Z').map_or((text, false), |time| (time, true));
        let time =
            ["%H:%M", "%T%.f"].into_iter().find_map(|format| Time::strptime(format, time).ok())?;
        Some(Moment::OfDay { time, is_utc })
    };
    duration(text).ok().map(Moment::After).or_else(of_day).or_else(with_date).ok_or_else(|| {
        "write a time after the start such as 1.5s, or a clock time such as 09:15, 09:15:30Z or 2026-12-26T09:15"
            .into()
    })
}

pub fn positive_duration(text: &str) -> Result<Nanos, String> {
    match duration(text)? {
        Nanos::ZERO => {
            Err("the duration must be more than zero; leave -d out to trace until Ctrl-C".into())
        }
        duration => Ok(duration),
    }
}

/// `5` or `5%`.
pub fn percentage(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "write a percentage such as 5 or 2.5%".into())
}

pub fn interval(text: &str) -> Result<Nanos, String> {
    const SHORTEST: Nanos = Nanos(100_000_000);
    Some(duration(text)?)
        .filter(|&it| it >= SHORTEST)
        .ok_or_else(|| format!("the shortest interval is {SHORTEST}"))
}

pub fn tag(text: &str) -> Result<(String, String), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    match text.split_once('=') {
        Some((key, _)) if xprof_formats::pprof::is_reserved_tag(key) => {
            Err(format!("xprof sets {key} itself; choose another key"))
        }
        Some((key, value)) if !key.is_empty() && key.chars().all(is_plain) && !value.is_empty() => {
            Ok((key.into(), value.into()))
        }
        _ => Err(
            "write KEY=VALUE, such as service=shop, with only letters, digits and _ . - in the key"
                .into(),
        ),
    }
}

pub fn budget(text: &str) -> Result<Budget, String> {
    let percent = percentage(text).ok().filter(|percent| (0.01..=100.0).contains(percent));
    percent
        .map(|percent| Budget((percent * 10_000.0).round() as u32))
        .ok_or_else(|| "write a percentage from 0.01 to 100, such as 2%".into())
}

pub fn input_unit(text: &str) -> Result<InputUnit, String> {
    if let Some((rate, unit)) = text.split_once(',').filter(|it| !it.1.contains(',')) {
        return match (input_unit(rate)?, input_unit(unit)?) {
            (InputUnit::Samples { hz: Some(hz) }, InputUnit::Time(wait)) => {
                Ok(InputUnit::Wall { hz, wait })
            }
            _ => Err("write a rate and then a unit of time, such as 997hz,ms".into()),
        };
    }
    let time = |ns| Some(InputUnit::Time(Nanos(ns)));
    let unit = match &*text.to_lowercase() {
        "ns" => time(1),
        "us" => time(1_000),
        "ms" => time(1_000_000),
        "s" => time(1_000_000_000),
        "count" | "samples" => Some(InputUnit::Samples { hz: None }),
        other => {
            let hz = other.strip_suffix("hz").and_then(|hz| hz.parse().ok());
            hz.filter(|hz| (1..=1_000_000).contains(hz))
                .map(|hz| InputUnit::Samples { hz: Some(hz) })
        }
    };
    unit.ok_or_else(|| "write ns, us, ms, s, count, or a rate of samples such as 99hz".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags() {
        assert_eq!(tag("k8s.pod=a=b c"), Ok(("k8s.pod".into(), "a=b c".into())));
        for text in ["", "key", "=value", "key=", "a b=c", "pid=1", "process=x"] {
            assert!(tag(text).is_err(), "{text}");
        }
    }

    #[test]
    fn moments() {
        let time = jiff::civil::time(9, 15, 30, 250_000_000);
        assert_eq!(moment("9:15:30.25Z"), Ok(Moment::OfDay { time, is_utc: true }));
        assert_eq!(moment("1.5"), Ok(Moment::After(Nanos(1_500_000_000))));
        for text in ["1970-01-01T00:00:02Z", "19700101T000002.000Z", "1970-01-01 01:00:02+01:00"] {
            assert_eq!(moment(text), Ok(Moment::At(Nanos(2_000_000_000))), "{text}");
        }
        for text in ["", "25:00", "9:15pm", "09:15+02:00", "1969-01-01T00:00Z", "soon"] {
            assert!(moment(text).is_err(), "{text}");
        }
    }

    #[test]
    fn budgets() {
        let shown = ["2", "2%", "0.01%", "100"].map(|text| budget(text).unwrap().to_string());
        assert_eq!(shown, ["2%", "2%", "0.01%", "100%"]);
        for text in ["", "0", "0.001", "-2", "101", "nan", "2%%", "2,5"] {
            assert!(budget(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations() {
        for (text, ms) in [
            ("10s", 10_000),
            ("500ms", 500),
            ("2m", 120_000),
            ("3", 3_000),
            ("0.25", 250),
            ("1.5s", 1_500),
        ] {
            assert_eq!(duration(text), Ok(Nanos(ms * 1_000_000)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "1e99", "1,5", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
