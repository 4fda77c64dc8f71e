//! Under `--every`, each interval has exactly its own time, however late user space comes to cut it.

use xprof_core::{LockScope, Request, State};
use xprof_simulator::{Call, Lock, LockKind, Reason, Task};

use super::requests::{Options, lockwait, offcpu, offcpu_of, wall};
use super::trace::Trace;

/// The window opens at 1000, and the first seam is at 2000.
fn with_seam<const N: usize>(request: Request, names: [&str; N]) -> (Trace, [Task; N]) {
    let (mut trace, tasks) = Trace::opened(request.in_intervals(), names);
    trace.plan_seam(2000);
    (trace, tasks)
}

#[test]
fn a_wait_is_divided_whether_it_ends_before_the_cut_or_after() {
    let (mut trace, [before, after]) = with_seam(offcpu(), ["before", "after"]);
    trace.at(1700).sleep(before, "read").sleep(after, "read");
    trace.at(2040).wake(before);
    trace.at(2050).run(before);
    trace.cut_at(2100).assert_rows(&[("before;read;sleep", 1, 300), ("after;read;sleep", 1, 300)]);
    trace.at(2200).resume(after);
    trace.end_at(3000).assert_rows(&[
        ("before;read;sleep", 1, 40),
        ("before;read;runnable", 1, 10),
        ("after;read;sleep", 1, 200),
    ]);
}

#[test]
fn the_parts_of_a_cut_wait_keep_their_times_without_a_timeline() {
    let (mut trace, [a]) = with_seam(offcpu(), ["a"]);
    trace.at(1700).sleep(a, "read");
    trace.cut_at(2100).assert_timeline(&[("a;read;sleep", 1700, 300)]);
    trace.at(2200).resume(a);
    trace.at(2300).sleep(a, "read");
    trace.at(2400).resume(a);
    trace.end_at(3000).assert_timeline(&[("a;read;sleep", 2000, 200)]);
}

#[test]
fn a_seam_between_the_wakeup_and_the_switch_divides_the_runnable_part() {
    let (mut trace, [a]) = with_seam(offcpu(), ["a"]);
    trace.at(1700).sleep(a, "read");
    trace.at(1990).wake(a);
    trace.at(2025).run(a);
    trace.cut_at(2100).assert_rows(&[("a;read;sleep", 1, 290), ("a;read;runnable", 1, 10)]);
    trace.end_at(3000).assert_rows(&[("a;read;runnable", 1, 25)]);
}

#[test]
fn a_thread_without_events_has_its_cpu_time_in_one_interval_and_its_stack_in_all() {
    let (mut trace, [a]) = with_seam(wall(), ["a"]);
    trace.at(1250).sleep(a, "read");
    trace.cut_at(2010).assert_rows(&[("a;cpu", 0, 250), ("a;read;sleep", 1, 750)]);
    for seam in [3000, 4000, 5000] {
        trace.plan_seam(seam);
        trace.cut_at(seam + 10).assert_rows(&[("a;read;sleep", 1, 1000)]);
    }
    trace.at(5400).resume(a);
    trace.end_at(6000).assert_rows(&[("a;read;sleep", 1, 400), ("a;cpu", 0, 600)]);
}

#[test]
fn what_happens_between_the_seam_and_the_cut_belongs_to_the_next_interval() {
    let (mut trace, [a]) = with_seam(wall(), ["a"]);
    trace.at(1998).sample(a, "work");
    trace.at(1999).sample(a, "work");
    trace.at(2000).sample(a, "work");
    trace.at(2010).sleep(a, "read");
    trace.at(2030).resume(a);
    let child = trace.at(2040).fork(a, "child");
    trace.at(2050).leave(a, Reason::Exit).free(a).run(child);
    trace.cut_at(2100).assert_rows(&[("a;cpu", 0, 1000), ("a;work;sample", 2, 0)]);
    trace.end_at(3000).assert_rows(&[
        ("a;cpu", 0, 30),
        ("a;work;sample", 1, 0),
        ("a;read;sleep", 1, 20),
        ("child;read;runnable", 1, 10),
        ("child;cpu", 0, 950),
    ]);
}

#[test]
fn min_keeps_both_parts_of_a_wait_that_a_seam_cuts() {
    let (mut trace, [cut, short]) = with_seam(offcpu_of(&State::ALL, 100), ["cut", "short"]);
    trace.at(1995).sleep(cut, "read");
    trace.at(2003).resume(cut).sleep(short, "read");
    trace.cut_at(2010).assert_rows(&[("cut;read;sleep", 1, 5)]);
    trace.at(2020).resume(short);
    trace.end_at(3000).assert_rows(&[("cut;read;sleep", 1, 3), ("[too short]", 1, 17)]);
}

#[test]
fn blame_names_the_waker_only_in_the_last_interval() {
    let (mut trace, [a, writer]) = with_seam(offcpu().blame(), ["a", "writer"]);
    trace.at(1700).sleep(a, "read");
    trace.cut_at(2010).assert_rows(&[("a;read;sleep", 1, 300)]);
    trace.at(2040).enter(writer, "send", Call::Write).wake_by(writer, a).run(a);
    trace.end_at(3000).assert_rows(&[("a;read;sleep;--;writer;send", 1, 40)]);
}

#[test]
fn a_wakeup_between_the_seam_and_the_cut_has_the_time_before_only_if_it_is_a_release() {
    for (request, row, before) in [
        (offcpu(), "a;f;blocked", ""),
        (lockwait(LockScope::Kernel), "a;f;mutex #a0", ";--;holder;release"),
    ] {
        let (mut trace, [a, holder]) = with_seam(request.blame(), ["a", "holder"]);
        trace.at(1700).enter(a, "f", Call::Write).contend(a, Lock::At(0xa0), LockKind::Mutex);
        trace.at(1700).leave(a, Reason::Blocked);
        trace.at(2040).enter(holder, "release", Call::Write).wake_by(holder, a);
        trace.at(2040).run(a).acquire(a, Lock::At(0xa0));
        trace.cut_at(2100).assert_rows(&[(&format!("{row}{before}"), 1, 300)]);
        trace.end_at(3000).assert_rows(&[(&format!("{row};--;holder;release"), 1, 40)]);
    }
}

#[test]
fn a_kernel_lock_is_divided_and_one_that_has_ended_is_not_repeated() {
    let (mut trace, [open, ended]) = with_seam(lockwait(LockScope::Kernel), ["open", "ended"]);
    let spin = |trace: &mut Trace, time, task| {
        trace.at(time).enter(task, "kill", Call::Write).contend(
            task,
            Lock::Siglock,
            LockKind::Spinlock,
        );
    };
    spin(&mut trace, 1500, ended);
    trace.at(1507).acquire(ended, Lock::Siglock);
    spin(&mut trace, 1980, open);
    trace.at(2005).acquire(open, Lock::Siglock).sleep(open, "read").sleep(ended, "read");
    trace.cut_at(2100).assert_rows(&[
        ("ended;kill;spinlock siglock", 1, 7),
        ("open;kill;spinlock siglock", 1, 20),
    ]);
    trace.end_at(3000).assert_rows(&[("open;kill;spinlock siglock", 1, 5)]);
}

#[test]
fn the_part_of_a_lock_wait_before_a_signal_is_not_repeated() {
    let (mut trace, [a]) = with_seam(lockwait(LockScope::User), ["a"]);
    trace.at(1600).enter(a, "lock", Call::Futex(0xa0)).leave(a, Reason::Sleep);
    trace.at(1990).signal(a).run(a).take_signal(a);
    trace.at(2020).leave(a, Reason::Sleep);
    trace.cut_at(2100).assert_rows(&[("a;lock;futex 0xa0", 1, 390)]);
    trace.at(2300).resume(a);
    trace.end_at(3000).assert_rows(&[("a;lock;futex 0xa0", 1, 280)]);
}

#[test]
fn an_entry_is_set_aside_even_if_no_memory_can_be_allocated() {
    let (mut trace, [a]) = with_seam(offcpu(), ["a"]);
    trace.at(1700).sleep(a, "read");
    trace.at(2040).set_out_of_memory(true).resume(a);
    trace.cut_at(2100).assert_rows(&[("a;read;sleep", 1, 300)]);
    trace.end_at(3000).assert_rows(&[("a;read;sleep", 1, 40)]);
}

#[test]
fn an_entry_that_cannot_be_set_aside_is_counted_as_a_loss() {
    let (mut trace, [a]) = with_seam(offcpu(), ["a"]);
    trace.at(1700).sleep(a, "read").limit("crossings", 0).limit("spare_crossings", 0);
    trace.at(2040).resume(a);
    trace.cut_at(2100).assert_rows(&[("[untracked]", 1, 0)]);
    trace.end_at(3000).assert_rows(&[("a;read;sleep", 1, 40)]);
}
