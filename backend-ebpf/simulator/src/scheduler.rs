//! Threads' lives, from fork to exit, and the record of what each really did.

use crate::calls::Call;
use crate::machine::{CPUS, Machine, Task};

const RUNNING: u64 = 0;
const INTERRUPTIBLE: u64 = 0x1;
const UNINTERRUPTIBLE: u64 = 0x2;
const STOPPED: u64 = 0x4;
const TRACED: u64 = 0x8;
const DEAD: u64 = 0x80;
const WAKEKILL: u64 = 0x100;
const NOLOAD: u64 = 0x400;
const FREEZABLE: u64 = 0x2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    Runnable,
    Sleep,
    Io,
    Blocked,
    Stopped,
}

/// A time in which a thread did one thing.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub task: Task,
    pub activity: Activity,
    /// Where the thread was as the stretch began.
    pub function: &'static str,
    pub from: u64,
    /// `u64::MAX` if it has not ended.
    pub to: u64,
}

/// Why a thread leaves its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Preempted,
    /// It had set its state for a sleep, but not yet called the scheduler.
    PreemptedBeforeSleep,
    /// It called the scheduler to sleep, which found a signal pending and kept it runnable.
    SleepCancelled,
    Yield,
    Sleep,
    FreezableSleep,
    /// An uninterruptible wait that does not count as load, such as an idle worker's.
    IdleSleep,
    Io,
    Blocked,
    Killable,
    Stopped,
    Traced,
    /// By the cgroup freezer.
    Frozen,
    Exit,
}

impl Reason {
    /// The state that the kernel reports at the switch, and what the thread is then really doing.
    fn meaning(self) -> (u64, Option<Activity>) {
        let (state, activity) = match self {
            Self::Preempted | Self::Yield => (RUNNING, Activity::Runnable),
            Self::PreemptedBeforeSleep | Self::SleepCancelled => {
                (INTERRUPTIBLE, Activity::Runnable)
            }
            Self::Sleep => (INTERRUPTIBLE, Activity::Sleep),
            Self::FreezableSleep => (INTERRUPTIBLE | FREEZABLE, Activity::Sleep),
            Self::IdleSleep => (UNINTERRUPTIBLE | NOLOAD, Activity::Sleep),
            Self::Io => (UNINTERRUPTIBLE, Activity::Io),
            Self::Blocked => (UNINTERRUPTIBLE, Activity::Blocked),
            Self::Killable => (UNINTERRUPTIBLE | WAKEKILL, Activity::Blocked),
            Self::Stopped => (STOPPED | WAKEKILL, Activity::Stopped),
            Self::Traced => (TRACED, Activity::Stopped),
            Self::Frozen => (INTERRUPTIBLE | FREEZABLE, Activity::Stopped),
            Self::Exit => return (DEAD, None),
        };
        (state, Some(activity))
    }
}

impl Machine {
    /// All that the threads have done so far.
    pub fn stretches(&self) -> impl Iterator<Item = &Stretch> {
        self.ended_stretches.iter().chain(self.threads.iter().flat_map(|thread| &thread.stretch))
    }

    /// None once the thread has exited.
    pub fn activity(&self, task: Task) -> Option<Activity> {
        self.threads[task.0].stretch.as_ref().map(|stretch| stretch.activity)
    }

    pub fn idle_cpu(&self) -> Option<usize> {
        (0..CPUS).find(|&cpu| self.running[cpu] == Task(cpu))
    }

    #[track_caller]
    pub(crate) fn assert_running(&self, task: Task) {
        assert_eq!(self.activity(task), Some(Activity::Running), "of {}", self.name(task));
    }

    fn begin(&mut self, task: Task, activity: Option<Activity>) {
        let (now, queue_clock, thread) = (self.now(), self.queue_clock(), self.thread(task));
        if activity == Some(Activity::Runnable) {
            thread.facts.queued_at = queue_clock;
        }
        let function = thread.function;
        let next =
            activity.map(|activity| Stretch { task, activity, function, from: now, to: u64::MAX });
        let ended = std::mem::replace(&mut thread.stretch, next);
        self.ended_stretches.extend(ended.map(|stretch| Stretch { to: now, ..stretch }));
    }

    /// A running process that no test's process has forked. Its start fires no fork event.
    pub fn spawn(&mut self, name: &str) -> Task {
        let task = self.new_process(name, Task(0));
        self.begin(task, Some(Activity::Runnable));
        self.run(task);
        task
    }

    /// A new process, which is runnable.
    pub fn fork(&mut self, parent: Task, name: &str) -> Task {
        let child = self.new_process(name, parent);
        self.wake_new(parent, child)
    }

    /// A new thread of the same process, which is runnable.
    pub fn create_thread(&mut self, creator: Task, name: &str) -> Task {
        let child = self.new_thread(name, creator);
        self.thread(child).function = "start_thread";
        self.wake_new(creator, child)
    }

    fn wake_new(&mut self, parent: Task, child: Task) -> Task {
        self.assert_running(parent);
        self.begin(child, Some(Activity::Runnable));
        self.fire("tp_btf/sched_wakeup_new", parent, &[self.address(child)]);
        child
    }

    pub fn exec(&mut self, task: Task, name: &str) -> &mut Self {
        self.enter(task, "main", Call::None);
        let thread = self.thread(task);
        thread.name = name.into();
        thread.facts.exec_id += 1;
        self.fire("tp_btf/sched_process_exec", task, &[self.address(task)]);
        self
    }

    /// Frees a thread that has exited. A process's first thread must be the last to go.
    pub fn free(&mut self, task: Task) -> &mut Self {
        assert_eq!(self.activity(task), None);
        self.fire("tp_btf/sched_process_free", self.running[0], &[self.address(task)]);
        self.thread(task).is_freed = true;
        self.free_tasks.push(self.address(task));
        self
    }

    /// The CPU of `previous` goes straight to `next`, which must be runnable.
    #[track_caller]
    pub fn switch(&mut self, previous: Task, reason: Reason, next: Task) -> &mut Self {
        let (state, activity) = reason.meaning();
        let is_preempted = matches!(reason, Reason::Preempted | Reason::PreemptedBeforeSleep);
        let thread = self.thread(previous);
        let (cpu, facts) = (thread.cpu, &mut thread.facts);
        facts.state = if reason == Reason::SleepCancelled { RUNNING } else { state };
        (facts.in_iowait, facts.is_frozen) = (reason == Reason::Io, reason == Reason::Frozen);
        facts.has_exited = reason == Reason::Exit;
        if is_preempted || state == RUNNING {
            facts.forced_switches += 1;
        } else {
            facts.voluntary_switches += 1;
        }
        if previous != Task(cpu) {
            self.assert_running(previous);
            self.begin(previous, activity);
        }
        if next != Task(cpu) {
            assert_eq!(self.activity(next), Some(Activity::Runnable), "of {}", self.name(next));
            self.begin(next, Some(Activity::Running));
        }
        let arguments = [is_preempted.into(), self.address(previous), self.address(next), state];
        self.fire("tp_btf/sched_switch", previous, &arguments);
        self.running[cpu] = next;
        let (queue_clock, thread) = (self.queue_clock(), self.thread(next));
        if thread.facts.queued_at != 0 {
            thread.facts.run_delay += queue_clock - thread.facts.queued_at;
        }
        (thread.cpu, thread.facts.cpu, thread.facts.state) = (cpu, cpu as u64, RUNNING);
        (thread.facts.in_iowait, thread.facts.is_frozen, thread.facts.queued_at) =
            (false, false, 0);
        self.fire("tp_btf/sched_exit_tp", next, &[true.into()]);
        self
    }

    /// The thread's CPU goes idle.
    #[track_caller]
    pub fn leave(&mut self, task: Task, reason: Reason) -> &mut Self {
        let idle = Task(self.thread(task).cpu);
        self.switch(task, reason, idle)
    }

    /// A runnable thread gets an idle CPU.
    #[track_caller]
    pub fn run(&mut self, task: Task) -> &mut Self {
        let idle = Task(self.idle_cpu().expect("no CPU is idle"));
        self.switch(idle, Reason::Preempted, task)
    }

    /// The thread sleeps in a read.
    #[track_caller]
    pub fn sleep(&mut self, task: Task, function: &'static str) -> &mut Self {
        self.enter(task, function, Call::Read).leave(task, Reason::Sleep)
    }

    /// `waker` makes a waiting thread runnable.
    #[track_caller]
    pub fn wake_by(&mut self, waker: Task, task: Task) -> &mut Self {
        let activity = self.activity(task);
        assert!(!matches!(activity, None | Some(Activity::Running | Activity::Runnable)));
        self.fire("tp_btf/sched_waking", waker, &[self.address(task)]);
        self.begin(task, Some(Activity::Runnable));
        self.thread(task).facts.state = RUNNING;
        self.fire("tp_btf/sched_wakeup", waker, &[self.address(task)]);
        self
    }

    /// The thread is woken just as it goes to sleep, so that `sched_waking` comes before its switch.
    pub fn sleep_and_wake_at_once(&mut self, task: Task, function: &'static str) -> &mut Self {
        self.interrupt(|machine| {
            machine.fire("tp_btf/sched_waking", machine.running[0], &[machine.address(task)]);
            machine
        });
        self.sleep(task, function).begin(task, Some(Activity::Runnable));
        self.thread(task).facts.state = RUNNING;
        self.fire("tp_btf/sched_wakeup", self.running[0], &[self.address(task)]);
        self
    }

    /// An interrupt on the first CPU makes a waiting thread runnable.
    #[track_caller]
    pub fn wake(&mut self, task: Task) -> &mut Self {
        self.interrupt(|machine| machine.wake_by(machine.running[0], task))
    }

    /// The thread is woken, and runs at once.
    #[track_caller]
    pub fn resume(&mut self, task: Task) -> &mut Self {
        self.wake(task).run(task)
    }

    /// The thread's cgroup has been throttled for `ns` more.
    pub fn throttle(&mut self, task: Task, ns: u64) -> &mut Self {
        self.thread(task).facts.throttled_ns += ns;
        self
    }

    /// The `events` happen in an interrupt, on top of the tasks that they name.
    pub fn interrupt(&mut self, events: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.in_interrupt = true;
        events(self).in_interrupt = false;
        self
    }

    /// A signal becomes pending, and wakes the thread if it sleeps.
    pub fn signal(&mut self, task: Task) -> &mut Self {
        self.thread(task).facts.has_signal = true;
        if self.activity(task) == Some(Activity::Sleep) { self.wake(task) } else { self }
    }

    /// The signal is no longer pending: the thread has taken it, or another thread has.
    pub fn take_signal(&mut self, task: Task) -> &mut Self {
        self.thread(task).facts.has_signal = false;
        self
    }
}
