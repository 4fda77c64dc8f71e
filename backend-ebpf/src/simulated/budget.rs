//! Under `--overhead` every wait is timed, few get stacks, and the division among those is fair.

use xprof_simulator::{Call, Reason, Task};

use super::report::Report;
use super::requests::{Options, offcpu, wall};
use super::seeded_random;
use super::trace::Trace;
use crate::abi::LONG_WAIT_NS;

const ONE_PERCENT: u32 = 10_000;
const STACK_COST: u64 = 2000;
const LONG: u64 = LONG_WAIT_NS as u64;

fn budgeted() -> (Trace, Task) {
    let (mut trace, [a]) = Trace::opened(offcpu().overhead(ONE_PERCENT), ["a"]);
    trace.machine.set_stack_cost(STACK_COST);
    (trace, a)
}

/// The thread runs for `ran`, and then waits for `length`, which includes any walk of its stack.
fn wait(trace: &mut Trace, task: Task, function: &'static str, ran: u64, length: u64) {
    let began = trace.after(ran).now();
    trace.machine.sleep(task, function);
    trace.at(began + length).resume(task);
}

/// Waits of 5 µs, with so little work between them that the thread gets deep into debt.
fn storm(trace: &mut Trace, task: Task, waits: u64) {
    (0..waits).for_each(|_| wait(trace, task, "storm", 100, 5000));
}

fn end(trace: Trace) -> Report {
    let now = trace.machine.now();
    trace.end_at(now)
}

/// How many waits got stacks, and how many they stand for.
fn draws(report: &Report) -> (u64, u64) {
    let taken = report.drawn.iter().filter(|(name, _, _)| !name.contains("[skipped]"));
    taken.fold((0, 0), |sum, (_, halvings, it)| (sum.0 + it.count, sum.1 + (it.count << halvings)))
}

#[test]
fn a_thread_within_its_budget_has_stacks_for_all_its_waits() {
    let (mut trace, a) = budgeted();
    (0..1000).for_each(|_| wait(&mut trace, a, "read", 500_000, 5000));
    let report = end(trace);
    report.assert_rows(&[("a;read;sleep", 1000, 5_000_000)]);
    assert_eq!(draws(&report), (1000, 1000));
}

/// The allowance pays for 100 stacks.
#[test]
fn the_first_stacks_are_free() {
    let (mut trace, a) = budgeted();
    storm(&mut trace, a, 100);
    assert_eq!(draws(&end(trace)), (100, 100));
}

#[test]
fn a_stall_within_one_walk_does_not_starve_the_waits_after_it() {
    const STALL: u64 = 100_000_000;
    let draws_after = |first_cost| {
        let (mut trace, a) = budgeted();
        trace.machine.set_stack_cost(first_cost);
        wait(&mut trace, a, "first", 100, first_cost + 5000);
        trace.machine.set_stack_cost(STACK_COST);
        (0..20_000).for_each(|_| wait(&mut trace, a, "storm", 20_000, 5000));
        draws(&end(trace)).0
    };
    let (usual, stalled) = (draws_after(STACK_COST), draws_after(STALL));
    assert!(stalled > usual * 9 / 10, "{stalled} stacks, against {usual}");
}

/// The steps grow during a spell of dear stacks, and so does the debt. They shrink again after it.
#[test]
fn a_spell_of_dear_stacks_does_not_lengthen_the_odds_after_it() {
    let (mut trace, a) = budgeted();
    for (function, cost) in [("spell", 50 * STACK_COST), ("after", STACK_COST)] {
        trace.machine.set_stack_cost(cost);
        (0..20_000).for_each(|_| wait(&mut trace, a, function, 100_000, cost + 5000));
    }
    let report = end(trace);
    let longest_odds = |function| {
        let drawn = report.drawn.iter().filter(|(name, ..)| name.contains(function));
        drawn.map(|&(_, halvings, _)| halvings).max().unwrap()
    };
    assert!(longest_odds("after") <= longest_odds("spell") + 1, "{:?}", report.drawn);
}

#[test]
fn skipped_waits_keep_their_exact_count_and_time_at_their_own_site() {
    let (mut trace, a) = budgeted();
    for _ in 0..3000 {
        storm(&mut trace, a, 1);
        let began = trace.after(100).now();
        trace.machine.enter(a, "other", Call::Write).leave(a, Reason::Sleep);
        trace.at(began + 7000).resume(a);
    }
    let report = end(trace);
    report.assert_rows(&[("a;storm;sleep", 3000, 15_000_000), ("a;other;sleep", 3000, 21_000_000)]);
    assert!(report.drawn.iter().any(|(name, _, _)| name == "a;[skipped];sleep"));
}

#[test]
fn a_long_wait_in_a_storm_gets_its_own_stack_as_it_ends() {
    let (mut trace, a) = budgeted();
    trace.machine.attach("xprof_resume", "sched_exit_tp");
    trace.control.hook_resume();
    for _ in 0..5 {
        storm(&mut trace, a, 1000);
        wait(&mut trace, a, "long", 100, LONG);
    }
    end(trace).assert_rows(&[("a;storm;sleep", 5000, 25_000_000), ("a;long;sleep", 5, 5 * LONG)]);
}

#[test]
fn on_older_kernels_a_sweep_gives_a_long_wait_its_stack() {
    let (mut trace, a) = budgeted();
    storm(&mut trace, a, 3000);
    let began = trace.machine.now();
    trace.machine.sleep(a, "long");
    trace.at(began + 5 * LONG);
    trace.sweep("xprof_revisit");
    trace.at(began + 6 * LONG).resume(a).sleep(a, "last");
    trace.end_at(began + 8 * LONG).assert_rows(&[
        ("a;storm;sleep", 3000, 15_000_000),
        ("a;long;sleep", 1, 6 * LONG),
        ("a;last;sleep", 1, 2 * LONG),
    ]);
}

#[test]
fn a_walk_that_holds_up_the_next_task_is_cpu_time_and_not_part_of_the_wait() {
    let (mut trace, [a]) = Trace::opened(wall().overhead(ONE_PERCENT), ["a"]);
    let next = trace.at(1100).set_stack_cost(30).create_thread(a, "next");
    trace.at(1100).enter(a, "read", Call::Read).switch(a, Reason::Sleep, next);
    trace.end_at(2000).assert_rows(&[
        ("a;cpu", 0, 130),
        ("a;read;sleep", 1, 870),
        ("next;cpu", 0, 900),
    ]);
}

/// A walk from 1990 to 2020.
fn walk_across_2000(trace: &mut Trace, task: Task) {
    let next = trace.at(1990).set_stack_cost(30).create_thread(task, "next");
    trace.at(1990).enter(task, "read", Call::Read).switch(task, Reason::Sleep, next);
}

#[test]
fn a_walk_across_the_windows_end_adds_nothing_to_it() {
    let (mut trace, [a]) = Trace::opened(wall().overhead(ONE_PERCENT).duration(1000), ["a"]);
    walk_across_2000(&mut trace, a);
    let rows = [("a;cpu", 0, 990), ("a;read;sleep", 1, 10), ("next;cpu", 0, 10)];
    trace.end_at(3000).assert_rows(&rows);
}

#[test]
fn a_walk_across_a_seam_moves_no_time_between_the_intervals() {
    let (mut trace, [a]) = Trace::opened(wall().overhead(ONE_PERCENT).in_intervals(), ["a"]);
    trace.plan_seam(2000);
    walk_across_2000(&mut trace, a);
    let rows = [("a;cpu", 0, 990), ("a;read;sleep", 1, 10), ("next;cpu", 0, 10)];
    trace.cut_at(2100).assert_rows(&rows);
    trace.end_at(3000).assert_rows(&[("a;read;sleep", 1, 1000), ("next;cpu", 0, 1000)]);
}

/// Both functions wait at one site. `calm` does so while the odds are short and `busy` while they are
/// long, so that a division which ignored the odds would give `calm` most of `busy`'s time.
#[test]
fn the_draws_are_unbiased_and_stay_within_the_budget() {
    const ROUNDS: u64 = 100;
    const PHASES: [(&str, u64, u64); 2] = [("calm", 200, 200_000), ("busy", 800, 10_000)];
    let mut random = seeded_random();
    let (mut trace, a) = budgeted();
    let mut cpu_time = 0;
    for (function, waits, work) in PHASES.repeat(ROUNDS as usize) {
        for _ in 0..waits {
            let ran = random.u64(..2 * work);
            cpu_time += ran;
            wait(&mut trace, a, function, ran, 5000);
        }
    }
    let report = end(trace);
    let (taken, stood_for) = draws(&report);
    let [calm, busy] = ["a;calm;sleep", "a;busy;sleep"].map(|name| report.rows[name]);
    assert_eq!((calm.0 + busy.0, calm.1 + busy.1), (ROUNDS * 1000, ROUNDS * 1000 * 5000));
    let assert_near = |what, found: u64, truth: u64, percent| {
        assert!(found.abs_diff(truth) * 100 <= truth * percent, "{what}: {found}, not {truth}");
    };
    assert_near("the waits that the draws stand for", stood_for, ROUNDS * 1000, 8);
    assert_near("the time in calm", calm.1, ROUNDS * 200 * 5000, 6);
    // The probes aim to spend about half of the budget.
    assert_near("the cost of the stacks", taken * STACK_COST, cpu_time / 200, 10);
}
