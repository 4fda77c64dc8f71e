/* --every. A seam is the time at which one interval ends and the next begins. User space closes each
 * thread's entry at it, as at the window's end, while the probes run on. So at a thread's first event
 * after a seam its entry is set aside as it was, and then restarted from the seam. */
#pragma once
#include "blame/run_queue.h"

#define ODD_INTERVAL (1ULL << ODD_INTERVAL_BIT)

DEFINE_MAP(crossings, MAP_HASH, F_NO_PREALLOC, MAX_THREADS, struct crossing, struct thread);
/* For when that cannot allocate, as at a CPU's first switch. User space sets the size. */
DEFINE_MAP(spare_crossings, MAP_HASH, 0, 1, struct crossing, struct thread);

/* An interrupt may have done this meanwhile. Then its copy stands. */
INLINE bool set_aside_in(void *map, struct crossing *crossing, struct thread *thread)
{
	return !map_update(map, crossing, thread, UPDATE_NOEXIST) || map_lookup(map, crossing);
}

INLINE void not_before(u64 *time, u64 seam)
{
	if (*time && *time < seam)
		*time = seam;
}

/* Linux 6.1 takes no map value from behind a pointer argument. */
GLOBAL long restart_entry(u64 task, u64 seam, u64 is_odd, u64 is_awaited)
{
	struct crossing crossing = { task, seam };
	struct thread *thread = map_lookup(&threads, &crossing.task);

	if (!thread)
		return 0;
	note_throttling(thread, seam);
	if (is_awaited && !set_aside_in(&crossings, &crossing, thread) && !set_aside_in(&spare_crossings, &crossing, thread))
		COUNT(untracked, 1);
	BARRIER();
	thread->seam = seam;
	thread->key.thread = (thread->key.thread & ~ODD_INTERVAL) | is_odd << ODD_INTERVAL_BIT;
	thread->cpu_ns = thread->frozen_ns = 0;
	if (thread->woken_at && thread->woken_at < seam)
		thread->queue.throttled_before += thread->queue.throttled_ns < seam - thread->woken_at ? thread->queue.throttled_ns : seam - thread->woken_at;
	thread->queue.throttled_ns = 0;
	if (thread->late.since == (thread->span.phase == SPAN_OPEN ? thread->span.since : thread->since))
		not_before(&thread->late.since, seam);
	else
		thread->late.since = 0;
	not_before(&thread->since, seam);
	not_before(&thread->woken_at, seam);
	not_before(&thread->resumed_at, seam);
	not_before(&thread->span.since, seam);
	not_before(&thread->span.ended_at, seam);
	not_before(&thread->interrupted.since, seam);
	not_before(&thread->interrupted.ended_at, seam);
	return 0;
}

/* Comes before all that books time for the thread, or begins a stretch of it. */
INLINE void cross_seam(void *task, struct thread *thread, u64 now)
{
	struct control *shared = config.has_seams ? get_control() : NULL;

	if (!shared || now >= shared->window_end)
		return;

	u64 even = READ_ONCE(shared->seams[0]), odd = READ_ONCE(shared->seams[1]);
	bool is_odd = odd <= now && (odd > even || even > now);
	u64 seam = is_odd ? odd : even;

	/* User space has finished with a seam when it sets the next. */
	if (seam > thread->seam)
		restart_entry(as_number(task), seam, is_odd, even <= now && odd <= now);
}

/* Whether the window or an interval ends after `from`, and by `to`. */
INLINE bool is_cut_between(struct control *shared, u64 from, u64 to)
{
	u64 even = READ_ONCE(shared->seams[0]), odd = READ_ONCE(shared->seams[1]);

	return READ_ONCE(shared->window_end) <= to || (from < even && even <= to) || (from < odd && odd <= to);
}

/* The id, as of the thread's present interval. */
INLINE u64 in_interval_of(struct thread *thread, u64 id)
{
	return config.has_seams ? (id & ~ODD_INTERVAL) | (thread->key.thread & ODD_INTERVAL) : id;
}
