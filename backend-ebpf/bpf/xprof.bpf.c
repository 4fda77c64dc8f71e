/* The probes. The arguments of a BTF tracepoint arrive as an array of words. */
#include "contention.h"
#include "functions.h"
#include "queue_hooks.h"
#include "sweep.h"
#include "waker.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
/* Lets `scripts/build-bpf --check` tell which sources this object was built from. */
char source_digest[] SEC(".comment.xprof") = "source digest " SOURCE_DIGEST;

INLINE void switch_out(u64 *args, struct thread *thread, u64 now)
{
	bool preempted = args[0];
	struct task_struct *task = (void *)args[1];
	u32 bits = args[3];
	bool dead = bits & TASK_DEAD && !preempted;
	struct scratch *s = cpu_scratch();

	if (!s)
		return;
	charge(s, task, thread, now);
	if (thread->key.state != STATE_ON_CPU)
		catch_up(thread, 1, now);
	if (watches(WATCH_SPANS | WATCH_USER_LOCKS))
		review_span(s, thread, now, dead);
	/* A probe that is being preempted holds on to the entry. */
	if (thread->span.phase != SPAN_BUSY && !refresh(task, thread, now))
		return;
	if (dead) {
		untrack(task, thread, now);
		return;
	}
	if (config.time_cpu)
		thread->cpu_ns += within_window(thread->since, now);

	/* A thread may be preempted, or find a signal pending, after it has set its state. */
	bool runnable = preempted || bits == TASK_RUNNING || task->__state == TASK_RUNNING;
	enum state state = runnable ? STATE_RUNNABLE : sleep_state(task, bits);

	begin_wait(task, thread, state, now);

	struct key *key = describe_own_wait(s, task, thread, now);

	if (key) {
		key->kernel_stack = own_kernel_stack(s, args, ORIGIN_SWITCH);
		key->user_stack = own_user_stack(s, task, thread, now, true);
	}
}

INLINE void switch_in(struct task_struct *task, struct thread *thread, u64 now)
{
	if (watches(WATCH_ACCEPTORS))
		charge(cpu_scratch(), task, thread, now);
	if (thread->key.state == STATE_ON_CPU)
		count_missed_switch(thread, now);
	else if (!set_aside(task, thread, now))
		end_wait(thread, now);
	thread->key.state = STATE_ON_CPU;
	thread->since = now;
}

SEC("tp_btf/sched_switch")
int xprof_switch(u64 *args)
{
	u64 now = 0;
	struct thread *leaving = find_or_track((void *)args[1], &now);

	if (leaving && !is_frozen(now))
		switch_out(args, leaving, now);

	struct thread *coming = find_or_track((void *)args[2], &now);

	if (!coming)
		return 0;
	if (is_frozen(now))
		coming->ran_after_window = true;
	else
		switch_in((void *)args[2], coming, now);
	return 0;
}

/* Unlike sched_waking, this never comes before the switch that began the wait. */
SEC("tp_btf/sched_wakeup")
int xprof_wakeup(u64 *args)
{
	struct thread *thread = lookup_by_address(&threads, (void *)args[0]);

	if (!thread)
		return 0;
	if (thread->key.state != STATE_ON_CPU && !thread->woken_at) {
		u64 now = monotonic_ns();

		if (is_frozen(now))
			return 0;
		thread->woken_at = now;
		if (watches(WATCH_WAKERS))
			confirm_waker(thread);
	}
	thread->pending_waker = 0;
	return 0;
}

SEC("perf_event")
int xprof_sample(void *context)
{
	struct task_struct *task = current_task();
	u64 now = 0;
	struct thread *thread = find_or_track(task, &now);
	struct scratch *s = cpu_scratch();

	if (!thread || !s || is_frozen(now) || !within_window(0, now))
		return 0;
	if (thread->key.state != STATE_ON_CPU) {
		charge(s, task, thread, now);
		catch_up(thread, 0, now);
	}
	if (watches(WATCH_ACCEPTORS) ? !weigh_sample(task, NULL) : !refresh(task, thread, now))
		return 0;

	struct key key = {
		.thread = thread->key.thread,
		.kernel_stack = own_kernel_stack(s, context, ORIGIN_SAMPLE),
		.user_stack = own_user_stack(s, task, thread, now, false),
		.state = STATE_ON_CPU,
		.cause = own_server_state(s, task, thread, now),
	};
	if (!watches(WATCH_ACCEPTORS))
		return add_count(&key, 1);
	key.state = STATE_CHARGE_SAMPLE;
	weigh_sample(task, &key);
	/* Charges leave a ticket unspent, since each listener needs it. */
	key.state = STATE_ON_CPU;
	return has_ticket(&key) ? add_count(&key, 0) : 0;
}

/* Runs in the parent with interrupts off, so unlike sched_process_fork it is never skipped. */
SEC("tp_btf/sched_wakeup_new")
int xprof_fork(u64 *args)
{
	struct task_struct *parent = current_task(), *child = (void *)args[0];
	bool is_process = child->tgid != parent->tgid;
	u64 now = monotonic_ns();

	/* The addresses may be those of a task whose end was missed. */
	if (is_process) {
		delete_by_address(&spaces, child->signal);
		delete_by_address(&members, child->signal);
		if (config.filters & FILTER_TREE && config.follow_children && in_tree(parent))
			join_tree(child);
		if (watches(WATCH_ACCEPTORS))
			inherit_posts(parent, child);
	}
	if (is_frozen(now))
		return 0;
	delete_by_address(&threads, child);

	struct thread *thread = is_target(child) ? track(child, now) : NULL;

	if (!thread)
		return 0;
	if (follows_switches())
		begin_wait(child, thread, STATE_RUNNABLE, now);

	struct thread *forker = lookup_by_address(&threads, parent);
	struct scratch *s = cpu_scratch();

	if (!is_process || !forker || !s || !has_user_stack(child))
		return 0;
	inherit_space(parent, forker->pid, child, thread->pid);
	/* A new process waits for its first CPU on a copy of its parent's stack. */
	if (wants_state(STATE_RUNNABLE))
		thread->key.user_stack = own_user_stack(s, parent, forker, now, false);
	return 0;
}

/* This probe can be preempted, so it only leaves a mark for the thread's next event. */
SEC("tp_btf/sched_process_exec")
int xprof_exec(u64 *args)
{
	u64 now = 0;
	struct thread *thread = find_or_track((void *)args[0], &now);

	if (thread)
		thread->exec_at = now;
	return 0;
}

SEC("tp_btf/sched_process_free")
int xprof_free(u64 *args)
{
	struct task_struct *task = (void *)args[0];

	if (!is_frozen(monotonic_ns()))
		delete_by_address(&threads, task);
	if (watches(WATCH_ACCEPTORS))
		delete_by_address(&charges, task);
	if (task->pid == task->tgid) {
		if (watches(WATCH_ACCEPTORS))
			delete_by_address(&posts, task->signal);
		delete_by_address(&spaces, task->signal);
		delete_by_address(&members, task->signal);
	}
	return 0;
}

/* Fires as mmap looks for a free place: after a dlclose, and before the next dlopen can
 * bring the amount of code back to what it was. */
SEC("tp_btf/vm_unmapped_area")
int xprof_mmap(u64 *args)
{
	struct task_struct *task = current_task();
	struct space *space = lookup_by_address(&spaces, task->signal);

	if (space)
		follow_code_size(space, task);
	return 0;
}

/* Blocked threads can join the target without an event of their own. */
INLINE void ask_for_sweep(void)
{
	struct control *shared = get_control();
	u32 record = RECORD_RESCAN;

	if (shared && !shared->rescan_asked) {
		shared->rescan_asked = monotonic_ns();
		send(&record, sizeof(record), ROOM_THREAD, true);
	}
}

SEC("tp_btf/cgroup_attach_task")
int xprof_cgroup(u64 *args)
{
	if (is_target((void *)args[2]))
		ask_for_sweep();
	return 0;
}

SEC("tp_btf/task_rename")
int xprof_rename(u64 *args)
{
	struct task_struct *task = (void *)args[0];
	u64 name[2] = {};

	if (task->pid != task->tgid || task->signal->nr_threads == 1)
		return 0;
	read_kernel_string(name, sizeof(name), (void *)args[1]);
	if (is_wanted_name(name[0], name[1]))
		ask_for_sweep();
	return 0;
}
