//! Each wait has the right state, length, stack and waker.

use xprof_core::{Bucket, LockScope, Nanos, State};
use xprof_simulator::{Call, Machine, Reason};

use super::requests::{NEW_KERNEL, OLD_KERNEL, Options, lockwait, offcpu, offcpu_of, wall};
use super::trace::Trace;

const WAITS: [(Reason, &str); 9] = [
    (Reason::Sleep, "sleep"),
    (Reason::FreezableSleep, "sleep"),
    (Reason::IdleSleep, "sleep"),
    (Reason::Io, "io"),
    (Reason::Blocked, "blocked"),
    (Reason::Killable, "blocked"),
    (Reason::Stopped, "stopped"),
    (Reason::Traced, "stopped"),
    (Reason::Frozen, "stopped"),
];

#[test]
fn a_wait_has_its_state_until_the_wakeup_and_is_runnable_after() {
    for (reason, state) in WAITS {
        let (mut trace, [a]) = Trace::opened(offcpu(), ["a"]);
        trace.at(1100).enter(a, "f", Call::Read).leave(a, reason);
        trace.at(1400).wake(a);
        trace.at(1420).run(a);
        let asleep = format!("a;f;{state}");
        trace.end_at(2000).assert_rows(&[(&asleep, 1, 300), ("a;f;runnable", 1, 20)]);
    }
}

#[test]
fn a_wakeup_that_overtakes_the_switch_leaves_only_a_wait_for_the_cpu() {
    for kernel in [OLD_KERNEL, NEW_KERNEL] {
        let (mut trace, [a]) = Trace::opened(offcpu().kernel(kernel), ["a"]);
        trace.at(1100).sleep_and_wake_at_once(a, "f");
        trace.at(1400).run(a);
        trace.end_at(2000).assert_rows(&[("a;f;runnable", 1, 300)]);
    }
}

#[test]
fn a_sweep_finds_the_same_states() {
    for (reason, state) in WAITS.into_iter().chain([(Reason::PreemptedBeforeSleep, "runnable")]) {
        let mut machine = Machine::default();
        let a = machine.spawn("a");
        machine.enter(a, "f", Call::Read).leave(a, reason);
        let mut trace = Trace::attach(machine, offcpu()).arm();
        trace.open_at(1000);
        trace.end_at(1300).assert_rows(&[(&format!("a;f;{state}"), 1, 300)]);
    }
}

#[test]
fn a_thread_that_could_run_on_is_runnable_whatever_state_it_had_set() {
    use Reason::{Preempted, PreemptedBeforeSleep, SleepCancelled, Yield};
    for reason in [Preempted, PreemptedBeforeSleep, SleepCancelled, Yield] {
        let (mut trace, [a]) = Trace::opened(offcpu(), ["a"]);
        trace.at(1100).enter(a, "f", Call::Read).leave(a, reason);
        trace.at(1160).run(a);
        trace.end_at(2000).assert_rows(&[("a;f;runnable", 1, 60)]);
    }
}

#[test]
fn state_and_min_judge_each_part_of_a_wait() {
    let (mut trace, [a]) = Trace::opened(offcpu_of(&[State::Io, State::Runnable], 50), ["a"]);
    for (reason, asleep, runnable) in
        [(Reason::Io, 50, 49), (Reason::Io, 49, 60), (Reason::Sleep, 99, 70)]
    {
        trace.after(10).enter(a, "f", Call::Read).leave(a, reason);
        trace.after(asleep).wake(a);
        trace.after(runnable).run(a);
    }
    trace.at(1990).leave(a, Reason::Io);
    trace.end_at(2000).assert_rows(&[
        ("a;f;io", 1, 50),
        ("a;f;runnable", 2, 130),
        ("[too short]", 3, 108),
    ]);
}

#[test]
fn a_lock_wait_lasts_until_the_thread_runs_and_other_waits_are_left_out() {
    for request in [lockwait(LockScope::User), lockwait(LockScope::User).blame()] {
        let waker = if request.detail.blame { ";--;holder;unlock" } else { "" };
        let (mut trace, [a, holder]) = Trace::opened(request, ["a", "holder"]);
        trace.at(1100).enter(a, "lock", Call::Futex(0xa0)).leave(a, Reason::Sleep);
        trace.at(1300).enter(holder, "unlock", Call::Write).wake_by(holder, a);
        trace.at(1330).run(a).sleep(a, "read");
        trace.at(1500).resume(a).leave(a, Reason::Preempted);
        trace.end_at(2000).assert_rows(&[(&format!("a;lock;futex 0xa0{waker}"), 1, 230)]);
    }
}

#[test]
fn blame_names_the_waker_but_not_the_task_under_an_interrupt() {
    let (mut trace, [writer, a]) = Trace::opened(offcpu().blame(), ["writer", "a"]);
    trace.at(1100).sleep(a, "read");
    trace.at(1200).enter(writer, "send", Call::Write).wake_by(writer, a);
    trace.at(1205).run(a).sleep(a, "read");
    trace.at(1600).interrupt(|machine| machine.wake_by(writer, a)).run(a);
    trace.end_at(2000).assert_rows(&[
        ("a;read;sleep;--;writer;send", 1, 100),
        ("a;read;runnable;--;[idle]", 1, 5),
        ("a;read;sleep;--;[interrupt]", 1, 395),
    ]);
}

#[test]
fn a_new_task_is_runnable_from_its_fork() {
    let (mut trace, [parent]) = Trace::opened(offcpu(), ["parent"]);
    let child = trace.at(1100).enter(parent, "spawn", Call::None).fork(parent, "child");
    let thread = trace.at(1110).create_thread(parent, "thread");
    trace.at(1150).run(child).run(thread);
    trace
        .end_at(2000)
        .assert_rows(&[("child;spawn;runnable", 1, 50), ("thread;[no stack];runnable", 1, 40)]);
}

#[test]
fn an_exec_divides_the_cpu_time_between_the_two_names() {
    let (mut trace, [a]) = Trace::opened(wall(), ["shell"]);
    trace.at(1100).exec(a, "tool");
    trace.at(1400).sleep(a, "read");
    trace.end_at(2000).assert_rows(&[
        ("shell;cpu", 0, 100),
        ("tool;cpu", 0, 300),
        ("tool;read;sleep", 1, 600),
    ]);
}

/// On the way its totals move from a ticket to the hash map, and from there to the array of hot keys.
#[test]
fn a_frequent_wait_keeps_its_count_extremes_and_histogram() {
    let (mut trace, [a]) = Trace::opened(offcpu(), ["a"]);
    let lengths = [1, 1023, 1024, 16 << 10, (1 << 30) - 1, 1 << 30, 1 << 45];
    for length in lengths.repeat(100) {
        trace.after(10).sleep(a, "read");
        trace.after(length).resume(a);
    }
    let end = trace.machine.now() + 1;
    let report = trace.end_at(end);
    report.assert_rows(&[("a;read;sleep", 700, 100 * lengths.iter().sum::<u64>())]);
    let tally = &report.tallies["a;read;sleep"];
    assert_eq!((tally.min_ns, tally.max_ns), (Nanos(1), Nanos(1 << 45)));
    let starts = tally.histogram.iter().map(|&Bucket(from, _, count)| (from.0, count));
    assert_eq!(
        Vec::from_iter(starts),
        [(0, 200), (1024, 100), (16 << 10, 100), (1 << 29, 100), (1 << 30, 100), (1 << 40, 100)]
    );
}
