/* Spans: waits for kernel locks, and calls of timed functions. A thread has room for one. Whatever
 * happens inside it is part of it, so no time is counted twice.
 *
 * A span is booked at the thread's next event, not as it ends. At that moment the thread holds the
 * lock, which may be one that booking needs, or that another tracer needs on another CPU. */
#pragma once
#include "kernel/arch.h"
#include "locks/kernel_lock.h"
#include "scheduling/thread.h"

#define WATCH_SPANS (WATCH_KERNEL_LOCKS | WATCH_FUNCTIONS)
/* A stack pointer further above a call than this is on another stack, such as a signal's. */
#define SAME_STACK_BYTES (1 << 20)

INLINE void set_phase(struct span *span, enum span_phase phase)
{
	BARRIER();
	span->phase = phase;
	BARRIER();
}

/* Leaves it busy, for the caller to fill in and open. */
INLINE void begin_span(struct thread *thread, enum lock lock, u64 address, u32 flags)
{
	struct span *span = &thread->span;

	set_phase(span, SPAN_BUSY);
	span->key = (struct key){ .thread = thread->key.thread, .state = STATE_LOCK };
	span->address = address;
	span->lock = lock;
	span->nested = 0;
	span->flags = flags;
}

/* A probe reads the clock for this last of all. Its own work takes longer than most waits for a
 * spinlock, and would otherwise be reported as contention. */
INLINE void open_span(struct span *span, u64 since)
{
	span->since = since;
	set_phase(span, SPAN_OPEN);
}

INLINE void end_span(struct span *span, u64 now)
{
	span->ended_at = now;
	set_phase(span, SPAN_ENDED);
}

/* Its end went unseen, so nothing is known of its length. */
INLINE void abandon_span(struct span *span)
{
	if (span->lock != LOCK_UNSEEN)
		COUNT(unfinished, 1);
	end_span(span, span->since);
}

INLINE bool is_open(struct span *span, enum lock lock)
{
	return span->phase == SPAN_OPEN && span->lock == lock;
}

/* Whether a wake-up ends the span, rather than a wait that is reported by itself. */
INLINE bool waits_in_span(struct thread *thread)
{
	return thread->span.phase == SPAN_OPEN && !watches(WATCH_PATH);
}

/* A kernel lock's address is the key of its history. */
INLINE u64 history_of_span(struct span *span)
{
	return span->lock == LOCK_FUNCTION ? 0 : span->address;
}

/* Whether the thread's time belongs to a span. One that began unseen gives way to any other wait. */
INLINE bool is_taken(struct span *span)
{
	return span->phase == SPAN_BUSY || (span->phase == SPAN_OPEN && span->lock != LOCK_UNSEEN);
}

INLINE u64 unseen_cause(struct scratch *s, u64 task, struct thread *thread, u64 now)
{
	begin_cause(s, thread, now);
	s->cause.lock = LOCK_UNSEEN;
	note_kernel_lock(s, task, thread->span.address, 0);
	return identify_cause(s);
}

/* Books the running thread's span if it has ended, or is an unseen one that is to end `now`. */
GLOBAL long book_span(struct scratch *s, struct thread *thread, u64 now)
{
	if (!s || !thread)
		return 0;

	struct span *span = &thread->span;

	if (is_open(span, LOCK_UNSEEN))
		end_span(span, now);
	if (span->phase != SPAN_ENDED)
		return 0;
	set_phase(span, SPAN_BUSY);
	/* Its end may have told which lock it was. */
	if (span->lock == LOCK_UNSEEN)
		span->key.cause = unseen_cause(s, as_number(current_task()), thread, now);
	s->waits.key = span->key;
	book_ended(s, thread, span->since, span->ended_at, history_of_span(span));
	set_phase(span, SPAN_NONE);
	return 0;
}

/* Changes whenever the thread enters the kernel from another place. */
INLINE u64 entry_witness(struct task_struct *task)
{
	struct entry entry = arch_entry(task);

	return mix(mix(entry.pc, entry.sp), entry.call);
}

/* longjmp and exceptions leave a function without a return. Then its return address is soon
 * above the stack pointer, or overwritten. A return probe overwrites it too. */
INLINE bool call_goes_on(struct span *span, struct task_struct *task, u64 sp)
{
	u64 return_address;

	if (sp > span->address && sp - span->address < SAME_STACK_BYTES)
		return false;
	if (has_return_probe(task))
		return true;
	return read_user(&return_address, sizeof(return_address), span->address) ||
	       return_address == span->witness;
}

/* Whether the running thread can still be in its open span. The kernel may skip a probe. */
GLOBAL long span_goes_on(struct scratch *s, struct thread *thread)
{
	struct task_struct *task = current_task();

	if (!s || !thread)
		return false;
	if (thread->span.lock == LOCK_FUNCTION)
		return thread->span.exec_id == task->self_exec_id &&
		       call_goes_on(&thread->span, task, arch_entry(task).sp);
	if (thread->span.lock == LOCK_UNSEEN && watches(WATCH_FUNCTIONS))
		return true;
	return thread->span.witness == entry_witness(task);
}

/* As the thread leaves the CPU, which it cannot do while it spins. */
INLINE void review_span(struct scratch *s, struct thread *thread, u64 now, bool dead)
{
	struct span *span = &thread->span;

	if (span->phase == SPAN_OPEN) {
		if ((span->lock == LOCK_KERNEL && is_spinning_lock(span->flags)) || !span_goes_on(s, thread))
			abandon_span(span);
		else if (dead)
			end_span(span, now);
	}
	if (span->phase == SPAN_ENDED)
		book_span(s, thread, now);
}

/* Makes room for a new span of the running thread. False if it is no longer traced. */
INLINE bool clear_span(struct scratch *s, struct task_struct *task, struct thread *thread, u64 now)
{
	book_span(s, thread, now);
	set_phase(&thread->span, SPAN_BUSY);
	review_interrupted(s, task, thread, false);
	return refresh(task, thread, now);
}
