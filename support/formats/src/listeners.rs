//! The summary of each listener, and the lines of `--events`.

use std::cmp::Reverse;

use xprof_core::{Accept, Host, Listener, Nanos, Profile, Tally, percentile};

use crate::groups::doublings;
use crate::text;

const MOST_NAMED: usize = 10;
const BAR_WIDTH: f64 = 40.0;

/// The `most` with the most time get a paragraph.
pub(crate) fn paragraphs(profile: &Profile, most: usize) -> Vec<Vec<String>> {
    let (mut busy, idle): (Vec<&Listener>, Vec<_>) = profile
        .listeners
        .iter()
        .partition(|listener| listener.tally.count > 0 || listener.overflows > Some(0));
    busy.sort_by_key(|listener| Reverse(listener.tally.total_ns));
    let rest = busy.split_off(busy.len().min(most));
    let names = |title: &str, listeners: &[&Listener]| {
        let names: Vec<&str> =
            listeners.iter().take(MOST_NAMED).map(|listener| &*listener.name).collect();
        let more = listeners.len() - names.len();
        let more = if more > 0 { format!(", and {more} more") } else { String::new() };
        (!names.is_empty()).then(|| vec![format!("{title}: {}{more}", names.join(", "))])
    };
    let others = [names("With less waiting", &rest), names("With no wait to report", &idle)];
    busy.into_iter()
        .map(|it| paragraph(it, &profile.run.host))
        .chain(others.into_iter().flatten())
        .collect()
}

/// A queue takes connections until it holds more than this.
fn limit(backlog: u64, host: &Host) -> u64 {
    if host.os == "FreeBSD" { backlog.saturating_add(backlog / 2) } else { backlog }
}

fn paragraph(listener: &Listener, host: &Host) -> Vec<String> {
    let Listener { name, tally, peak_depth, backlog, overflows, .. } = listener;
    let mut figures = format!("  count {}", tally.count);
    let timed = tally.histogram.iter().fold(0u64, |sum, bucket| sum.saturating_add(bucket.2));
    if let Some(mean) = tally.total_ns.0.checked_div(timed) {
        let [p50, p90, p99] =
            [50.0, 90.0, 99.0].map(|p| percentile(&[tally], p).unwrap_or_default());
        figures += &format!(
            ", mean {}, p50 {p50}, p90 {p90}, p99 {p99}, max {}",
            Nanos(mean),
            tally.max_ns
        );
    }
    let room = match backlog {
        Some(backlog) if *peak_depth > limit(*backlog, host) => format!("{backlog} (full)"),
        Some(backlog) => backlog.to_string(),
        None => "unknown".into(),
    };
    let overflows = overflows.map_or("unknown".into(), |count| count.to_string());
    let mut lines = vec![
        name.clone(),
        figures,
        format!("  peak queue depth {peak_depth}, backlog {room}, overflows {overflows}"),
    ];
    for (count, what) in [
        (
            listener.never_accepted,
            "never accepted: counted until the trace ended or the listener closed",
        ),
        (
            listener.queued_before_start,
            "queued before start: counted from the start, a lower bound",
        ),
    ] {
        lines.extend((count > 0).then(|| format!("  {count} {what}")));
    }
    lines.extend(histogram(tally));
    lines
}

fn histogram(tally: &Tally) -> Vec<String> {
    let rows = doublings(tally);
    let most = rows.iter().map(|row| row.1).max().unwrap_or(0).max(1);
    let line = |(bound, count): (Nanos, u64)| {
        let bar = "#".repeat((BAR_WIDTH * count as f64 / most as f64).ceil() as usize);
        format!("    under {bound:>9} {count:>9} {bar}").trim_end().into()
    };
    rows.into_iter().map(line).collect()
}

/// `name[pid] milliseconds listener`, or a JSON object. With its newline.
pub fn event_line(accept: &Accept, as_json: bool) -> String {
    if as_json {
        return text::json_line(accept);
    }
    let Accept { process, pid, listener, .. } = accept;
    let milliseconds =
        accept.latency_ns.map_or("?".into(), |time| format!("{:.3}", time.0 as f64 / 1e6));
    let mark = if accept.queued_before_start { " [queued before start]" } else { "" };
    text::printable(&format!("{process}[{pid}] {milliseconds} {listener}{mark}")) + "\n"
}

#[cfg(test)]
mod tests {
    use xprof_core::{Pid, Tid};

    use super::*;

    #[test]
    fn an_event_is_one_line_of_plain_text() {
        let accept = Accept {
            time_unix_us: 5,
            process: "a\nb\u{9b}".into(),
            pid: Pid(7),
            tid: Tid(8),
            latency_ns: Some(Nanos(1_234_567)),
            listener: "unix:@\x1b".into(),
            queued_before_start: false,
        };
        assert_eq!(event_line(&accept, false), "a?b?[7] 1.235 unix:@?\n");
        assert_eq!(
            event_line(&accept, true),
            r#"{"time_unix_us":5,"process":"a\nb\u009b","pid":7,"tid":8,"latency_ns":1234567,"listener":"unix:@\u001b","queued_before_start":false}"#.to_owned() + "\n"
        );
        let unknown = Accept { latency_ns: None, queued_before_start: true, ..accept };
        assert_eq!(event_line(&unknown, false), "a?b?[7] ? unix:@? [queued before start]\n");
    }
}
