//! Events that are not paired: each weighs its period, or else one.

use foldhash::HashMap;
use xprof_core::{Label, Nanos, Quantity, StackId, ThreadId};

use super::Event;
use crate::amount::Amount;
use crate::collector::{Collector, SeriesId, subject};
use crate::series::{Series, Unit};

const CLOCKS: [&str; 2] = ["cpu-clock", "task-clock"];
const CYCLES: [&str; 2] = ["cycles", "cpu-cycles"];
/// Of `perf record --off-cpu`.
const OFF_CPU: &str = "offcpu-time";

/// perf appends its sums of off-CPU time to the file, with made-up times.
pub fn has_true_time(event: &str) -> bool {
    !event.starts_with(OFF_CPU)
}

/// Letters such as the `u` of `cycles:u`, which say where and how an event was counted.
fn is_modifiers(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| b"ukhIGHpPSDWebR".contains(&byte))
}

fn unmodified(event: &str) -> &str {
    event.rsplit_once(':').filter(|(_, last)| is_modifiers(last)).map_or(event, |(name, _)| name)
}

/// The event, without what says where and how it was counted. `cycles:u` and `cpu-clock/freq=99/` lose their ends.
/// A hybrid processor has a counter for each kind of core, so `cpu_core/cycles/P` and `cpu_atom/cycles:u/` are `cycles` too.
pub fn plain_event(event: &str) -> &str {
    let parts =
        event.split_once('/').and_then(|(first, rest)| Some((first, rest.rsplit_once('/')?.0)));
    let Some((first, terms)) = parts else { return unmodified(event) };
    let named = unmodified(terms.split(',').next().unwrap_or(terms));
    if CLOCKS.contains(&first) || CYCLES.contains(&first) {
        first
    } else if is_of_cores(first) && !named.is_empty() && !named.contains('=') {
        named
    } else {
        unmodified(event)
    }
}

fn is_of_cores(counter: &str) -> bool {
    counter == "cpu" || ["cpu_", "armv", "apple_"].iter().any(|it| counter.starts_with(it))
}

fn label(event: &str) -> Label {
    match plain_event(event) {
        OFF_CPU => Label::Waiting,
        name if CLOCKS.contains(&name) || CYCLES.contains(&name) => Label::OnCpu,
        _ => Label::Absent,
    }
}

fn new_series(name: &str, has_period: bool) -> Series {
    let event = plain_event(name);
    let (quantity, unit) = match event {
        "" => (Quantity::Unstated, None),
        // `perf inject -s` makes the time asleep its period.
        _ if event.ends_with("sched_switch") => (Quantity::Event(event.into()), None),
        OFF_CPU => (Quantity::OffCpu, Unit::of_time("ns")),
        _ if CLOCKS.contains(&event) => (Quantity::OnCpu, Unit::of_time("ns")),
        _ => (Quantity::Event(event.into()), Some(Unit::Named(event.into()))),
    };
    let unit = if has_period { unit.unwrap_or(Unit::Unstated) } else { Unit::Samples };
    let mut series = Series::new(name, quantity, unit);
    if event.ends_with("sched_switch") || super::is_lock_event(event) {
        series.notices.push(
            "These events have periods, or lack their times or fields, so they are added up and not \
             paired into waits. For waits, record with -c 1 and print with -F +time,+trace."
                .into(),
        );
    }
    series
}

#[derive(Default)]
pub struct Samples {
    /// By whether they have periods, and then by their whole names.
    known: [HashMap<String, (SeriesId, Label)>; 2],
}

impl Samples {
    fn series(&mut self, event: &Event, into: &mut Collector) -> (SeriesId, Label) {
        let has_period = event.period.is_some();
        let known = &mut self.known[usize::from(has_period)];
        if let Some(found) = known.get(&event.name) {
            return found.clone();
        }
        let is_asked = into.options.event.as_ref() == Some(&event.name);
        let is_narrowed = into.options.event.as_deref().is_some_and(|it| it != plain_event(it));
        let name = if is_asked || is_narrowed { &event.name } else { plain_event(&event.name) };
        let series = into.series(&format!("{name} {has_period}"), || new_series(name, has_period));
        if let Some((other, _)) = known.iter().find(|(_, it)| it.0 == series) {
            let notice = format!("{other} and {} are added; --event selects one.", event.name);
            into.change(series, |series| series.notices = vec![notice]);
        }
        known.entry(event.name.clone()).or_insert((series, label(&event.name))).clone()
    }

    pub fn add(
        &mut self,
        event: &Event,
        time: Option<Nanos>,
        thread: ThreadId,
        stack: StackId,
        into: &mut Collector,
    ) {
        let (series, label) = self.series(event, into);
        let is_wanted =
            into.options.range.zip(time).is_none_or(|(range, time)| range.contains(time));
        into.change(series, |series| {
            series.is_timed = time.is_some();
            series.records += 1;
            if is_wanted {
                let amount = Amount::whole(event.period.unwrap_or(1));
                series.add((subject(thread, stack, label), None), 1, amount);
            }
        });
    }
}
