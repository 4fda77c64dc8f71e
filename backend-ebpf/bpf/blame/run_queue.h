/* Why a runnable thread does not run: its cgroup has used up its quota, or others have the CPU. */
#pragma once
#include "accounting/scratch.h"
#include "blame/turns.h"
#include "scheduling/target.h"

/* A shorter wait is not searched for throttling. */
#define LEAST_THROTTLED_NS 100000
#define LEAST_CPU_GRAIN_NS 100000

INLINE bool follows_quotas(void)
{
	return config.wanted_states >> STATE_RUNNABLE & 1 && TYPE_HAS(cfs_rq, throttle_count);
}

INLINE bool follows_cpus(void)
{
	return config.wanted_states >> STATE_RUNNABLE & 1 && watches(WATCH_WAKERS) && !watches(WATCH_PATH);
}

/* How long a cgroup's queue on one CPU has been throttled in all, by its own quota or by one above it.
 * Before Linux 6.6 that is known only by the clock of load tracking, which a slow CPU slows. */
GLOBAL u64 throttled_so_far(u64 queue)
{
	u64 rq = WORD_OF(queue, cfs_rq, rq);

	if (TYPE_HAS(cfs_rq, throttled_clock_self_time)) {
		/* The clock of an idle CPU stands still. */
		u64 own = WORD_OF(WORD_OF(as_number(current_task()->se.cfs_rq), cfs_rq, rq), rq, clock);
		u64 clock = WORD_OF(rq, rq, clock), since = WORD_OF(queue, cfs_rq, throttled_clock_self);

		return WORD_OF(queue, cfs_rq, throttled_clock_self_time) + (since ? (own > clock ? own : clock) - since : 0);
	}

	u64 present = WORD_OF(rq, rq, clock_pelt) - WORD_OF(rq, rq, lost_idle_time) - WORD_OF(queue, cfs_rq, throttled_clock_pelt);

	return WORD_OF(queue, cfs_rq, throttled_clock_pelt_time) + ((u32)WORD_OF(queue, cfs_rq, throttle_count) ? present : 0);
}

/* The thread has become runnable, or is waiting and most likely will here. */
INLINE void join_run_queue(struct task_struct *task, struct thread *thread)
{
	if (follows_cpus())
		thread->queue.cpu = task->thread_info.cpu;
	if (!TYPE_HAS(cfs_rq, rq))
		return;

	struct cfs_rq *queue = task->se.cfs_rq;

	thread->queue.address = (u64)queue;
	if (!follows_quotas())
		return;
	thread->queue.throttled_ns = 0;
	if (FOLLOW(queue, throttle_count))
		thread->queue.throttled_before = throttled_so_far(READ_ONCE(thread->queue.address));
	else if (TYPE_HAS(cfs_rq, throttled_clock_self_time))
		thread->queue.throttled_before = FOLLOW(queue, throttled_clock_self_time);
	else
		thread->queue.throttled_before = FOLLOW(queue, throttled_clock_pelt_time);
}

/* For a thread that may have been runnable until `now`. */
INLINE void note_throttling(struct thread *thread, u64 now)
{
	if (!follows_quotas() || thread->key.state == STATE_ON_CPU || !thread->woken_at || now - thread->woken_at < LEAST_THROTTLED_NS)
		return;

	s64 ns = throttled_so_far(thread->queue.address) - thread->queue.throttled_before;

	thread->queue.throttled_ns = ns > 0 ? ns : 0;
}

INLINE u64 history_of_cpu(u64 cpu)
{
	return cpu + 1;
}

/* The id of a waker that is a whole process, and has no stacks. */
INLINE u64 process_as_waker(struct scratch *s, struct task_struct *task)
{
	struct task_struct *leader = task->group_leader;
	u64 id = hashed_id(mix(mix(leader->start_time ^ task->tgid, name_word(leader, 0)), name_word(leader, 1)));

	if (!task->pid || was_seen(id))
		return task->pid ? id : WAKER_IDLE;
	s->waker = (struct waker_record){ RECORD_WAKER, .id = id, .pid = visible_pid(task), .process_start_time = leader->start_time };
	read_kernel(s->waker.process, NAME_BYTES, leader->comm);
	announce(id, &s->waker, sizeof(s->waker));
	return id;
}

/* Twice at a switch: before its waits are booked, since the leaving task may have got another name while it ran, and after. */
INLINE void pass_cpu(struct task_struct *to, bool ends_turn)
{
	u64 now = monotonic_ns();
	struct history *history = history_at(history_of_cpu(current_cpu()));
	struct scratch *s = cpu_scratch();

	if (!history || !s || is_frozen(now))
		return;
	if (history->grain < LEAST_CPU_GRAIN_NS)
		history->grain = LEAST_CPU_GRAIN_NS;
	if (ends_turn)
		end_turn(history, now, history->present);
	history->present = process_as_waker(s, to);
}
