//! Waits for the kernel's locks, in threads and in interrupts.

use xprof_core::LockScope;
use xprof_simulator::LockKind::{Mutex, ReadSemaphore, Spinlock, SpinningMutex, WriteSemaphore};
use xprof_simulator::{Call, Lock, Machine, Reason, Task};

use super::requests::{Options, lockwait};
use super::trace::Trace;

const PLAIN: Lock = Lock::At(0xa0);
const RUN_QUEUE: Lock = Lock::RunQueue(1);

/// The window is open, and the thread is in a system call from `f`.
fn in_call() -> (Trace, Task) {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::Kernel), ["a"]);
    trace.machine.enter(a, "f", Call::Write);
    (trace, a)
}

fn spin_in_interrupt(trace: &mut Trace, task: Task, from: u64, to: u64) {
    trace.at(from).interrupt(|machine| machine.contend(task, RUN_QUEUE, Spinlock));
    trace.at(to).interrupt(|machine| machine.acquire(task, RUN_QUEUE));
}

#[test]
fn a_lock_is_named_by_where_it_lies() {
    for (lock, kind, name) in [
        (Lock::Siglock, Spinlock, "spinlock siglock"),
        (RUN_QUEUE, Spinlock, "spinlock rq_lock"),
        (Lock::MmapLock, ReadSemaphore, "rwsem mmap_lock (read)"),
        (Lock::MmapLock, WriteSemaphore, "rwsem mmap_lock (write)"),
        (PLAIN, Spinlock, "spinlock #a0"),
        (PLAIN, Mutex, "mutex #a0"),
    ] {
        let (mut trace, a) = in_call();
        for length in [3, 40, 500] {
            trace.after(10).contend(a, lock, kind);
            trace.after(length).acquire(a, lock);
        }
        trace.end_at(2000).assert_rows(&[(&format!("a;f;{name}"), 3, 543)]);
    }
}

#[test]
fn a_mutex_that_spins_sleeps_and_spins_is_one_wait() {
    let (mut trace, a) = in_call();
    trace.at(1100).contend(a, PLAIN, SpinningMutex);
    trace.at(1120).contend(a, PLAIN, Mutex).leave(a, Reason::Blocked);
    trace.at(1500).resume(a).contend(a, PLAIN, SpinningMutex);
    trace.at(1510).acquire(a, PLAIN);
    trace.end_at(2000).assert_rows(&[("a;f;mutex #a0", 1, 410)]);
}

#[test]
fn a_spinlock_inside_a_wait_is_part_of_it() {
    // A semaphore's own spinlock has the semaphore's address.
    for inner in [PLAIN, RUN_QUEUE] {
        let (mut trace, a) = in_call();
        trace.at(1100).contend(a, PLAIN, WriteSemaphore);
        trace.at(1110).contend(a, inner, Spinlock);
        trace.at(1115).acquire(a, inner).leave(a, Reason::Blocked);
        trace.at(1400).resume(a).acquire(a, PLAIN);
        trace.end_at(2000).assert_rows(&[("a;f;rwsem #a0 (write)", 1, 300)]);
    }
}

#[test]
fn the_probes_own_work_is_not_part_of_the_wait() {
    let (mut trace, a) = in_call();
    trace.at(1100).set_stack_cost(300).contend(a, Lock::Siglock, Spinlock);
    trace.at(1404).acquire(a, Lock::Siglock);
    trace.end_at(2000).assert_rows(&[("a;f;spinlock siglock", 1, 4)]);
}

#[test]
fn a_wait_is_clipped_at_both_edges() {
    let (mut trace, [a]) = Trace::armed(lockwait(LockScope::Kernel), ["a"]);
    trace.at(900).enter(a, "first", Call::Write).contend(a, PLAIN, Mutex).leave(a, Reason::Blocked);
    trace.open_at(1000);
    trace.at(1030).resume(a).acquire(a, PLAIN);
    trace.at(1980).enter(a, "last", Call::Write).contend(a, PLAIN, Mutex);
    trace.stop_at(2000);
    trace.at(2100).acquire(a, PLAIN);
    trace.finish().assert_rows(&[("a;first;mutex #a0", 1, 30), ("a;last;mutex #a0", 1, 20)]);
}

#[test]
fn the_end_of_a_wait_that_is_older_than_the_trace_tells_its_lock() {
    let mut machine = Machine::default();
    let [ends, stays] = ["ends", "stays"].map(|name| machine.spawn(name));
    for task in [ends, stays] {
        machine
            .enter(task, "f", Call::Write)
            .contend(task, PLAIN, Mutex)
            .leave(task, Reason::Blocked);
    }
    let mut trace = Trace::attach(machine, lockwait(LockScope::Kernel)).arm();
    trace.open_at(1000);
    trace.at(1250).resume(ends).acquire(ends, PLAIN);
    trace.at(1300).sleep(ends, "read");
    trace.end_at(2000).assert_rows(&[("ends;f;unseen #a0", 1, 250), ("stays;f;unseen ?", 1, 1000)]);
}

#[test]
fn the_last_wait_of_a_thread_that_exits_is_kept() {
    let (mut trace, a) = in_call();
    trace.at(1100).contend(a, Lock::Siglock, Spinlock);
    trace.at(1109).acquire(a, Lock::Siglock);
    trace.at(1200).leave(a, Reason::Exit).free(a);
    trace.end_at(2000).assert_rows(&[("a;f;spinlock siglock", 1, 9)]);
}

#[test]
fn blame_names_the_thread_that_released_the_lock() {
    let (mut trace, [a, holder]) =
        Trace::opened(lockwait(LockScope::Kernel).blame(), ["a", "holder"]);
    trace.at(1100).enter(a, "f", Call::Write).contend(a, PLAIN, Mutex).leave(a, Reason::Blocked);
    trace.at(1300).enter(holder, "release", Call::Write).wake_by(holder, a);
    trace.at(1310).run(a).acquire(a, PLAIN);
    trace.end_at(2000).assert_rows(&[("a;f;mutex #a0;--;holder;release", 1, 210)]);
}

#[test]
fn an_interrupt_waits_under_its_own_name() {
    let (mut trace, a) = in_call();
    spin_in_interrupt(&mut trace, a, 1100, 1107);
    spin_in_interrupt(&mut trace, a, 1200, 1230);
    trace.end_at(2000).assert_rows(&[("[interrupt];[no stack];spinlock rq_lock", 2, 37)]);
}

#[test]
fn an_interrupt_is_not_charged_to_the_target_that_it_stops() {
    let mut machine = Machine::default();
    let a = machine.spawn("a");
    let request = lockwait(LockScope::Kernel).pid(machine.pid(a));
    let mut trace = Trace::attach(machine, request).arm();
    trace.open_at(1000);
    spin_in_interrupt(&mut trace, a, 1100, 1107);
    trace.at(1200).enter(a, "f", Call::Write).contend(a, RUN_QUEUE, Spinlock);
    trace.at(1230).acquire(a, RUN_QUEUE);
    trace.end_at(2000).assert_rows(&[("a;f;spinlock rq_lock", 1, 30)]);
}

#[test]
fn an_interrupt_inside_a_threads_wait_is_counted_once() {
    let (mut trace, a) = in_call();
    trace.at(1100).contend(a, PLAIN, Spinlock);
    spin_in_interrupt(&mut trace, a, 1110, 1117);
    trace.at(1150).acquire(a, PLAIN);
    trace.end_at(2000).assert_rows(&[("a;f;spinlock #a0", 1, 50)]);
}

#[test]
fn a_wait_whose_end_was_missed_is_a_loss_and_has_no_time() {
    for kind in [Spinlock, Mutex] {
        let (mut trace, a) = in_call();
        trace.at(1100).contend(a, PLAIN, kind);
        trace.at(1105).skip("xprof_acquire").acquire(a, PLAIN);
        trace.at(1500).sleep(a, "read");
        trace.end_at(2000).assert_rows(&[("[unfinished]", 1, 0)]);
    }
}

#[test]
fn an_interrupts_missed_end_does_not_last_until_its_next_wait_or_the_windows_end() {
    let (mut trace, a) = in_call();
    trace.machine.skip("xprof_acquire");
    spin_in_interrupt(&mut trace, a, 1100, 1107);
    spin_in_interrupt(&mut trace, a, 1200, 1230);
    trace.machine.skip("xprof_acquire");
    spin_in_interrupt(&mut trace, a, 1300, 1301);
    trace
        .end_at(2000)
        .assert_rows(&[("[interrupt];[no stack];spinlock rq_lock", 1, 30), ("[unfinished]", 1, 0)]);
}
