/* Processes and tasks. Rust keeps the facts, and has them written into these structs before each probe. */
#pragma once

#define DESCRIPTORS 64
#define COOKIE_WORD PT_WORDS
#define USER64_CS 0x33
#define EXIT_DEAD 0x10

struct fake_process {
	struct signal_struct signal;
	struct sighand_struct sighand;
	struct mm_struct mm;
	struct files_struct files;
	struct fdtable table;
	struct file *descriptors[DESCRIPTORS];
	struct file program;
	struct inode program_inode;
};

struct fake_task {
	struct task_struct task;
	struct pid pid;
	u64 registers[PT_WORDS + 1];
	struct rq run_queue; /* of the CPU, if this is its idle task */
	struct cfs_rq group; /* as if each task had a cgroup of its own */
};

/* The twin of TaskFacts in src/ffi.rs. */
struct task_facts {
	struct fake_process *process;
	struct task_struct *leader;
	struct task_struct *parent;
	u64 pid;
	u64 tgid;
	u64 state;
	u64 voluntary_switches;
	u64 forced_switches;
	u64 runtime;
	u64 exec_id;
	u64 call;
	u64 arguments[3];
	u64 result;
	u64 pc;
	u64 sp;
	u64 fp;
	u64 cookie;
	u64 cpu;
	u64 throttled_ns; /* so far */
	u64 queued_at;	  /* by the run queue's clock, or zero */
	u64 run_delay;
	u64 queue_clock;
	u8 name[NAME_BYTES];
	bool on_cpu;
	bool on_run_queue;
	bool in_iowait;
	bool is_frozen;
	bool has_signal;
	bool has_exited;
};

const u64 PROCESS_BYTES = sizeof(struct fake_process), TASK_BYTES = sizeof(struct fake_task);
const u64 SIGLOCK_OFFSET = OFFSET(fake_process, sighand.siglock);
const u64 MMAP_LOCK_OFFSET = OFFSET(fake_process, mm.mmap_lock);
const u64 RUN_QUEUE_LOCK_OFFSET = OFFSET(fake_task, run_queue.__lock);

/* All tasks share one cgroup and one pid namespace. */
static struct kernfs_node root_node = { .id = 1 };
static struct cgroup root_cgroup = { .kn = &root_node };
static struct css_set root_set = { .dfl_cgrp = &root_cgroup };
static char pid_namespace;

static void link_process(struct fake_process *process)
{
	process->mm.start_code = process->mm.exec_vm = 1;
	process->mm.exe_file = &process->program;
	process->program.f_inode = &process->program_inode;
	process->files.fdt = &process->table;
	process->table = (struct fdtable){ DESCRIPTORS, process->descriptors };
}

static void set_registers(u64 *registers, const struct task_facts *facts)
{
	registers[ORIG_RAX] = facts->call;
	registers[RDI] = facts->arguments[0];
	registers[RSI] = facts->arguments[1];
	registers[RDX] = facts->arguments[2];
	registers[RAX] = facts->result;
	registers[RIP] = facts->pc;
	registers[RSP] = facts->sp;
	registers[RBP] = facts->fp;
	registers[CS] = USER64_CS;
	registers[COOKIE_WORD] = facts->cookie;
}

/* As in the kernel, a task has lost its memory, its files and its pid by the time of its last switch. */
void set_task(struct fake_task *fake, const struct task_facts *facts)
{
	struct fake_process *process = facts->process;
	bool is_idle = !facts->pid, has_memory = !is_idle && !facts->has_exited;

	link_process(process);
	set_registers(fake->registers, facts);
	fake->pid.numbers[0] = (struct upid){ facts->pid, (void *)&pid_namespace };
	if (is_idle)
		fake->run_queue = (struct rq){ .idle = &fake->task, .stop = &fake->task };
	fake->run_queue.clock = facts->queue_clock;
	fake->group.rq = &fake->run_queue;
	fake->group.throttled_clock_self_time = facts->throttled_ns;
	fake->task = (struct task_struct){
		.thread_info.cpu = facts->cpu,
		.se.cfs_rq = &fake->group,
		.sched_info.last_queued = facts->queued_at,
		.sched_info.run_delay = facts->run_delay,
		.__state = facts->state,
		.flags = is_idle ? PF_KTHREAD : facts->has_exited ? PF_EXITING : 0,
		.on_cpu = facts->on_cpu,
		.on_rq = facts->on_run_queue,
		.exit_state = facts->has_exited ? EXIT_DEAD : 0,
		.pid = facts->pid,
		.tgid = facts->tgid,
		.in_iowait = facts->in_iowait,
		.frozen = facts->is_frozen,
		.jobctl = facts->is_frozen ? JOBCTL_TRAP_FREEZE : 0,
		.nvcsw = facts->voluntary_switches,
		.nivcsw = facts->forced_switches,
		.self_exec_id = facts->exec_id,
		.se.sum_exec_runtime = facts->runtime,
		.mm = has_memory ? &process->mm : NULL,
		.real_parent = facts->parent,
		.group_leader = facts->leader,
		.thread_pid = facts->has_exited && facts->pid != facts->tgid ? NULL : &fake->pid,
		.signal = &process->signal,
		.pending.signal.sig = { facts->has_signal },
		.files = has_memory ? &process->files : NULL,
		.cgroups = &root_set,
		.sighand = &process->sighand,
	};
	__builtin_memcpy(fake->task.comm, facts->name, NAME_BYTES);
}

/* `file` is null for a descriptor that is closed. */
void set_descriptor(struct fake_process *process, u64 fd, struct file *file)
{
	process->descriptors[fd % DESCRIPTORS] = file;
}
