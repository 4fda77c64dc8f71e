/* The scheduler's events, which end one stretch of a thread's time and begin the next. */
#pragma once
#include "blame/waker.h"
#include "locks/lock_wait.h"
#include "stacks/hops.h"

INLINE void take_stacks(struct scratch *s, u64 *args, struct thread *thread, struct key *key, u64 now)
{
	struct task_struct *task = (void *)args[1];
	struct control *shared = get_control();
	u64 *registers = task_user_registers(task);

	if (!shared || skips_stacks(thread, key, registers, now))
		return;

	u64 spent = WAIT_STACKS(thread, {
		key->kernel_stack = switch_kernel_stack(s, shared, args, registers);
		key->user_stack = running_user_stack(s, task, thread, registers, thread->pid, thread->tid, now, STACK_OF_WAIT);
	});

	/* This wait stands for skipped ones. The walk has held up the next task, and so made it longer than they
	 * are. So the walk counts as CPU time, unless a part of it belongs to a later interval or to none. */
	if (config.budget_ppm && key == &thread->key && ((struct task_struct *)args[2])->pid &&
	    !is_cut_between(shared, now, now + spent)) {
		thread->since += spent;
		thread->woken_at += thread->woken_at ? spent : 0;
		thread->cpu_ns += within_window(now, now + spent);
	}
}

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
	thread->resumed_at = 0;

	u64 ran = within_window(thread->since, now);

	COUNT(target_ns, ran);
	if (config.budget_ppm)
		pay_off(thread, ran);
	if (thread->deadline && ran >= HAS_HAD_LOCK_NS)
		thread->lock_hash = 0;
	if (watches(WATCH_SPANS))
		review_span(s, thread, now, dead);
	if (thread->span.phase != SPAN_BUSY)
		review_interrupted(s, task, thread, dead);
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

	begin_wait(task, thread, state, now, true);
	review_title(thread);

	struct key *key = describe_own_wait(s, args, thread, now);

	if (key)
		take_stacks(s, args, thread, key, now);
	if (watches(WATCH_WAKERS) && thread->deadline && s->cause.lock == LOCK_GIL)
		queue_for_gil(s, thread->history, thread->key.user_stack, now);
}

INLINE void switch_in(struct scratch *s, struct task_struct *task, struct thread *thread, u64 now)
{
	charge(s, task, thread, now);
	if (watches(WATCH_OBJECTS) && thread->key.object && thread->key.state != STATE_ON_CPU)
		settle_object(s, task, thread);
	if (thread->key.state == STATE_ON_CPU)
		count_missed_switch(thread, now);
	else if (!set_aside(task, thread, now))
		end_wait(s, thread, now);
	thread->peer.name[0] = thread->queue.woke_early = 0;
	thread->key.state = STATE_ON_CPU;
	thread->since = now;
}

/* A wait that went without stacks and then proved long is left for xprof_resume to end. Should the
 * kernel skip that probe, catch_up mends the books. */
INLINE bool leave_for_resume(struct scratch *s, struct thread *thread, u64 now)
{
	struct control *shared = get_control();
	u64 since;

	if (!skipped_wait(thread, now, LONG_WAIT_NS, &since) || !shared || !shared->hooks_resume)
		return false;
	thread->resumed_at = now;
	s->has_resumer = true;
	return true;
}

INLINE void follow_switch(u64 *args)
{
	u64 now = 0;
	struct thread *leaving = find_or_track((void *)args[1], &now, false);

	if (leaving && !is_frozen(now))
		switch_out(args, leaving, now);

	struct thread *coming = find_or_track((void *)args[2], &now, true);
	struct scratch *s = cpu_scratch();

	if (!coming || !s)
		return;
	if (is_frozen(now)) {
		if (!coming->ran_after_window)
			note_throttling(coming, now);
		coming->ran_after_window = true;
	} else if (!leave_for_resume(s, coming, now)) {
		switch_in(s, (void *)args[2], coming, now);
	}
}

SEC("tp_btf/sched_switch")
int xprof_switch(u64 *args)
{
	if (follows_cpus())
		pass_cpu((void *)args[1], false);
	if (may_be_target((void *)args[1]) || may_be_target((void *)args[2]))
		(void)WORK(follow_switch(args));
	if (follows_cpus())
		pass_cpu((void *)args[2], true);
	return 0;
}

INLINE void resume(struct scratch *s, void *context, struct task_struct *task, struct thread *thread)
{
	u64 now = thread->resumed_at, since;
	struct key *key = skipped_wait(thread, now, 0, &since);

	if (key)
		STACKS(thread, keep_late_stacks(thread, since, key->kernel_stack ?: own_kernel_stack(s, context, ORIGIN_SWITCH),
						own_user_stack(s, task, thread, now, STACK_OF_CALL)));
	switch_in(s, task, thread, now);
	BARRIER();
	thread->resumed_at = 0;
}

/* Since Linux 6.16. The thread is back on the CPU, in its own memory, and has not left the scheduler. */
SEC("tp_btf/sched_exit_tp")
int xprof_resume(u64 *args)
{
	struct scratch *own = cpu_scratch();

	if (!own || !own->has_resumer)
		return 0;
	own->has_resumer = false;

	struct task_struct *task = current_task();
	struct thread *thread = thread_of(task);
	struct scratch *s = thread && thread->resumed_at ? claim_scratch() : NULL;

	if (thread && s) {
		(void)WORK(resume(s, args, task, thread));
		release_scratch(s);
	}
	return 0;
}

INLINE void follow_wakeup(struct task_struct *task)
{
	struct thread *thread = lookup_by_address(&threads, task);

	if (!thread)
		return;
	if (thread->key.state != STATE_ON_CPU && !thread->woken_at) {
		u64 now = monotonic_ns();

		if (is_frozen(now))
			return;
		thread->woken_at = now;
		join_run_queue(task, thread);
		note_signal(task, thread);
		if (watches(WATCH_WAKERS))
			confirm_waker(thread);
	}
	thread->pending_waker = 0;
}

/* Unlike sched_waking, this never comes before the switch that began the wait. */
SEC("tp_btf/sched_wakeup")
int xprof_wakeup(u64 *args)
{
	COUNT(entries, 1);
	return is_marked((void *)args[0]) ? WORK(follow_wakeup((void *)args[0])) : 0;
}
