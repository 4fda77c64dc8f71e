//! The kernel can skip a probe. The time is then recovered where it can be, and else called unknown.

use xprof_core::LockScope;
use xprof_simulator::{Call, Reason};

use super::requests::{NEW_KERNEL, OLD_KERNEL, Options, lockwait, offcpu, wall};
use super::trace::Trace;

#[test]
fn a_missed_return_is_timed_by_the_cpu_time_used_since() {
    for kernel in [OLD_KERNEL, NEW_KERNEL] {
        let (mut trace, [a]) = Trace::opened(wall().kernel(kernel), ["a"]);
        trace.at(1100).sleep(a, "first");
        trace.at(1300).wake(a);
        trace.at(1320).skip("xprof_switch").run(a);
        trace.at(1700).sleep(a, "second");
        trace.end_at(2000).assert_rows(&[
            ("a;cpu", 0, 480),
            ("a;first;sleep", 1, 200),
            ("a;first;runnable", 1, 20),
            ("a;second;sleep", 1, 300),
        ]);
    }
}

#[test]
fn a_sample_notices_a_missed_return_too() {
    let (mut trace, [a]) = Trace::opened(wall(), ["a"]);
    trace.at(1100).sleep(a, "read");
    trace.at(1300).skip("xprof_switch").resume(a);
    trace.at(1500).sample(a, "work");
    trace.end_at(2000).assert_rows(&[
        ("a;cpu", 0, 800),
        ("a;read;sleep", 1, 200),
        ("a;work;sample", 1, 0),
    ]);
}

#[test]
fn the_time_around_a_missed_departure_is_unknown() {
    let (mut trace, [a]) = Trace::opened(wall(), ["a"]);
    trace.at(1100).skip("xprof_switch").sleep(a, "read");
    trace.at(1300).resume(a);
    trace.end_at(2000).assert_rows(&[("a;[lost];unknown", 0, 300), ("a;cpu", 0, 700)]);
}

#[test]
fn several_missed_switches_are_not_taken_for_one_long_wait() {
    let (mut trace, [a]) = Trace::opened(wall(), ["a"]);
    trace.at(1100).sleep(a, "first");
    trace.at(1200).skip("xprof_switch").resume(a);
    trace.at(1300).skip("xprof_switch").sleep(a, "second");
    trace.at(1400).skip("xprof_switch").resume(a);
    trace.at(1500).sleep(a, "third");
    trace.end_at(2000).assert_rows(&[
        ("a;cpu", 0, 100),
        ("a;[lost];unknown", 0, 400),
        ("a;third;sleep", 1, 500),
    ]);
}

#[test]
fn after_a_missed_wakeup_the_whole_wait_is_sleep() {
    let (mut trace, [a]) = Trace::opened(offcpu(), ["a"]);
    trace.at(1100).sleep(a, "read");
    trace.at(1300).skip("xprof_waking").wake(a);
    trace.at(1320).run(a);
    trace.end_at(2000).assert_rows(&[("a;read;sleep", 1, 220)]);
}

#[test]
fn a_thread_whose_fork_was_missed_is_traced_from_its_first_switch() {
    let (mut trace, [a]) = Trace::opened(wall(), ["a"]);
    let thread = trace.at(1100).skip("xprof_fork").create_thread(a, "thread");
    trace.at(1300).run(thread);
    trace.end_at(2000).assert_rows(&[("a;cpu", 0, 1000), ("thread;cpu", 0, 700)]);
}

#[test]
fn a_new_task_does_not_inherit_the_entry_of_one_whose_end_was_missed() {
    let (mut trace, [a, gone]) = Trace::opened(offcpu(), ["a", "gone"]);
    trace.at(1100).skip("xprof_switch").leave(gone, Reason::Exit).skip("xprof_free").free(gone);
    let heir = trace.at(1200).fork(a, "heir");
    trace.at(1250).run(heir);
    trace.end_at(2000).assert_rows(&[("heir;main;runnable", 1, 50)]);
}

#[test]
fn a_lock_wait_survives_a_missed_return_but_not_several_missed_switches() {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::User), ["a"]);
    trace.at(1100).enter(a, "timed", Call::Futex(0xa0)).leave(a, Reason::Sleep);
    trace.at(1250).skip("xprof_switch").resume(a);
    trace.at(1300).enter(a, "lost", Call::Futex(0xa0)).leave(a, Reason::Sleep);
    trace.at(1400).skip("xprof_switch").resume(a).skip("xprof_switch").sleep(a, "read");
    trace.at(1500).skip("xprof_switch").resume(a).sleep(a, "read");
    trace.end_at(2000).assert_rows(&[("a;timed;futex 0xa0", 1, 150), ("[unfinished]", 1, 0)]);
}

#[test]
fn a_missed_return_after_a_signal_does_not_split_a_blamed_lock_wait() {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::User).blame(), ["a"]);
    trace.at(1100).enter(a, "lock", Call::Futex(0xa0)).leave(a, Reason::Sleep);
    trace.at(1400).signal(a).skip("xprof_switch").run(a).take_signal(a);
    trace.at(1450).leave(a, Reason::Sleep);
    trace.end_at(2000).assert_rows(&[("a;lock;futex 0xa0", 1, 850)]);
}
