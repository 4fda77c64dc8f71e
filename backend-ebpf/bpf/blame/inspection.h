/* What user space needs to find out who waits for whom: see src/inspector. The first two iterators run on
 * a thread of their own, so they use no scratch, and write to their reader instead of the ring. */
#pragma once
#include "locks/lock_wait.h"

#define WAITID_BY_PID 1

/* User space fills both. */
DEFINE_MAP(wanted, MAP_HASH, F_NO_PREALLOC, MAX_WANTED, struct wanted, u64);
DEFINE_MAP(portraits, MAP_HASH, F_NO_PREALLOC, MAX_PORTRAITS, u32, struct portrait);
DEFINE_MAP(sighting, MAP_ARRAY, 0, 1, u32, struct sighting);
DEFINE_SINGLE(sighting)

INLINE bool is_wanted(u64 within, u64 number)
{
	struct wanted key = { within, number };

	return map_lookup(&wanted, &key);
}

/* The address of the task's number in its innermost pid namespace. */
INLINE u64 inner_upid(struct task_struct *task)
{
	return as_number(task->thread_pid) + OFFSET(pid, numbers) + FOLLOW(task->thread_pid, level) * UPID_BYTES;
}

/* Gives the lock, and its flags as contention_begin has them. */
INLINE u64 awaited_kernel_lock(struct task_struct *task, u32 *flags)
{
	struct thread *thread = thread_of(task);

	if (thread && is_open(&thread->span, LOCK_KERNEL) && !thread->ran_after_window) {
		*flags = thread->span.flags;
		return thread->span.address;
	}
	*flags = noted_flags(as_number(task));
	return noted_blocker(as_number(task));
}

INLINE enum awaited read_awaited(struct task_struct *task, struct sighting *seen)
{
	u32 flags;
	u64 lock = awaited_kernel_lock(task, &flags), owner = lock ? kernel_lock_owner(lock, flags) : 0;
	struct entry entry = arch_entry(task);
	enum call_class class = class_of(entry.call);
	u32 second = entry.arguments[1];

	__builtin_memcpy(seen->arguments, entry.arguments, sizeof(entry.arguments));
	seen->owner_pid = visible_tid_at(WORD_OF(owner, task_struct, group_leader));
	seen->owner_tid = visible_tid_at(owner);
	/* A futex that inherits priority is a kernel lock too. */
	if (seen->owner_tid && !(entry.call == CALL_FUTEX && flags == FLAG_RT))
		return AWAITS_KERNEL_LOCK;
	/* Any futex may stand for a runtime's lock. A waiter for the GIL is often between two sleeps. */
	if (seen->instance && entry.call == CALL_FUTEX && futex_lock(second))
		return AWAITS_FUTEX;
	if (!has_user_stack(task) || observed_state(task) != STATE_SLEEP)
		return AWAITS_NOTHING;
	if (entry.call == CALL_FUTEX)
		return futex_lock(second) == LOCK_FUTEX_PI || (u32)entry.arguments[2] ? AWAITS_FUTEX : AWAITS_NOTHING;
	if (class == CALL_REAPS) {
		s32 child = entry.call != CALL_WAITID ? entry.arguments[0] : entry.arguments[0] == WAITID_BY_PID ? second : 0;

		seen->arguments[0] = child > 0 ? child : 0;
		return AWAITS_CHILD;
	}
	if (class == CALL_EPOLLS)
		return seen->server ? AWAITS_LATCH : AWAITS_NOTHING;
	seen->file = has_descriptor(class) ? open_file(task, entry.arguments[0]) : 0;
	seen->inode = WORD_OF(seen->file, file, f_inode);
	if (entry.call == CALL_FLOCK || entry.call == CALL_FCNTL)
		return entry.call == CALL_FLOCK ? AWAITS_FLOCK : AWAITS_FCNTL;
	return type_of_file(seen->file) != FILE_TYPE_PIPE ? AWAITS_NOTHING : class == CALL_READS ? AWAITS_WRITER : AWAITS_READER;
}

/* Lists the target's threads that may wait for another, and all threads of the wanted processes and their children. */
SEC("iter/task")
int xprof_sight(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct sighting *seen = get_sighting();

	if (!task || !seen || task->exit_state || is_xprof(task))
		return 0;

	struct task_struct *leader = task->group_leader;
	u64 upid = inner_upid(task), pid_namespace = WORD_OF(upid, upid, ns);
	u32 pid = visible_pid(task), parent = visible_pid(task->real_parent);
	bool is_asked_for = is_wanted(0, pid) || is_wanted(0, parent) || is_wanted(pid_namespace, (u32)WORD_OF(upid, upid, nr));

	if (!pid || !(is_asked_for || is_target(task)))
		return 0;

	struct runtime *runtime = has_user_stack(task) ? runtime_of(task) : NULL;

	*seen = (struct sighting){
		.task = (u64)task,
		.switches = task->nvcsw + task->nivcsw,
		.pid_namespace = pid_namespace,
		.process_start_time = leader->start_time,
		.thread_pointer = arch_thread_block(task),
		.sp = arch_entry(task).sp,
		.instance = runtime ? runtime->instance : 0,
		.exit_futex = (u64)task->clear_child_tid,
		.server = server_of(task) ? (u64)program_inode(task) : 0,
		.code_start = FOLLOW(task->mm, start_code),
		.pid = pid,
		.tid = visible_tid(task),
		.inner_tid = WORD_OF(upid, upid, nr),
		.parent = parent,
		.is_asleep = observed_state(task) > STATE_RUNNABLE,
	};
	if (seen->is_asleep || (runtime && observed_state(task) == STATE_RUNNABLE))
		seen->awaited = read_awaited(task, seen);
	read_kernel(seen->name, NAME_BYTES, task->comm);
	read_kernel(seen->process, NAME_BYTES, leader->comm);
	if (seen->awaited || is_asked_for)
		seq_write(context->meta->seq, seen, sizeof(*seen));
	return 0;
}

/* Lists the descriptors of the wanted inodes. */
SEC("iter/task_file")
int xprof_openers(struct bpf_iter__task_file *context)
{
	struct task_struct *task = context->task;
	struct file *file = context->file;

	if (!task || !file)
		return 0;

	struct opener opener = { as_number(file), as_number(file->f_inode), .fd = context->fd, .mode = file->f_mode };

	if (!is_wanted(opener.inode, 0))
		return 0;
	opener.pid = visible_pid(task);
	opener.tid = visible_tid(task);
	seq_write(context->meta->seq, &opener, sizeof(opener));
	return 0;
}

INLINE struct portrait *portrait_of(struct task_struct *task)
{
	u32 tid = visible_tid(task);
	struct portrait *portrait = map_lookup(&portraits, &tid);

	return portrait && !portrait->is_own ? portrait : NULL;
}

/* Takes the stacks, the lock and the object of each thread in `portraits` that is off its CPU. */
SEC("iter/task")
int xprof_portray(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct portrait *portrait = task ? portrait_of(task) : NULL;
	struct scratch *s = sweep_scratch();
	u64 now = monotonic_ns();

	if (!task || !portrait || !s || observed_state(task) == STATE_ON_CPU)
		return 0;

	struct thread *thread = &s->found;
	struct key *key = &thread->key;
	u32 flags;
	u64 lock = awaited_kernel_lock(task, &flags);

	*key = (struct key){ .state = observed_state(task) };
	thread->pid = visible_pid(task);
	thread->tid = visible_tid(task);
	begin_cause(s, thread, now);
	if (!read_user_lock(s, task, key->state) && lock) {
		s->cause.lock = LOCK_UNSEEN;
		note_kernel_lock(s, as_number(task), lock, 0);
	}
	s->cause.task = 0;
	note_runtime_futex(s, task, thread, TASK_PORTRAYED);
	key->cause = identify_cause(s);
	if (has_descriptor(class_of(arch_entry(task).call)) && has_user_stack(task))
		key->object = name_file(s, open_file(task, arch_entry(task).arguments[0]), USE_IS_SLOW);
	key->kernel_stack = other_kernel_stack(s, task);
	key->user_stack = other_user_stack(s, task, thread, TASK_PORTRAYED, now);
	if (!READ_ONCE(portrait->is_own))
		portrait->key = *key;
	seq_write(context->meta->seq, key, 1);
	return 0;
}

/* For a thread that does run, user space puts this on its timer and its switches for a moment. */
SEC("perf_event")
int xprof_glimpse(void *context)
{
	struct task_struct *task = current_task();
	struct portrait *portrait = portrait_of(task);
	struct scratch *s = cpu_scratch();

	if (!portrait || !s)
		return 0;
	portrait->is_own = true;
	portrait->key = (struct key){ .kernel_stack = own_kernel_stack(s, context, ORIGIN_SAMPLE) };
	portrait->key.user_stack = running_user_stack(s, task, NULL, task_user_registers(task), visible_pid(task), visible_tid(task),
						      monotonic_ns(), STACK_OF_CALL);
	return 0;
}
