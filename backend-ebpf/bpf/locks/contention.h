/* Kernel locks. One wait can have several beginnings: a mutex reports each change between spinning
 * and sleeping, and a lock's waiters queue under a spinlock that may be contended too. */
#pragma once
#include "blame/waker.h"
#include "locks/span.h"

/* No switch shows that an interrupt's span has lost its end, so its age has to. */
#define LONGEST_INTERRUPT_NS 100000000
#define INTERRUPT_NAME "[interrupt]"

INLINE void *interrupt_key(void)
{
	return (void *)(current_cpu() + 1ULL);
}

RARE struct thread *track_interrupts(u64 now)
{
	struct thread_record record = { .kind = RECORD_THREAD, .id = new_id(), .time = now };
	struct thread *thread = insert_thread(interrupt_key(), &BLANK_THREAD);

	if (!thread)
		return NULL;
	thread->key.thread = record.id;
#pragma unroll
	for (u32 i = 0; i < sizeof(INTERRUPT_NAME); i++)
		record.name[i] = record.process[i] = INTERRUPT_NAME[i];
	send(&record, sizeof(record), ROOM_THREAD, false);
	return thread;
}

/* Whether this beginning is part of the thread's open span. */
INLINE bool continues_span(struct scratch *s, struct thread *thread, u64 address, u32 flags)
{
	struct span *span = &thread->span;

	if (is_open(span, LOCK_UNSEEN) && flags & FLAG_MUTEX)
		span->address = address;
	if (span->phase != SPAN_OPEN)
		return span->phase == SPAN_BUSY;
	if (is_open(span, LOCK_KERNEL) && span->address == address) {
		if (flags & FLAG_MUTEX)
			return true;
		/* The spinlock of a semaphore or an rt_mutex is its first member. */
		span->nested = is_spinning_lock(flags) && !is_spinning_lock(span->flags);
		if (span->nested)
			return true;
	} else if (span_goes_on(s, thread)) {
		return span->lock != LOCK_UNSEEN;
	}
	abandon_span(span);
	return false;
}

/* The entry for this CPU's interrupts, with its span booked. Null if that is still open. */
INLINE struct thread *free_interrupt_entry(struct scratch *s, u64 address, u64 now)
{
	struct thread *thread = lookup_by_address(&threads, interrupt_key()) ?: track_interrupts(now);

	if (!thread)
		return NULL;
	cross_seam(interrupt_key(), thread, now);
	if (thread->span.phase == SPAN_OPEN) {
		if (thread->span.address != address && now - thread->span.since < LONGEST_INTERRUPT_NS)
			return NULL;
		abandon_span(&thread->span);
	}
	book_span(s, thread, now);
	return thread;
}

/* An interrupt's waits are not those of the thread that it happens to stop. They are reported
 * only for the whole machine. */
INLINE void begin_contention(struct scratch *s, u64 *args, struct thread *thread, u64 now)
{
	struct task_struct *task = current_task();
	u64 address = args[0];
	u32 flags = args[1];

	if (thread && continues_span(s, thread, address, flags))
		return;

	/* Only the stack tells whether a spinlock's waiter is an interrupt, so that one is never skipped. */
	bool spins = is_spinning_lock(flags);
	long bytes = 0;

	if (spins)
		METERED(stacks, false, bytes = walk_own_kernel_stack(s, args));

	long in_interrupt = interrupt_bytes(s, bytes);

	if (in_interrupt)
		thread = config.filters ? NULL : free_interrupt_entry(s, address, now);
	if (!thread || (!in_interrupt && !clear_span(s, task, thread, now)))
		return;
	begin_span(thread, LOCK_KERNEL, address, flags);
	begin_cause(s, thread, now);
	s->cause.lock = LOCK_KERNEL;
	s->cause.flags = flags & FLAG_MUTEX ? FLAG_MUTEX : flags;
	note_kernel_lock(s, as_number(task), address, flags);

	struct key *key = &thread->span.key;

	if (spins)
		key->kernel_stack = identify_kernel_stack(s, in_interrupt ?: bytes, ORIGIN_PROBE, 0);
	if (!in_interrupt) {
		read_query(s, task);
		thread->span.witness = entry_witness(task);
		if (!skips_stacks(thread, key, task_user_registers(task), now))
			WAIT_STACKS(thread, {
				if (!spins)
					key->kernel_stack = own_kernel_stack(s, args, ORIGIN_PROBE);
				key->user_stack = own_user_stack(s, task, thread, now, STACK_OF_WAIT);
			});
	}
	key->cause = identify_cause(s);
	/* A waiter that only spins has no waker to replace this one. */
	if (watches(WATCH_WAKERS))
		key->waker = holder_as_waker(s, kernel_lock_owner(address, flags));
	open_span(&thread->span, monotonic_ns());
}

SEC("tp_btf/contention_begin")
int xprof_contend(u64 *args)
{
	u64 now = 0;
	struct thread *thread = find_or_track(current_task(), &now, false);

	COUNT(entries, 1);
	if (!thread && config.filters)
		return 0;
	now = now ?: monotonic_ns();
	if (is_frozen(now))
		return 0;

	struct scratch *s = claim_scratch();

	if (s) {
		(void)WORK(begin_contention(s, args, thread, now));
		release_scratch(s);
	} else {
		COUNT(unfinished, 1);
	}
	return 0;
}

/* Takes no lock: see span.h. */
INLINE bool end_contention(struct thread *thread, u64 address)
{
	if (!thread || thread->span.phase != SPAN_OPEN)
		return false;

	struct span *span = &thread->span;

	if (span->lock != LOCK_UNSEEN && (span->lock != LOCK_KERNEL || span->address != address))
		return false;

	u64 now = monotonic_ns();

	if (span->nested) {
		span->nested = false;
	} else if (!is_frozen(now)) {
		span->address = address;
		end_span(span, now);
	}
	return true;
}

SEC("tp_btf/contention_end")
int xprof_acquire(u64 *args)
{
	COUNT(entries, 1);
	if (config.filters || !end_contention(lookup_by_address(&threads, interrupt_key()), args[0]))
		end_contention(thread_of(current_task()), args[0]);
	return 0;
}
