/* When a thread was woken, which is where its wait turns from asleep to runnable. Each hook on a wake-up costs every process of
 * the machine, so the time comes from the cheapest source that is exact:
 *
 * - The scheduler's own stamp, `sched_info`, which is read at the switch.
 * - sched_waking, where that stamp can be wrong. It also tells the far end of a pipe, and which child has ended.
 * - sched_wakeup, which tells the run queue. That is needed for --blame, and once a cgroup has been throttled. */
#pragma once
#include "blame/run_queue.h"

/* The two clocks drift apart by less than 2^-DRIFT_SHIFT. */
#define DRIFT_SHIFT 10

INLINE bool has_hook(enum hook hook)
{
	struct control *shared = get_control();

	return shared && shared->hooks_attached & hook;
}

INLINE void ask_for_hook(enum hook hook)
{
	struct control *shared = get_control();
	u32 record = RECORD_REQUEST;

	if (shared && !(shared->hooks_asked & hook)) {
		__sync_fetch_and_or(&shared->hooks_asked, hook);
		send(&record, sizeof(record), ROOM_THREAD, true);
	}
}

INLINE bool splits_waits(void)
{
	return config.wanted_states & ~(1 << STATE_LOCK);
}

/* A sleeper that stays on the run queue can be stamped as queued: one whose dequeue is delayed, and under proxy
 * execution, where `donor` is a field of its own, a mutex's waiter. */
INLINE bool trusts_queue_stamps(void)
{
	return TYPE_HAS(task_struct, sched_info) && TYPE_HAS(cfs_rq, rq) &&
	       (!TYPE_HAS(sched_entity, sched_delayed) || config.guards_queue_stamps) &&
	       (!TYPE_HAS(rq, donor) || OFFSET(rq, donor) == OFFSET(rq, curr));
}

/* Before anything is traced. A command nearly always has children or pipes. */
INLINE void ask_for_first_hooks(void)
{
	if (watches(WATCH_WAKERS))
		ask_for_hook(HOOK_WAKEUP);
	if (watches(WATCH_WAKERS) || (splits_waits() && (!trusts_queue_stamps() || config.held_pid)))
		ask_for_hook(HOOK_WAKING);
}

INLINE u64 queue_clock(struct task_struct *task)
{
	struct cfs_rq *queue = task->se.cfs_rq;
	struct rq *cpu = FOLLOW(queue, rq);

	return FOLLOW(cpu, clock);
}

/* As a wait begins. The queue's clock is exact only if the thread is leaving its CPU, at `leaves_at`. */
INLINE void note_run_queue(struct task_struct *task, struct thread *thread, u64 leaves_at)
{
	if (!splits_waits())
		return;
	join_run_queue(task, thread);
	if (follows_quotas() && (thread->queue.throttled_before || FOLLOW(task->se.cfs_rq, throttle_count)))
		ask_for_hook(HOOK_WAKEUP);
	if (trusts_queue_stamps()) {
		thread->queue.delay_before = task->sched_info.run_delay;
		thread->queue.clock_offset = leaves_at ? leaves_at - queue_clock(task) : 0;
	}
}

/* A queue's clock lags when a wake-up has asked for this switch, so the smaller of two offsets is the better. */
INLINE u64 stamped_wakeup(struct task_struct *task, struct thread *thread, u64 now)
{
	u64 stamp = task->sched_info.last_queued - (task->sched_info.run_delay - thread->queue.delay_before);
	u64 by_present = stamp + now - queue_clock(task);
	u64 by_past = stamp + thread->queue.clock_offset + ((now - thread->since) >> DRIFT_SHIFT);
	bool has_past = thread->queue.clock_offset && (u64)task->se.cfs_rq == READ_ONCE(thread->queue.address);
	s64 woken_at = has_past && by_past < by_present ? by_past : by_present;

	/* An estimate outside the wait leaves each part a nanosecond, so that both are counted. */
	return woken_at < (s64)thread->since ? thread->since + 1 : (u64)woken_at < now ? (u64)woken_at : now - 1;
}

/* For a thread that is on a run queue, and whose wake-up no hook may have seen. */
INLINE void find_wakeup(struct task_struct *task, struct thread *thread, u64 now)
{
	if (!splits_waits() || thread->woken_at || thread->key.state == STATE_ON_CPU)
		return;
	if (trusts_queue_stamps() && task->sched_info.last_queued)
		thread->woken_at = stamped_wakeup(task, thread, now);
	else if (thread->queue.woke_early && !is_frozen(now) && !has_hook(HOOK_WAKEUP))
		thread->woken_at = thread->since;
}

/* For a thread whose return to the CPU went unseen. By then the scheduler has added its wait to a sum. */
INLINE void find_past_wakeup(struct task_struct *task, struct thread *thread, u64 resumed_at)
{
	if (!splits_waits() || thread->woken_at || !trusts_queue_stamps())
		return;

	u64 delay = task->sched_info.run_delay - thread->queue.delay_before ?: 1;

	thread->woken_at = delay < resumed_at - thread->since ? resumed_at - delay : thread->since;
}

/* From sched_waking, which can come just before the switch that begins the wait. */
INLINE void note_waking(struct thread *thread)
{
	if (trusts_queue_stamps() || has_hook(HOOK_WAKEUP) || !splits_waits())
		return;
	if (thread->key.state == STATE_ON_CPU) {
		thread->queue.woke_early = true;
	} else if (!thread->woken_at) {
		u64 now = monotonic_ns();

		thread->woken_at = is_frozen(now) ? 0 : now;
	}
}
