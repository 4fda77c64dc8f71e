//! Properties of random schedules, with forks, exits, wake-ups, preemptions, signals and seams.

use std::collections::BTreeMap;
use std::ops::Range;

use xprof_core::{LockScope, Request};
use xprof_simulator::Activity;

use super::report::{Rows, add_row};
use super::requests::{Options, lockwait, wall};
use super::schedule::{self, Outcome, Trouble};
use super::seeded_random;

const CASES: usize = 30;

fn outcomes(request: fn() -> Request, trouble: Trouble) -> impl Iterator<Item = (usize, Outcome)> {
    let mut random = seeded_random();
    (0..CASES).map(move |case| (case, schedule::run(random.fork(), request(), trouble)))
}

fn overlap(span: &Range<u64>, from: u64, to: u64) -> u64 {
    to.min(span.end).saturating_sub(from.max(span.start))
}

/// The rows that `wall` should give for this part of the window.
fn true_rows(outcome: &Outcome, span: &Range<u64>) -> Rows {
    let mut rows = Rows::new();
    for (thread, stretch) in &outcome.stretches {
        let ns = overlap(span, stretch.from, stretch.to);
        let function =
            if stretch.function == "start_thread" { "[no stack]" } else { stretch.function };
        let state = format!("{:?}", stretch.activity).to_lowercase();
        match stretch.activity {
            Activity::Running => add_row(&mut rows, &format!("{thread};cpu"), (0, ns)),
            _ => add_row(&mut rows, &format!("{thread};{function};{state}"), (ns.min(1), ns)),
        }
    }
    for (thread, _) in outcome.samples.iter().filter(|(_, time)| span.contains(time)) {
        add_row(&mut rows, &format!("{thread};work;sample"), (1, 0));
    }
    rows
}

/// The sum of the times in each group of rows. `group` gets the parts of a row's name.
fn times_by<'a>(
    rows: impl IntoIterator<Item = (&'a String, &'a (u64, u64))>,
    group: fn(&[&str]) -> String,
) -> BTreeMap<String, u64> {
    let mut times = BTreeMap::new();
    for (name, &(_, ns)) in rows.into_iter().filter(|(_, row)| row.1 > 0) {
        *times.entry(group(&Vec::from_iter(name.split(';')))).or_default() += ns;
    }
    times
}

fn thread_of(parts: &[&str]) -> String {
    parts[0].into()
}

/// How long each thread lived inside `span`.
fn lives(outcome: &Outcome, span: &Range<u64>) -> BTreeMap<String, u64> {
    let mut lives = BTreeMap::new();
    for (thread, stretch) in &outcome.stretches {
        let (birth, death) = lives.entry(thread.clone()).or_insert((stretch.from, stretch.to));
        (*birth, *death) = (stretch.from.min(*birth), stretch.to.max(*death));
    }
    let clipped =
        lives.into_iter().map(|(thread, (birth, death))| (thread, overlap(span, birth, death)));
    clipped.filter(|&(_, ns)| ns > 0).collect()
}

fn window(outcome: &Outcome) -> Range<u64> {
    outcome.reports[0].span.start..outcome.reports.last().unwrap().span.end
}

fn all_rows(outcome: &Outcome) -> impl Iterator<Item = (&String, &(u64, u64))> {
    outcome.reports.iter().flat_map(|report| &report.rows)
}

#[test]
fn a_threads_stretches_add_up_to_its_life() {
    for (case, outcome) in outcomes(|| wall().blame(), Trouble::None) {
        let times = times_by(all_rows(&outcome), thread_of);
        assert_eq!(times, lives(&outcome, &window(&outcome)), "case {case}");
    }
}

#[test]
fn each_interval_has_exactly_what_happened_in_it() {
    for request in [wall, || wall().timeline()] {
        for (case, outcome) in outcomes(request, Trouble::None) {
            for report in &outcome.reports {
                assert_eq!(report.rows, true_rows(&outcome, &report.span), "case {case}");
            }
        }
    }
}

#[test]
fn the_stretches_of_each_interval_add_up_although_probes_are_skipped() {
    for (case, outcome) in outcomes(wall, Trouble::SkippedProbes) {
        for report in &outcome.reports {
            assert_eq!(
                times_by(&report.rows, thread_of),
                lives(&outcome, &report.span),
                "case {case}"
            );
        }
    }
}

#[test]
fn the_stretches_add_up_under_a_budget() {
    for (case, outcome) in outcomes(|| wall().overhead(10_000), Trouble::CostlyStacks) {
        let times = times_by(all_rows(&outcome), thread_of);
        assert_eq!(times, lives(&outcome, &window(&outcome)), "case {case}");
    }
}

#[test]
fn each_state_has_its_time_although_the_maps_and_the_ring_are_full() {
    let state_of = |parts: &[&str]| parts[parts.len() - 1].into();
    for (case, outcome) in outcomes(wall, Trouble::FullMaps) {
        let truth = true_rows(&outcome, &window(&outcome));
        assert_eq!(
            times_by(all_rows(&outcome), state_of),
            times_by(&truth, state_of),
            "case {case}"
        );
    }
}

#[test]
fn each_interval_has_exactly_its_time_in_user_locks() {
    let place_of = |parts: &[&str]| parts[..2].join(";");
    for request in [|| lockwait(LockScope::User), || lockwait(LockScope::User).blame()] {
        for (case, outcome) in outcomes(request, Trouble::None) {
            for report in &outcome.reports {
                let mut truth = true_rows(&outcome, &report.span);
                truth.retain(|name, _| name.contains(";lock_"));
                assert_eq!(
                    times_by(&report.rows, place_of),
                    times_by(&truth, place_of),
                    "case {case}"
                );
            }
        }
    }
}
