//! Only the time inside the window counts, and all of that does.

use xprof_core::LockScope;
use xprof_simulator::{Call, Machine, Reason};

use super::requests::{Options, lockwait, offcpu, oncpu, wall};
use super::trace::Trace;

#[test]
fn a_wait_is_clipped_at_the_start() {
    let (mut trace, [early, woken, over]) = Trace::armed(offcpu(), ["early", "woken", "over"]);
    trace.at(100).sleep(early, "read").sleep(woken, "read").sleep(over, "read");
    trace.at(900).wake(woken).resume(over);
    trace.open_at(1000);
    trace.at(1030).wake(early);
    trace.at(1037).run(early).run(woken);
    trace.end_at(2000).assert_rows(&[
        ("early;read;sleep", 1, 30),
        ("early;read;runnable", 1, 7),
        ("woken;read;runnable", 1, 37),
    ]);
}

#[test]
fn a_window_that_is_planned_ahead_counts_from_its_start() {
    let (mut trace, [a]) = Trace::armed(wall(), ["a"]);
    trace.plan_opening(1000);
    trace.at(100).sample(a, "early").sleep(a, "early");
    trace.at(200).resume(a);
    trace.at(999).sleep(a, "read");
    trace.at(1001).resume(a);
    trace.end_at(2000).assert_rows(&[("a;read;sleep", 1, 1), ("a;cpu", 0, 999)]);
}

#[test]
fn a_wait_is_clipped_at_the_end() {
    let (mut trace, [asleep, woken]) = Trace::opened(offcpu(), ["asleep", "woken"]);
    trace.at(1900).sleep(asleep, "read").sleep(woken, "read");
    trace.at(1980).wake(woken);
    trace.stop_at(2000);
    trace.at(2500).wake(asleep).run(woken);
    trace.at(2600).run(asleep).sleep(woken, "late");
    trace.finish().assert_rows(&[
        ("asleep;read;sleep", 1, 100),
        ("woken;read;sleep", 1, 80),
        ("woken;read;runnable", 1, 20),
    ]);
}

#[test]
fn the_duration_ends_the_window_even_if_xprof_is_late() {
    let (mut trace, [a, b]) = Trace::opened(wall().duration(500), ["a", "b"]);
    trace.at(1400).sleep(a, "read");
    trace.at(1500).sample(b, "late");
    trace.at(1700).resume(a).leave(b, Reason::Exit).free(b);
    let report = trace.end_at(9000);
    assert_eq!(report.span, 1000..1500);
    report.assert_rows(&[("a;cpu", 0, 400), ("a;read;sleep", 1, 100), ("b;cpu", 0, 500)]);
}

#[test]
fn threads_without_any_event_fill_the_window() {
    let mut machine = Machine::default();
    let [hung, starved, _busy] = ["hung", "starved", "busy"].map(|name| machine.spawn(name));
    machine.enter(hung, "write", Call::Write).leave(hung, Reason::Io);
    machine.enter(starved, "work", Call::None).leave(starved, Reason::Preempted);
    let mut trace = Trace::attach(machine, wall()).arm();
    trace.open_at(1000);
    trace.end_at(1750).assert_rows(&[
        ("hung;write;io", 1, 750),
        ("starved;work;runnable", 1, 750),
        ("busy;cpu", 0, 750),
    ]);
}

#[test]
fn cpu_time_is_clipped_and_keeps_its_last_stretch() {
    let (mut trace, [stays, exits]) = Trace::opened(wall(), ["stays", "exits"]);
    trace.at(1100).sleep(stays, "read").sleep(exits, "read");
    trace.at(1300).resume(stays).resume(exits);
    trace.at(1340).leave(exits, Reason::Exit).free(exits);
    trace.end_at(2000).assert_rows(&[
        ("stays;cpu", 0, 800),
        ("stays;read;sleep", 1, 200),
        ("exits;cpu", 0, 140),
        ("exits;read;sleep", 1, 200),
    ]);
}

#[test]
fn each_sample_inside_counts_once() {
    let (mut trace, [a]) = Trace::armed(oncpu(), ["a"]);
    trace.at(999).sample(a, "early");
    trace.open_at(1000);
    (1..=5).for_each(|tick| _ = trace.at(1000 + tick).sample(a, "work"));
    trace.at(1999).sample(a, "last");
    trace.stop_at(2000);
    trace.at(2001).sample(a, "late");
    trace.finish().assert_rows(&[
        ("a;work;sample", 5, 0),
        ("a;last;sample", 1, 0),
        ("a;cpu", 0, 1000),
    ]);
}

#[test]
fn oncpu_has_the_cpu_time_that_no_sample_hit() {
    let (mut trace, [napping, ending, changing]) =
        Trace::opened(oncpu(), ["napping", "ending", "before"]);
    trace.at(1030).sleep(napping, "nap");
    trace.at(1100).leave(ending, Reason::Exit);
    trace.at(1200).free(ending).exec(changing, "after");
    trace.at(1950).resume(napping);
    let expected = [
        ("napping;cpu", 0, 80),
        ("ending;cpu", 0, 100),
        ("before;cpu", 0, 200),
        ("after;cpu", 0, 800),
    ];
    trace.end_at(2000).assert_rows(&expected);
}

#[test]
fn a_user_lock_is_clipped_at_both_edges() {
    let mut machine = Machine::default();
    let a = machine.spawn("a");
    machine.enter(a, "old", Call::Futex(0xa0)).leave(a, Reason::Sleep);
    let mut trace = Trace::attach(machine, lockwait(LockScope::User)).arm();
    trace.open_at(1000);
    trace.at(1200).resume(a);
    trace.at(1950).enter(a, "new", Call::Futex(0xa0)).leave(a, Reason::Sleep);
    trace.end_at(2000).assert_rows(&[("a;old;futex 0xa0", 1, 200), ("a;new;futex 0xa0", 1, 50)]);
}

#[test]
fn the_timeline_has_the_clipped_times() {
    let (mut trace, [a]) = Trace::armed(offcpu().timeline(), ["a"]);
    trace.at(500).sleep(a, "first");
    trace.open_at(1000);
    trace.at(1100).wake(a);
    trace.at(1125).run(a);
    trace.at(1800).sleep(a, "last");
    trace.end_at(2000).assert_timeline(&[
        ("a;first;sleep", 1000, 100),
        ("a;first;runnable", 1100, 25),
        ("a;last;sleep", 1800, 200),
    ]);
}

#[test]
fn the_timeline_has_the_times_of_samples_and_of_exits() {
    let (mut trace, [a, b]) = Trace::opened(wall().timeline(), ["a", "b"]);
    trace.at(1100).sample(a, "parse");
    trace.at(1200).sample(a, "print");
    trace.at(1300).leave(b, Reason::Exit).free(b);
    let report = trace.end_at(2000);
    report.assert_timeline(&[("a;parse;sample", 1100, 0), ("a;print;sample", 1200, 0)]);
    assert_eq!(report.ends, [1300]);
}

#[test]
fn a_child_that_is_forked_while_the_probes_are_frozen_joins_the_tree() {
    let mut machine = Machine::default();
    let [root, _stranger] = ["root", "stranger"].map(|name| machine.spawn(name));
    let request = wall().pid(machine.pid(root));
    let mut trace = Trace::attach(machine, request);
    trace.at(10).fork(root, "child");
    let mut trace = trace.arm();
    trace.open_at(1000);
    trace.end_at(1100).assert_rows(&[("root;cpu", 0, 100), ("child;main;runnable", 1, 100)]);
}
