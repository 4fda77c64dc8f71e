//! A signal does not split a wait for a user lock, and its handler's time is not part of the wait.

use xprof_core::{LockScope, Request};
use xprof_simulator::{Call, Lock, LockKind, Machine, Reason, Task};

use super::report::Report;
use super::requests::{Options, lockwait};
use super::trace::Trace;

const WAIT: &str = "a;lock;futex 0xa0";

fn wait_for_lock(machine: &mut Machine, task: Task) {
    machine.enter(task, "lock", Call::Futex(0xa0)).leave(task, Reason::Sleep);
}

/// The thread has waited from 1100 to 1400, and is now in a signal's handler.
fn in_handler(request: Request) -> (Trace, Task) {
    let (mut trace, [a]) = Trace::opened(request, ["a"]);
    wait_for_lock(trace.at(1100), a);
    trace.at(1390).signal(a);
    trace.at(1400).run(a).take_signal(a);
    (trace, a)
}

/// The thread waits again from 1600 to 1800.
fn wait_again(mut trace: Trace, task: Task) -> Report {
    wait_for_lock(trace.at(1600), task);
    trace.at(1800).resume(task);
    trace.end_at(2000)
}

#[test]
fn the_parts_around_a_handler_are_one_wait() {
    let (trace, a) = in_handler(lockwait(LockScope::User).timeline());
    let report = wait_again(trace, a);
    report.assert_rows(&[(WAIT, 1, 500)]);
    report.assert_timeline(&[(WAIT, 1300, 500)]);
}

#[test]
fn many_signals_leave_one_wait_which_the_last_waker_ended() {
    let (mut trace, [a, holder]) =
        Trace::opened(lockwait(LockScope::User).blame(), ["a", "holder"]);
    for _ in 0..5 {
        wait_for_lock(trace.after(10), a);
        trace.after(100).signal(a).run(a).take_signal(a);
    }
    wait_for_lock(trace.after(10), a);
    trace.after(30).enter(holder, "unlock", Call::Write).wake_by(holder, a).run(a);
    trace.end_at(2000).assert_rows(&[("a;lock;futex 0xa0;--;holder;unlock", 1, 530)]);
}

#[test]
fn without_a_signal_two_waits_stay_apart() {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::User), ["a"]);
    wait_for_lock(trace.at(1100), a);
    trace.at(1400).resume(a);
    wait_again(trace, a).assert_rows(&[(WAIT, 2, 500)]);
}

#[test]
fn a_page_fault_on_the_way_into_the_handler_does_not_split_the_wait() {
    let fault = ("a;deliver;rwsem mmap_lock (read)", 1, 60);
    for (scope, rows) in
        [(LockScope::User, &[(WAIT, 1, 500)][..]), (LockScope::Both, &[(WAIT, 1, 500), fault])]
    {
        let (mut trace, a) = in_handler(lockwait(scope));
        trace.at(1410).enter(a, "deliver", Call::None);
        trace
            .at(1410)
            .contend(a, Lock::MmapLock, LockKind::ReadSemaphore)
            .leave(a, Reason::Blocked);
        trace.at(1470).resume(a).acquire(a, Lock::MmapLock);
        wait_again(trace, a).assert_rows(rows);
    }
}

#[test]
fn a_handler_that_is_preempted_or_blocks_does_not_split_the_wait() {
    for reason in [Reason::Preempted, Reason::Io, Reason::Blocked] {
        let (mut trace, a) = in_handler(lockwait(LockScope::Both));
        trace.at(1410).enter(a, "handler", Call::Write).leave(a, reason);
        if reason != Reason::Preempted {
            trace.at(1490).wake(a);
        }
        trace.at(1500).run(a);
        wait_again(trace, a).assert_rows(&[(WAIT, 1, 500)]);
    }
}

#[test]
fn a_handler_that_sleeps_ends_the_wait() {
    let (mut trace, a) = in_handler(lockwait(LockScope::User));
    trace.at(1410).sleep(a, "handler");
    trace.at(1500).resume(a);
    wait_again(trace, a).assert_rows(&[(WAIT, 2, 500)]);
}

#[test]
fn a_handler_that_waits_for_another_lock_ends_the_wait() {
    let (mut trace, a) = in_handler(lockwait(LockScope::User));
    trace.at(1410).enter(a, "handler", Call::Futex(0xb0)).leave(a, Reason::Sleep);
    trace.at(1500).resume(a);
    wait_again(trace, a).assert_rows(&[(WAIT, 2, 500), ("a;handler;futex 0xb0", 1, 90)]);
}

#[test]
fn the_wait_is_kept_when_its_handler_never_returns() {
    let endings: [fn(&mut Machine, Task) -> &mut Machine; 4] = [
        |machine, task| machine.enter(task, "spin", Call::None),
        |machine, task| machine.sleep(task, "pause"),
        |machine, task| machine.leave(task, Reason::Exit).free(task),
        |machine, task| machine.exec(task, "other").leave(task, Reason::Preempted),
    ];
    for ending in endings {
        let (mut trace, a) = in_handler(lockwait(LockScope::User));
        ending(trace.at(1500), a);
        trace.end_at(2000).assert_rows(&[(WAIT, 1, 300)]);
    }
}

#[test]
fn only_what_lies_inside_the_window_is_joined() {
    let (mut trace, [a]) = Trace::armed(lockwait(LockScope::User), ["a"]);
    wait_for_lock(trace.at(100), a);
    trace.open_at(1000);
    trace.at(1400).signal(a).run(a).take_signal(a);
    wait_again(trace, a).assert_rows(&[(WAIT, 1, 600)]);
}

/// Only `--blame` hooks the wake-up, at which the signal is still pending.
#[test]
fn a_signal_that_another_thread_takes_is_seen_at_the_wakeup() {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::User).blame(), ["a"]);
    wait_for_lock(trace.at(1100), a);
    trace.at(1390).signal(a).take_signal(a);
    trace.at(1400).run(a);
    wait_again(trace, a).assert_rows(&[("a;lock;futex 0xa0;--;[interrupt]", 1, 500)]);
}

#[test]
fn a_stop_is_part_of_the_wait() {
    const ERESTARTSYS: i64 = 512;
    let (mut trace, a) = in_handler(lockwait(LockScope::User));
    trace.at(1410).set_result(a, -ERESTARTSYS).leave(a, Reason::Stopped);
    trace.at(1590).resume(a);
    wait_again(trace, a).assert_rows(&[(WAIT, 1, 680)]);
}
