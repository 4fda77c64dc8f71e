//! Time that fits no map goes through the ring, and then into a counter. None is dropped or doubled.

use xprof_core::Request;
use xprof_simulator::{Machine, Reason, Task};

use super::requests::{Options, offcpu, oncpu, wall};
use super::trace::Trace;

/// The stack of `read` is known by the time the window opens, so its waits get no tickets.
fn with_known_stack(request: Request) -> (Trace, Task) {
    let (mut trace, [a]) = Trace::armed(request, ["a"]);
    for _ in 0..2 {
        trace.after(10).sleep(a, "read").resume(a);
    }
    trace.open_at(1000);
    (trace, a)
}

/// Three waits, each of 100 asleep and 7 runnable.
fn wait_three_times(trace: &mut Trace, task: Task, function: &'static str) {
    for _ in 0..3 {
        trace.after(10).sleep(task, function);
        trace.after(100).wake(task);
        trace.after(7).run(task);
    }
}

const THREE_WAITS: [(&str, u64, u64); 2] = [("a;read;sleep", 3, 300), ("a;read;runnable", 3, 21)];

#[test]
fn a_full_map_loses_nothing_while_the_ring_has_room() {
    let (mut trace, a) = with_known_stack(offcpu());
    trace.machine.limit("waits", 0);
    wait_three_times(&mut trace, a, "read");
    trace.end_at(2000).assert_rows(&THREE_WAITS);
}

#[test]
fn a_failed_allocation_loses_nothing_either() {
    let (mut trace, a) = with_known_stack(offcpu());
    trace.machine.set_out_of_memory(true);
    wait_three_times(&mut trace, a, "read");
    trace.end_at(2000).assert_rows(&THREE_WAITS);
}

#[test]
fn a_full_ring_loses_nothing_while_the_map_has_room() {
    for request in [offcpu(), offcpu().timeline()] {
        let (mut trace, a) = with_known_stack(request);
        trace.machine.clog_ring(16);
        wait_three_times(&mut trace, a, "read");
        trace.end_at(2000).assert_rows(&THREE_WAITS);
    }
}

#[test]
fn with_both_full_the_time_is_counted_by_state() {
    let (mut trace, a) = with_known_stack(offcpu());
    trace.machine.limit("waits", 0).clog_ring(15);
    wait_three_times(&mut trace, a, "read");
    trace.machine.clog_ring(0);
    wait_three_times(&mut trace, a, "read");
    let lost = [("?;[lost];sleep", 3, 300), ("?;[lost];runnable", 3, 21)];
    trace.end_at(2000).assert_rows(&[THREE_WAITS, lost].concat());
}

#[test]
fn samples_take_the_same_ways() {
    let (mut trace, [a]) = Trace::opened(oncpu(), ["a"]);
    trace.machine.limit("counts", 0);
    for sixteenths in [0, 0, 14, 15, 16] {
        trace.after(10).clog_ring(sixteenths).sample(a, "work");
    }
    trace.end_at(2000).assert_rows(&[
        ("a;work;sample", 3, 0),
        ("?;[lost];sample", 2, 0),
        ("a;cpu", 0, 1000),
    ]);
}

#[test]
fn the_cpu_time_of_a_thread_that_exits_is_counted_too() {
    let (mut trace, [a]) = Trace::opened(wall(), ["a"]);
    trace.at(1400).limit("counts", 0).clog_ring(15).leave(a, Reason::Exit);
    trace.end_at(2000).assert_rows(&[("?;cpu", 1, 400)]);
}

#[test]
fn as_the_ring_fills_copies_stop_first_and_then_new_stacks() {
    for (sixteenths, function) in [(11, "new"), (12, "[truncated]"), (14, "[lost]")] {
        let (mut trace, [a]) = Trace::opened(offcpu(), ["a"]);
        trace.at(1100).clog_ring(sixteenths).sleep(a, "new");
        trace.at(1200).resume(a);
        trace.end_at(2000).assert_rows(&[(&format!("a;{function};sleep"), 1, 100)]);
    }
}

#[test]
fn a_wait_that_began_at_a_full_ring_gets_its_stacks_while_it_lasts() {
    for sixteenths in [12, 14, 16] {
        for ends in [false, true] {
            let (mut trace, [a, b]) = Trace::opened(offcpu(), ["a", "b"]);
            trace.at(1050).sleep(b, "whole");
            trace.at(1100).clog_ring(sixteenths).sleep(a, "new");
            trace.at(1200).clog_ring(0);
            assert_eq!([trace.retake(), trace.retake()], [1, 0]);
            if ends {
                trace.at(1900).resume(a);
            }
            let length = if ends { 800 } else { 900 };
            trace
                .end_at(2000)
                .assert_rows(&[("a;new;sleep", 1, length), ("b;whole;sleep", 1, 950)]);
        }
    }
}

#[test]
fn retaken_stacks_hold_for_that_wait_alone_and_across_seams() {
    let (mut trace, [a]) = Trace::opened(offcpu().in_intervals(), ["a"]);
    trace.plan_seam(1500);
    trace.at(1100).clog_ring(14).sleep(a, "first");
    trace.at(1200).clog_ring(0);
    trace.retake();
    trace.cut_at(1510).assert_rows(&[("a;first;sleep", 1, 400)]);
    trace.at(1600).resume(a);
    trace.at(1700).sleep(a, "second");
    trace.end_at(2000).assert_rows(&[("a;first;sleep", 1, 100), ("a;second;sleep", 1, 300)]);
}

#[test]
fn a_ticket_whose_time_finds_the_ring_full_goes_to_the_map() {
    let (mut trace, [a]) = Trace::opened(offcpu(), ["a"]);
    trace.at(1100).sleep(a, "new");
    trace.at(1200).clog_ring(15).resume(a);
    trace.end_at(2000).assert_rows(&[("a;new;sleep", 1, 100)]);
}

#[test]
fn a_name_that_did_not_fit_the_ring_is_sent_later() {
    let (mut trace, a) = with_known_stack(offcpu());
    let thread = trace.at(1100).clog_ring(16).create_thread(a, "thread");
    trace.at(1150).run(thread);
    trace.at(1900).clog_ring(0).sleep(thread, "read");
    trace
        .end_at(2000)
        .assert_rows(&[("thread;[no stack];runnable", 1, 50), ("thread;read;sleep", 1, 100)]);
}

#[test]
fn a_thread_that_does_not_fit_is_a_loss_until_there_is_room() {
    let (mut trace, [a]) = Trace::opened(wall(), ["a"]);
    let thread = trace.at(1100).limit("threads", 1).create_thread(a, "thread");
    trace.at(1300).limit("threads", 2).run(thread);
    trace.end_at(2000).assert_rows(&[
        ("a;cpu", 0, 1000),
        ("[untracked]", 1, 0),
        ("thread;cpu", 0, 700),
    ]);
}

#[test]
fn a_child_that_does_not_fit_the_tree_is_a_loss() {
    let mut machine = Machine::default();
    let root = machine.spawn("root");
    let request = offcpu().pid(machine.pid(root));
    let mut trace = Trace::attach(machine, request).arm();
    trace.open_at(1000);
    trace.at(1100).limit("members", 1).fork(root, "child");
    trace.end_at(2000).assert_rows(&[("[untracked]", 1, 0)]);
}
