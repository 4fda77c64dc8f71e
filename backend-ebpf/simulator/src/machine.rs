//! The machine: its clock, its tasks, and running the programs that are attached to an event.

use crate::calls;
use crate::ffi::{self, Program, TaskFacts};
use crate::helpers::{Context, Kernel, with_kernel};
use crate::memory::Memory;
use crate::scheduler::{Activity, Stretch};
use crate::sockets::Socket;

pub const CPUS: usize = 4;
/// Near the kernel's limit, so that no real process is likely to have one of the machine's pids.
const FIRST_PID: u64 = 4_190_000;
const HEAP_BYTES: usize = 16 << 20;
/// A program's arguments are followed by its function's result, at this word.
pub const RESULT_WORD: usize = 7;

/// A thread. The first tasks are the CPUs' idle tasks, and xprof comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task(pub(crate) usize);

pub const XPROF: Task = Task(CPUS);

pub struct Thread {
    pub address: u64,
    pub facts: TaskFacts,
    /// What it has been doing since when. None for the idle tasks, xprof, and one that has exited.
    pub stretch: Option<Stretch>,
    pub name: String,
    pub function: &'static str,
    pub cpu: usize,
    pub is_freed: bool,
}

/// A thread of the host can have one machine at a time.
pub struct Machine {
    heap: Memory,
    heap_used: u64,
    pub(crate) threads: Vec<Thread>,
    /// The addresses of freed tasks. Like the kernel, the machine uses them again.
    pub(crate) free_tasks: Vec<u64>,
    pub(crate) running: [Task; CPUS],
    pub(crate) sockets: Vec<Socket>,
    pub(crate) functions: Vec<&'static str>,
    pub(crate) ended_stretches: Vec<Stretch>,
    pub(crate) attached: Vec<(&'static str, &'static Program)>,
    pub(crate) to_skip: Vec<&'static str>,
    pub(crate) in_interrupt: bool,
}

impl Default for Machine {
    /// The clock starts at 1 ns, since to the probes a time of zero means none.
    fn default() -> Self {
        let heap = Memory::new(HEAP_BYTES);
        with_kernel(|kernel| {
            assert!(kernel.heap.is_empty(), "this thread has a machine already");
            (kernel.now, kernel.heap) = (1, heap.addresses.clone());
        });
        let mut machine = Self {
            heap,
            heap_used: 0,
            threads: Vec::new(),
            free_tasks: Vec::new(),
            running: std::array::from_fn(Task),
            sockets: Vec::new(),
            functions: Vec::new(),
            ended_stretches: Vec::new(),
            attached: Vec::new(),
            to_skip: Vec::new(),
            in_interrupt: false,
        };
        for cpu in 0..CPUS {
            let idle = machine.new_process(&format!("swapper/{cpu}"), Task(0));
            let thread = machine.thread(idle);
            (thread.cpu, thread.facts.pid, thread.facts.tgid) = (cpu, 0, 0);
        }
        machine.new_process("xprof", Task(0));
        machine
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        with_kernel(|kernel| *kernel = Kernel::default());
    }
}

impl Machine {
    pub fn now(&self) -> u64 {
        with_kernel(|kernel| kernel.now)
    }

    /// Moves the clock on to `time`.
    #[track_caller]
    pub fn at(&mut self, time: u64) -> &mut Self {
        let passed = time.checked_sub(self.now()).expect("the clock cannot go back");
        with_kernel(|kernel| kernel.now = time);
        for task in self.running {
            self.thread(task).facts.runtime += passed;
        }
        self
    }

    pub fn pid(&self, task: Task) -> u32 {
        self.threads[task.0].facts.tgid as u32
    }

    pub fn name(&self, task: Task) -> &str {
        &self.threads[task.0].name
    }

    /// The function from which the thread last entered the kernel.
    pub fn function(&self, task: Task) -> &'static str {
        self.threads[task.0].function
    }

    pub(crate) fn thread(&mut self, task: Task) -> &mut Thread {
        &mut self.threads[task.0]
    }

    pub(crate) fn address(&self, task: Task) -> u64 {
        self.threads[task.0].address
    }

    pub(crate) fn allocate(&mut self, bytes: u64) -> u64 {
        let address = self.heap.addresses.start + self.heap_used;
        // The gap lets the probes read a whole word at a struct's last field.
        self.heap_used += bytes.next_multiple_of(8) + 8;
        assert!(self.heap_used <= HEAP_BYTES as u64, "the machine's heap is full");
        address
    }

    /// A thread in the process of `relative`, which has not begun to run or to wait.
    pub(crate) fn new_thread(&mut self, name: &str, relative: Task) -> Task {
        let task = Task(self.threads.len());
        let address = self.free_tasks.pop().unwrap_or_else(|| self.allocate(ffi::TASK_BYTES));
        let (facts, function) = match self.threads.get(relative.0) {
            Some(thread) => (thread.facts.clone(), thread.function),
            None => (calls::first_registers(), "main"),
        };
        let pid = FIRST_PID + task.0 as u64;
        let facts = TaskFacts { pid, on_cpu: false, has_signal: false, runtime: 0, ..facts };
        let (stretch, cpu, is_freed) = (None, 0, false);
        self.threads.push(Thread {
            address,
            facts,
            stretch,
            name: name.into(),
            function,
            cpu,
            is_freed,
        });
        task
    }

    pub(crate) fn new_process(&mut self, name: &str, parent: Task) -> Task {
        let task = self.new_thread(name, parent);
        let process = self.allocate(ffi::PROCESS_BYTES);
        let (leader, parent) = (self.address(task), self.address(parent));
        let facts = &mut self.thread(task).facts;
        *facts = TaskFacts { process, leader, parent, tgid: facts.pid, ..facts.clone() };
        task
    }

    /// Runs the programs that are attached at `place`, on the CPU that `current` runs on.
    pub(crate) fn fire(&mut self, place: &str, current: Task, arguments: &[u64]) {
        self.fire_with_result(place, current, arguments, 0);
    }

    pub(crate) fn fire_with_result(
        &mut self,
        place: &str,
        current: Task,
        arguments: &[u64],
        result: u64,
    ) {
        let mut words = [0; RESULT_WORD + 1];
        words[..arguments.len()].copy_from_slice(arguments);
        words[RESULT_WORD] = result;
        self.fire_with_context(place, current, words.as_ptr() as u64);
    }

    pub(crate) fn fire_with_context(&mut self, place: &str, current: Task, context: u64) {
        let attached = self.attached.iter().filter(|(hooked, _)| *hooked == place);
        for program in Vec::from_iter(attached.map(|&(_, program)| program)) {
            match self.to_skip.iter().position(|&name| name == program.name.text()) {
                Some(at) => _ = self.to_skip.remove(at),
                None => self.run_program(program, current, context),
            }
        }
    }

    pub(crate) fn run_program(&mut self, program: &Program, current: Task, context: u64) {
        self.write_structs();
        let Thread { address: task, cpu, function, .. } = *self.thread(current);
        let (return_address, in_interrupt) = (self.return_address(function), self.in_interrupt);
        let stack_top = std::hint::black_box(&raw const context) as u64;
        let place = Context { cpu, task, return_address, in_interrupt, stack_top };
        with_kernel(|kernel| kernel.context = place);
        // SAFETY: the context is the one that the kernel gives to a program at this place.
        unsafe { (program.run)(context) };
    }

    /// It runs as fast as the probes' clock, from another start.
    pub(crate) fn queue_clock(&self) -> u64 {
        self.now() + 777_000
    }

    fn write_structs(&mut self) {
        let queue_clock = self.queue_clock();
        for thread in self.threads.iter_mut().filter(|thread| !thread.is_freed) {
            let Thread { address, facts, name, stretch, .. } = thread;
            let activity = stretch.as_ref().map(|stretch| stretch.activity);
            facts.on_cpu = activity == Some(Activity::Running);
            facts.on_run_queue = facts.on_cpu || activity == Some(Activity::Runnable);
            facts.queue_clock = queue_clock;
            facts.name = Default::default();
            facts.name[..name.len()].copy_from_slice(name.as_bytes());
            // SAFETY: the task, and all that its facts point to, were allocated with the C's sizes.
            unsafe { ffi::set_task(*address, facts) };
        }
        for socket in &self.sockets {
            // SAFETY: as for a task.
            unsafe { ffi::set_socket(socket.address, &socket.facts) };
        }
    }
}
