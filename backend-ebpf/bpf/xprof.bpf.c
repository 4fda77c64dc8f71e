/* The probes. The arguments of a BTF tracepoint arrive as an array of words. */
#include "blame/inspection.h"
#include "locks/contention.h"
#include "locks/functions.h"
#include "queues/queue_hooks.h"
#include "runtimes/goroutines.h"
#include "scheduling/sweep.h"
#include "scheduling/switches.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* False if there is no room for it. */
INLINE bool send_sample(struct scratch *s, struct key *key, u64 now)
{
	s->single = (struct single_wait_record){ RECORD_SINGLE_WAIT, *key, .start = now };
	return send(&s->single, sizeof(s->single), watches(WATCH_PATH) ? ROOM_TOTALS : ROOM_REPEATED_COPY, false);
}

INLINE int take_sample(void *context, struct task_struct *task)
{
	u64 now = 0;
	struct thread *thread = find_or_track(task, &now, false);
	struct scratch *s = cpu_scratch();

	if (!thread || !s || thread->resumed_at)
		return 0;
	read_cpu_clock(task, thread, now);
	if (is_frozen(now) || !within_window(0, now))
		return 0;
	if (thread->key.state != STATE_ON_CPU) {
		charge(s, task, thread, now);
		catch_up(thread, 0, now);
	}
	if (watches(WATCH_ACCEPTORS) ? !weigh_sample(task, NULL) : !refresh(task, thread, now))
		return 0;

	struct key key = { .thread = thread->key.thread, .state = STATE_ON_CPU };

	STACKS(thread, {
		key.kernel_stack = own_kernel_stack(s, context, ORIGIN_SAMPLE);
		key.user_stack = own_user_stack(s, task, thread, now, STACK_OF_SAMPLE);
	});
	review_title(thread);

	struct server *server = server_of(task);

	if (server)
		key.cause = own_server_state(s, task, thread, server, now);
	if (!watches(WATCH_ACCEPTORS))
		return watches(WATCH_TIMELINE) && send_sample(s, &key, now) ? 0 : add_count(&key, 1);
	key.state = STATE_CHARGE_SAMPLE;
	weigh_sample(task, &key);
	/* Charges leave a ticket unspent, since each listener needs it. */
	key.state = STATE_ON_CPU;
	return has_ticket(&key) ? add_count(&key, 0) : 0;
}

SEC("perf_event")
int xprof_sample(void *context)
{
	struct task_struct *task = current_task();

	COUNT(interrupts, 1);
	return may_be_target(task) ? WORK(take_sample(context, task)) : 0;
}

/* For a path. `maker` is the address of a task, or zero. */
GLOBAL long send_birth(struct scratch *s, struct thread *thread, u64 maker, u64 now)
{
	if (!s || !thread)
		return 0;

	struct key key = { .thread = thread->key.thread, .state = STATE_BORN, .waker = holder_as_waker(s, maker) };

	if (!send_sample(s, &key, now))
		COUNT(unsent, 1);
	return 0;
}

INLINE int follow_fork(struct task_struct *parent, struct task_struct *child)
{
	bool is_process = child->tgid != parent->tgid;
	u64 now = monotonic_ns();

	/* The addresses may be those of a task whose end was missed. */
	if (is_process) {
		set_mark(child, false);
		delete_by_address(&spaces, child->signal);
		delete_by_address(&members, child->signal);
		delete_by_address(&titled, child->signal);
		if (config.filters & FILTER_TREE && config.follow_children && in_tree(parent))
			join_tree(child);
		if (watches(WATCH_ACCEPTORS))
			inherit_posts(parent, child);
		inherit_runtime(parent, child);
	}
	if (is_frozen(now))
		return 0;
	delete_by_address(&threads, child);

	struct thread *thread = is_target(child) ? track(child, now) : NULL;

	if (!thread)
		return 0;
	if (follows_switches())
		begin_wait(child, thread, STATE_RUNNABLE, now, false);

	struct entry born = arch_entry(child);

	if (born.sp != arch_entry(parent).sp) {
		thread->first_sp = born.sp;
		thread->first_pc = born.pc;
	}

	struct thread *forker = thread_of(parent);
	struct scratch *s = cpu_scratch();

	if (watches(WATCH_PATH))
		send_birth(s, thread, as_number(parent), now);
	if (!is_process || !forker || !s || !has_user_stack(child))
		return 0;
	inherit_space(parent, forker->pid, child, thread->pid);
	/* A new process waits for its first CPU on a copy of its parent's stack. */
	if (wants_state(STATE_RUNNABLE))
		STACKS(forker, thread->key.user_stack = own_user_stack(s, parent, forker, now, STACK_OF_CALL));
	return 0;
}

/* Runs in the parent with interrupts off, so unlike sched_process_fork it is never skipped. */
SEC("tp_btf/sched_wakeup_new")
int xprof_fork(u64 *args)
{
	return WORK(follow_fork(current_task(), (void *)args[0]));
}

/* This probe can be preempted, so in the entry it only leaves a mark for the thread's next event. Under CPU_BY_CLOCK there may
 * be none. Then only samples use the entry, and `resumed_at` keeps those away. */
SEC("tp_btf/sched_process_exec")
int xprof_exec(u64 *args)
{
	u64 now = 0;
	struct task_struct *task = (void *)args[0];
	struct thread *thread = find_or_track(task, &now, false);

	if (!thread)
		return 0;
	if (watches(WATCH_PATH) && thread->since == now) {
		struct scratch *s = claim_scratch();

		send_birth(s, thread, 0, now);
		if (s)
			release_scratch(s);
	}
	thread->exec_at = now;
	thread->events = 0;
	note_title(thread->pid);
	if (config.time_cpu != CPU_BY_CLOCK || is_frozen(now))
		return 0;
	thread->resumed_at = now;
	BARRIER();
	read_cpu_clock(task, thread, now);
	if (refresh(task, thread, now)) {
		BARRIER();
		thread->resumed_at = 0;
	}
	return 0;
}

SEC("tp_btf/sched_process_free")
int xprof_free(u64 *args)
{
	struct task_struct *task = (void *)args[0];
	u64 now = monotonic_ns();
	struct thread *thread = config.time_cpu == CPU_BY_CLOCK ? lookup_by_address(&threads, task) : NULL;

	if (thread) {
		cross_seam(task, thread, now);
		read_cpu_clock(task, thread, now);
	}
	if (!is_frozen(now)) {
		settle_cpu_time(thread, now);
		delete_by_address(&threads, task);
	}
	if (watches(WATCH_ACCEPTORS))
		delete_by_address(&charges, task);
	if (task->pid == task->tgid) {
		if (watches(WATCH_ACCEPTORS))
			delete_by_address(&posts, task->signal);
		delete_by_address(&spaces, task->signal);
		delete_by_address(&members, task->signal);
		delete_by_address(&titled, task->signal);
	}
	return 0;
}

/* Fires as mmap looks for a free place: after a dlclose, and before the next dlopen can
 * bring the amount of code back to what it was. */
SEC("tp_btf/vm_unmapped_area")
int xprof_mmap(u64 *args)
{
	struct task_struct *task = current_task();
	bool may_have_space = is_marked(task) || watches(WATCH_WAKERS);
	struct space *space = may_have_space ? lookup_by_address(&spaces, task->signal) : NULL;

	COUNT(mappings, 1);
	if (space)
		follow_code_size(space, task);
	return 0;
}

/* Blocked threads can join the target without an event of their own. */
INLINE void ask_for_sweep(void)
{
	struct control *shared = get_control();
	u32 record = RECORD_REQUEST;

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
