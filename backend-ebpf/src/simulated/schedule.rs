//! Makes a machine's threads do random things, and traces them in random intervals.

use fastrand::Rng;
use xprof_core::Request;
use xprof_simulator::{Activity, Call, Machine, Reason, Stretch, Task};

use super::report::Report;
use super::requests::{NEW_KERNEL, OLD_KERNEL, Options};
use super::trace::Trace;

const STEPS: usize = 400;
const MOST_THREADS: usize = 8;
/// Each function, why it is in the kernel, and why it leaves its CPU.
const DEPARTURES: [(&str, Call, Reason); 10] = [
    ("work", Call::None, Reason::Preempted),
    ("read", Call::Read, Reason::PreemptedBeforeSleep),
    ("read", Call::Read, Reason::Sleep),
    ("poll", Call::Read, Reason::Sleep),
    ("write", Call::Write, Reason::Io),
    ("fault", Call::None, Reason::Blocked),
    ("work", Call::None, Reason::Stopped),
    ("lock_a", Call::Futex(0xa0), Reason::Sleep),
    ("lock_a", Call::Futex(0xa0), Reason::Sleep),
    ("lock_b", Call::Futex(0xb0), Reason::Sleep),
];

/// What goes wrong, from the window's start on.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    SkippedProbes,
    FullMaps,
    CostlyStacks,
}

/// What really happened, and what the trace made of it.
pub struct Outcome {
    /// Each with its thread's name.
    pub stretches: Vec<(String, Stretch)>,
    /// The thread's name and the time of each.
    pub samples: Vec<(String, u64)>,
    pub reports: Vec<Report>,
}

struct Schedule {
    random: Rng,
    /// The first never exits, and only its process has more than one thread.
    tasks: Vec<Task>,
    created: usize,
    samples: Vec<(String, u64)>,
    is_armed: bool,
    /// Then sched_waking gives the time of a wake-up, and not the scheduler's stamp.
    is_old_kernel: bool,
    skips_probes: bool,
}

impl Schedule {
    /// Some events share their time with the one before, and some waits are long ones.
    fn pause(&mut self) -> u64 {
        match self.random.u8(..40) {
            0 => self.random.u64(..3_000_000),
            1..5 => 0,
            _ => self.random.u64(..100),
        }
    }

    fn maybe_skip(&mut self, machine: &mut Machine, program: &'static str) {
        if self.skips_probes && self.random.u8(..6) == 0 {
            machine.skip(program);
        }
    }

    fn create(&mut self, machine: &mut Machine, parent: Task, is_thread: bool) {
        self.created += 1;
        let name = format!("task{}", self.created);
        machine.enter(parent, "create", Call::None);
        let child = if is_thread {
            machine.create_thread(parent, &name)
        } else {
            machine.fork(parent, &name)
        };
        self.tasks.push(child);
    }

    fn step(&mut self, machine: &mut Machine) {
        let index = self.random.usize(..self.tasks.len());
        let task = self.tasks[index];
        match machine.activity(task) {
            None => _ = machine.free(self.tasks.remove(index)),
            Some(Activity::Running) => self.step_running(machine, task),
            Some(Activity::Runnable) if machine.idle_cpu().is_none() => {}
            Some(Activity::Runnable) => {
                self.maybe_skip(machine, "xprof_switch");
                machine.run(task);
            }
            // The first sweep would not take such a thread for a lock's waiter once it is runnable.
            Some(_) if !self.is_armed && machine.function(task).starts_with("lock_") => {}
            // No thread runs in the very nanosecond in which it is woken.
            Some(Activity::Sleep) if self.random.bool() => {
                let later = machine.now() + 1;
                machine.signal(task).at(later);
            }
            Some(_) => {
                if self.is_old_kernel {
                    self.maybe_skip(machine, "xprof_waking");
                }
                let later = machine.now() + 1;
                machine.wake(task).at(later);
            }
        }
    }

    fn step_running(&mut self, machine: &mut Machine, task: Task) {
        let root = self.tasks[0];
        machine.take_signal(task);
        match self.random.u8(..12) {
            0 if self.is_armed && task != root => _ = machine.leave(task, Reason::Exit),
            1 | 2 if self.is_armed && self.tasks.len() < MOST_THREADS => {
                let is_thread = machine.pid(task) == machine.pid(root) && self.random.bool();
                self.create(machine, task, is_thread);
            }
            3 | 4 => {
                self.samples.push((machine.name(task).into(), machine.now()));
                machine.sample(task, "work");
            }
            _ => {
                let (function, call, reason) = self.random.choice(DEPARTURES).unwrap();
                let next = self.tasks[self.random.usize(..self.tasks.len())];
                machine.enter(task, function, call);
                self.maybe_skip(machine, "xprof_switch");
                match machine.activity(next) {
                    Some(Activity::Runnable) => machine.switch(task, reason, next),
                    _ => machine.leave(task, reason),
                };
            }
        }
    }

    /// User space reads the ring only now and then.
    fn steps(&mut self, trace: &mut Trace, count: usize) {
        for _ in 0..count {
            let time = trace.machine.now() + self.pause();
            let reads_ring = self.random.bool();
            self.step(if reads_ring { trace.at(time) } else { trace.machine.at(time) });
        }
    }

    /// Threads are busy in every phase of the trace's start.
    fn start(&mut self, mut request: Request) -> Trace {
        let mut machine = Machine::default();
        let root = machine.spawn("root");
        self.tasks.push(root);
        (0..3).for_each(|_| self.create(&mut machine, root, false));
        (0..20).for_each(|_| self.step(&mut machine));
        if self.random.bool() {
            request = request.pid(machine.pid(root));
        }
        self.is_old_kernel = self.random.bool();
        request = request.kernel(if self.is_old_kernel { OLD_KERNEL } else { NEW_KERNEL });
        let mut trace = Trace::attach(machine, request.in_intervals());
        self.steps(&mut trace, 5);
        trace.control.thaw();
        self.steps(&mut trace, 5);
        let mut trace = trace.arm();
        self.is_armed = true;
        self.steps(&mut trace, 10);
        trace.open_at(trace.machine.now() + 1);
        trace.after(1);
        trace
    }
}

pub fn run(random: Rng, request: Request, trouble: Trouble) -> Outcome {
    let (tasks, created, samples, is_armed, is_old_kernel, skips_probes) = Default::default();
    let mut schedule =
        Schedule { random, tasks, created, samples, is_armed, is_old_kernel, skips_probes };
    let mut trace = schedule.start(request);
    match trouble {
        Trouble::None => {}
        Trouble::SkippedProbes => schedule.skips_probes = true,
        Trouble::FullMaps => _ = trace.machine.limit("waits", 5).limit("counts", 2),
        Trouble::CostlyStacks => _ = trace.machine.set_stack_cost(20_000),
    }
    let (mut reports, mut seam) = (Vec::new(), None);
    for _ in 0..STEPS / 10 {
        let now = trace.machine.now();
        match seam {
            None if schedule.random.u8(..4) == 0 => {
                trace.plan_seam(*seam.insert(now + schedule.random.u64(1..500)))
            }
            Some(time) if time <= now && schedule.random.bool() => {
                reports.push(trace.cut_at(now));
                seam = None;
            }
            _ => {}
        }
        if trouble == Trouble::FullMaps {
            trace.machine.clog_ring(schedule.random.choice([0, 12, 14, 15, 16]).unwrap());
        }
        schedule.steps(&mut trace, 10);
    }
    let end = trace.machine.now() + 1;
    trace.stop_at(end);
    schedule.steps(&mut trace, 20);
    if seam.is_some_and(|time| time < end) {
        reports.push(trace.cut_at(trace.machine.now()));
    }
    let machine = &trace.machine;
    let stretches =
        machine.stretches().map(|it| (machine.name(it.task).into(), it.clone())).collect();
    reports.push(trace.finish());
    Outcome { stretches, samples: schedule.samples, reports }
}
