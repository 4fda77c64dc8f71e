/* Iterators, which user space runs over all threads to learn what was so before the trace. */
#pragma once
#include "locks/lock_wait.h"

#define MAX_TREE_DEPTH 256

/* On overlayfs and btrfs two files can have the same numbers. There the inode's address names the file, and user
 * space holds it open, which pins that. */
static long note_binary(u32 index, struct file ***open_files)
{
	struct control *shared = get_control();
	struct file *file = NULL;
	u64 slot = index;

	PIN(slot);
	if (!shared || slot >= MAX_BINARIES)
		return LOOP_STOP;
	read_kernel(&file, sizeof(file), *open_files + (u32)config.binary_fds[slot]);

	u64 inode = WORD_OF(file, file, f_inode);
	u64 number = file_number(WORD_OF(WORD_OF(inode, inode, i_sb), super_block, s_dev), WORD_OF(inode, inode, i_ino),
				 WORD_OF(inode, inode, i_generation));

	if (!inode)
		COUNT(untracked, 1);
	shared->binaries[slot] = config.pinned_binaries >> slot & 1 ? inode : number;
	return LOOP_GO_ON;
}

/* Learns how the kernel sees xprof itself and the files that it holds. Runs first. */
SEC("iter/task")
int xprof_introduce(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct control *shared = get_control();
	struct pid *pid = NULL;
	struct file **open_files = NULL;

	if (!task || !shared || task->pid != current_task()->pid)
		return 0;
	ask_for_first_hooks();
	shared->own_tgid = task->tgid;
	shared->own_pid_level = FOLLOW(task->thread_pid, level);
	read_kernel(&pid, sizeof(pid), &task->thread_pid);
	read_kernel(&shared->own_pid_namespace, sizeof(u64),
		    (char *)&pid->numbers[0].ns + shared->own_pid_level * 2 * sizeof(u64));
	read_kernel(&open_files, sizeof(open_files), &FOLLOW(task->files, fdt)->fd);
	loop(config.binary_count, note_binary, &open_files, 0);
	return 0;
}

struct ancestry {
	struct task_struct *task;
	bool found;
};

static long check_ancestor(u32 depth, struct ancestry *line)
{
	u32 pid = visible_pid(line->task);

	line->found = map_lookup(&roots, &pid);
	if (line->found || !pid)
		return LOOP_STOP;
	line->task = line->task->real_parent;
	return LOOP_GO_ON;
}

/* Finds the named pids and their present descendants. xprof_fork adds later ones. */
SEC("iter/task")
int xprof_enlist(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task)
		return 0;

	struct ancestry line = { .task = task };

	loop(config.follow_children ? MAX_TREE_DEPTH : 1, check_ancestor, &line, 0);
	if (line.found)
		join_tree(task);
	return 0;
}

/* Tells which executables the target runs, so that a server or a runtime is known before it is traced. */
SEC("iter/task")
int xprof_survey(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct program_record record;

	if (task && is_target(task) && visible_tid(task))
		announce_program(task, &record, visible_pid(task), visible_tid(task), monotonic_ns());
	return 0;
}

/* Starts to trace the matching threads that no event has brought in: above all those that
 * are blocked. It writes a byte for each, so that user space can empty the ring in between. */
SEC("iter/task")
int xprof_adopt(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct control *shared = get_control();
	struct scratch *s = sweep_scratch();
	u64 now = monotonic_ns();

	if (!task || !shared || !s || thread_of(task) || !is_target(task))
		return 0;
	if (!visible_tid(task))
		return 0;

	struct thread *entry = &s->found;
	enum state state = observed_state(task);

	*entry = (struct thread){};
	describe(task, entry, now);
	if (follows_switches() && state != STATE_ON_CPU) {
		begin_wait(task, entry, state, shared->rescan_since ?: now, false);

		struct key *key = describe_found_wait(s, task, entry, now);

		if (key) {
			key->kernel_stack = other_kernel_stack(s, task);
			key->user_stack = other_user_stack(s, task, entry, (u64)task, now);
		}
	}
	set_mark(task, true);
	if (!insert_thread(task, entry))
		COUNT(untracked, 1);
	seq_write(context->meta->seq, entry, 1);
	return 0;
}

/* Under CPU_BY_CLOCK, just before the window and just after it. */
SEC("iter/task")
int xprof_clocks(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread *thread = task ? thread_of(task) : NULL;

	if (task && thread)
		read_cpu_clock(task, thread, monotonic_ns());
	return 0;
}

/* As an interval or the window ends: since when threads have been runnable, and why they have not run. */
SEC("iter/task")
int xprof_run_queues(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct scratch *s = sweep_scratch();

	if (!task || !s)
		return 0;

	struct thread *thread = thread_of(task);
	struct history *history = follows_cpus() && READ_BITS(task, on_cpu) ? history_at(history_of_cpu(task->thread_info.cpu)) : NULL;

	if (thread && !thread->ran_after_window) {
		u64 now = monotonic_ns(), since = READ_ONCE(thread->since);
		bool was_known = thread->woken_at;

		if (trusts_queue_stamps() && observed_state(task) == STATE_RUNNABLE)
			find_wakeup(task, thread, now);
		/* It may have run meanwhile, and begun another wait. */
		if (!was_known && READ_ONCE(thread->since) != since && thread->key.state != STATE_RUNNABLE)
			thread->woken_at = 0;
		note_throttling(thread, now);
	}
	/* That CPU may have had no switch at all. */
	if (history && !history->present)
		history->present = process_as_waker(s, task);
	return 0;
}

/* The version 1 freezer changes a sleeping thread's state in place, and a thaw may change it back. No
 * tracepoint tells of either, so user space runs this often while there is such a freezer. */
SEC("iter/task")
int xprof_freezer(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread *thread = task && task->__state == TASK_FROZEN ? thread_of(task) : NULL;
	struct control *shared = get_control();

	if (!thread || !shared || is_frozen(shared->freezer_until))
		return 0;
	if (thread->key.state < STATE_SLEEP || thread->key.state > STATE_BLOCKED || thread->woken_at)
		return 0;
	cross_seam(task, thread, shared->freezer_until);
	if (thread->since < shared->freezer_until)
		thread->frozen_ns += within_window(thread->since > shared->freezer_since ? thread->since : shared->freezer_since,
						   shared->freezer_until);
	return 0;
}

/* Gives new stacks to waits that are still going on: those that went without under --overhead, and those whose
 * stacks user space has not got whole. The user stack is read from the waiting thread, so before the window's end
 * only a wait that is likely to last is worth it. */
SEC("iter/task")
int xprof_revisit(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread *thread = task ? thread_of(task) : NULL;
	struct scratch *s = sweep_scratch();
	struct control *shared = get_control();

	if (!task || !thread || !s || !shared)
		return 0;

	u64 now = monotonic_ns(), since, still, kernel_stack;
	struct key *skipped = skipped_wait(thread, now, shared->revisit_after, &since);
	struct retake *retake = lookup_by_address(&retakes, task);

	if (retake && retake->since == since)
		kernel_stack = retake->kernel_stack;
	else if (skipped && thread->late.since != since)
		kernel_stack = skipped->kernel_stack;
	else
		return 0;
	if (thread->key.state == STATE_ON_CPU || thread->ran_after_window || thread->resumed_at)
		return 0;
	if (!thread->announced)
		announce_thread(task, thread, now);
	kernel_stack = kernel_stack ?: other_kernel_stack(s, task);

	u64 user_stack = other_user_stack(s, task, thread, (u64)task, now);

	BARRIER();
	present_wait(thread, &still);
	if (still == since && thread->key.state != STATE_ON_CPU && !thread->ran_after_window && !thread->resumed_at)
		keep_late_stacks(thread, since, kernel_stack, user_stack);
	seq_write(context->meta->seq, thread, 1);
	return 0;
}
