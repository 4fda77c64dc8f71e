//! Under `--blame`, a wait is divided among those who had its lock or its CPU.

use xprof_core::LockScope;
use xprof_simulator::{Call, Machine, Reason, Task};

use super::requests::{Options, lockwait, offcpu};
use super::trace::Trace;

const MUTEX: Call = Call::Futex(0x5000);

fn queue_up(machine: &mut Machine, task: Task) {
    machine.enter(task, "lock", MUTEX).leave(task, Reason::Sleep);
}

/// `holder` lets go in `function`, and goes to sleep for good.
fn pass_on(machine: &mut Machine, holder: Task, function: &'static str, next: Task) {
    machine
        .enter(holder, function, Call::Write)
        .wake_by(holder, next)
        .leave(holder, Reason::Io)
        .run(next);
}

/// b, c and d wait in line from 1100 on, behind a.
fn convoy() -> (Trace, [Task; 4]) {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::User).blame().timeline(), ["a"]);
    let [b, c, d] = ["b", "c", "d"].map(|name| {
        let task = trace.at(1100).create_thread(a, name);
        queue_up(trace.machine.run(task), task);
        task
    });
    pass_on(trace.at(9100), a, "slow", b);
    (trace, [a, b, c, d])
}

#[test]
fn each_holder_gets_its_own_turn_and_the_longest_gets_the_wait() {
    let (mut trace, [_, b, c, d]) = convoy();
    pass_on(trace.at(11_100), b, "quick", c);
    pass_on(trace.at(14_100), c, "other", d);
    let report = trace.end_at(15_000);
    report.assert_rows(&[
        ("b;lock;futex 0x5000;--;a;slow", 1, 8000),
        ("c;lock;futex 0x5000;--;a;slow", 1, 8000),
        ("c;lock;futex 0x5000;--;a;quick", 0, 2000),
        ("d;lock;futex 0x5000;--;a;slow", 1, 8000),
        ("d;lock;futex 0x5000;--;a;quick", 0, 2000),
        ("d;lock;futex 0x5000;--;a;other", 0, 3000),
    ]);
    assert_eq!(report.tallies["d;lock;futex 0x5000;--;a;slow"].max_ns.0, 13_000);
    assert_eq!(report.timeline.iter().map(|wait| wait.2).sum::<u64>(), 8000 + 10_000 + 13_000);
}

#[test]
fn an_open_wait_keeps_the_turns_that_have_ended() {
    convoy().0.end_at(10_000).assert_rows(&[
        ("b;lock;futex 0x5000;--;a;slow", 1, 8000),
        ("c;lock;futex 0x5000;--;a;slow", 1, 8000),
        ("c;lock;futex 0x5000", 0, 900),
        ("d;lock;futex 0x5000;--;a;slow", 1, 8000),
        ("d;lock;futex 0x5000", 0, 900),
    ]);
}

#[test]
fn a_line_longer_than_the_history_still_leads_to_its_slow_holder() {
    const WAITERS: u64 = 200;
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::User).blame(), ["a"]);
    let line = Vec::from_iter((0..WAITERS).map(|_| {
        let task = trace.at(1100).create_thread(a, "w");
        queue_up(trace.machine.run(task), task);
        task
    }));
    pass_on(trace.at(101_100), a, "slow", line[0]);
    line.windows(2).for_each(|pair| pass_on(trace.after(10), pair[0], "quick", pair[1]));
    trace.end_at(200_000).assert_rows(&[
        ("w;lock;futex 0x5000;--;a;slow", WAITERS, WAITERS * 100_000),
        ("w;lock;futex 0x5000;--;a;quick", 0, 10 * WAITERS * (WAITERS - 1) / 2),
    ]);
}

const MS: u64 = 1_000_000;

#[test]
fn runnable_time_goes_to_the_processes_that_had_the_cpu() {
    let mut machine = Machine::default();
    let [a, backup, cron] = ["a", "backup", "cron"].map(|name| {
        let task = machine.spawn(name);
        machine.leave(task, Reason::Preempted);
        task
    });
    let pid = machine.run(a).pid(a);
    let mut trace = Trace::attach(machine, offcpu().blame().pid(pid)).arm();
    trace.open_at(1000);
    trace.at(MS).enter(a, "work", Call::None).switch(a, Reason::Preempted, backup);
    trace.at(7 * MS).switch(backup, Reason::Preempted, cron);
    trace.at(9 * MS).switch(cron, Reason::Preempted, a);
    trace.at(10 * MS).switch(a, Reason::Preempted, cron);
    trace.at(14 * MS).switch(cron, Reason::Preempted, backup);
    trace.end_at(15 * MS).assert_rows(&[
        ("a;work;runnable;--;backup", 1, 7 * MS),
        ("a;work;runnable;--;cron", 1, 6 * MS),
    ]);
}

#[test]
fn throttled_time_is_set_apart_with_blame_or_without() {
    for (request, rest) in [(offcpu(), ""), (offcpu().blame(), ";--;[idle]")] {
        let (mut trace, [a]) = Trace::opened(request, ["a"]);
        trace.at(MS).enter(a, "work", Call::None).leave(a, Reason::Preempted);
        trace.at(11 * MS).throttle(a, 8 * MS).run(a);
        trace.at(12 * MS).leave(a, Reason::Preempted);
        trace.at(16 * MS).throttle(a, 3 * MS).sweep("xprof_run_queues");
        trace.end_at(16 * MS).assert_rows(&[
            ("a;work;runnable;--;[throttled]", 2, 11 * MS),
            (&format!("a;work;runnable{rest}"), 0, 3 * MS),
        ]);
    }
}
