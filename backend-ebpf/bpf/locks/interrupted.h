/* A signal, such as that of PostgreSQL's deadlock timer, wakes a waiter without giving it its user
 * lock. Then the wait so far is set aside, in case the thread's next sleep is for the same lock.
 *
 * The waiters for Python's GIL and for Java's monitors wake by timeouts to look at their lock. Their
 * waits are joined in the same way, in every plan: see end_wait.
 *
 * On its way there the thread may well block: merely delivering the signal can fault, and wait for
 * mmap_lock. So that part is kept apart from the span, and outlasts all but a sleep. */
#pragma once
#include "accounting/totals.h"

/* A thread that has run this long since a timeout has had its lock. It is half of the GIL's usual interval. */
#define HAS_HAD_LOCK_NS 2500000

/* Asked at the wake-up too, where that is hooked. When the thread is next seen the signal may be gone:
 * withdrawn, or already handled if the kernel skipped the switch's probe. */
INLINE bool note_signal(struct task_struct *task, struct thread *thread)
{
	if (!watches(WATCH_USER_LOCKS) || thread->key.state != STATE_LOCK)
		return false;
	if (has_signal(task))
		thread->goes_on = true;
	return thread->goes_on;
}

INLINE bool set_aside(struct task_struct *task, struct thread *thread, u64 now)
{
	if (!note_signal(task, thread) && !(thread->key.state == STATE_LOCK && has_timed_out(thread, now)))
		return false;
	thread->interrupted = (struct interrupted){ thread->key, thread->since, now, thread->deadline ? thread->history : 0 };
	return true;
}

INLINE bool is_interrupted(struct thread *thread)
{
	return config.wanted_states && thread->interrupted.ended_at;
}

/* For a wait that begins. The time in between, in the signal's handler, is not part of it.
 *
 * A sweep cannot read a server's wait event or a runtime's lock. There `site`, where the thread entered the kernel,
 * stands for the lock. */
GLOBAL long join_interrupted(struct scratch *s, struct thread *thread, u64 site)
{
	if (!s || !thread)
		return 0;

	struct interrupted *part = &thread->interrupted;
	/* Without the scope, which changes whenever the process's rules are forgotten. An exec ends the part anyway. */
	u64 hash = mix(mix(0, s->cause.object), s->cause.wait_event ^ s->cause.site);
	bool goes_by_site = s->cause.server || thread->deadline;
	bool is_same = is_interrupted(thread) && (thread->lock_hash == hash || (goes_by_site && thread->lock_hash == site));

	thread->lock_hash = goes_by_site && s->cause.task ? site : hash;
	thread->goes_on = thread->key.state == STATE_STOPPED || (is_same && thread->key.state != STATE_SLEEP);
	if (is_same) {
		thread->since -= within_window(part->since, part->ended_at);
		part->since = part->ended_at;
	}
	return 0;
}

/* Books what is left of it as a wait of its own. It goes first, since booking can run into another probe. */
INLINE void book_interrupted(struct scratch *s, struct thread *thread)
{
	if (!is_interrupted(thread))
		return;

	struct interrupted *part = &thread->interrupted;
	u64 since = part->since, end = part->ended_at;

	part->since = part->ended_at = 0;
	s->waits.key = part->key;
	book_ended(s, thread, since, end, part->history);
}
