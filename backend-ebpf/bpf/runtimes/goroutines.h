/* The waits and timed calls of goroutines, which the kernel never sees. Uprobes lie on the entries and the `ret`
 * instructions of a few functions. A return probe would change the stack, on which Go crashes.
 *
 * A goroutine that is in such a function has an entry in `threads`, of which only the span is used. So it is cut
 * at seams and closed at the window's end as any thread is. A stack can move, so a call is known by its depth below
 * the stack's top. The outermost call wins. */
#pragma once
#include "blame/waker.h"
#include "locks/span.h"

/* `goroutine_key` in capture/goroutines/parked.rs is its twin. */
INLINE void *goroutine_key(struct task_struct *task, u64 *registers)
{
	return (void *)(hashed_id(mix(program_key(task), registers[ARCH_GO_REGISTER])) | 1ULL << GOROUTINE_BIT);
}

INLINE u64 call_depth(u64 *registers)
{
	return user_word(registers[ARCH_GO_REGISTER] + G_STACK_HIGH) - arch_probe_sp(registers);
}

/* `semaphore_history` there is its twin. */
INLINE u64 history_of_semaphore(struct task_struct *task, u64 *registers)
{
	return hashed_id(mix(program_key(task), registers[ARCH_GO_ARGUMENT])) & ~HISTORY_OF_SERVER;
}

INLINE struct thread *add_goroutine(void *key, struct thread *thread)
{
	struct control *shared = get_control();
	struct thread *entry = shared && shared->goroutines < MAX_GOROUTINES ? insert_thread(key, &BLANK_THREAD) : NULL;

	if (!shared || !entry) {
		COUNT(untracked, 1);
		return NULL;
	}
	__sync_fetch_and_add(&shared->goroutines, 1);
	entry->seam = thread->seam;
	entry->pid = thread->pid;
	entry->tid = thread->tid;
	entry->switches = -1ULL;
	return entry;
}

/* The totals of a key belong to one thread, so the call is booked under the running one. */
INLINE void book_goroutine_call(struct scratch *s, struct thread *entry, struct thread *thread, u64 end)
{
	struct span *span = &entry->span;
	u64 key = watches(WATCH_WAKERS) ? history_of_span(span) : 0;
	struct history *history = key ? map_lookup(&histories, &key) : NULL;

	s->waits.key = span->key;
	s->waits.key.thread = thread->key.thread;
	if (history && turn_back(history, history->count, 1)->end > span->since) {
		s->waits.key.waker = history->present;
		history->grain = (end - span->since) >> GRAIN_SHIFT;
	}
	set_phase(span, SPAN_NONE);
	book_ended(s, entry, span->since, end, key);
}

INLINE void begin_goroutine_call(struct scratch *s, u64 *registers, struct thread *thread, u64 now)
{
	struct task_struct *task = current_task();
	void *key = goroutine_key(task, registers);
	/* A function that assembly calls may begin without its goroutine in the register. */
	bool is_goroutine = user_word(registers[ARCH_GO_REGISTER] + G_SAVED_SELF) == registers[ARCH_GO_REGISTER];
	struct thread *entry = s && is_goroutine ? lookup_by_address(&threads, key) ?: add_goroutine(key, thread) : NULL;
	u64 depth = call_depth(registers), cookie = (u32)attach_cookie(registers);

	if (!s || !entry)
		return;
	cross_seam(key, entry, now);
	/* At the same depth the function begins again, after its stack has grown. */
	if (entry->span.phase == SPAN_OPEN && depth > entry->span.witness)
		return;
	if (entry->span.phase == SPAN_ENDED || (entry->span.phase == SPAN_OPEN && has_ticket(&entry->span.key)))
		book_goroutine_call(s, entry, thread, entry->span.phase == SPAN_ENDED ? entry->span.ended_at : entry->span.since);
	entry->key.thread = thread->key.thread;
	begin_span(entry, cookie < COOKIE_SEMAPHORE ? LOCK_FUNCTION : LOCK_GOROUTINE,
		   cookie == COOKIE_SEMAPHORE ? history_of_semaphore(task, registers) : 0, 0);
	entry->span.witness = depth;
	STACKS(thread, entry->span.key.user_stack = own_user_stack(s, task, thread, now, STACK_OF_CALL));
	begin_cause(s, thread, now);
	s->cause.lock = entry->span.lock;
	s->cause.scope = cookie == COOKIE_SEMAPHORE ? program_key(task) : 0;
	s->cause.object = cookie == COOKIE_SEMAPHORE ? registers[ARCH_GO_ARGUMENT] : cookie == COOKIE_PARK ? 0 : cookie;
	entry->span.key.cause = identify_cause(s);
	open_span(&entry->span, now);
}

/* Without a scratch the call is lost, but must not stay open. */
INLINE void return_from_goroutine_call(struct scratch *s, u64 *registers, struct thread *thread, u64 now)
{
	void *key = goroutine_key(current_task(), registers);
	struct thread *entry = lookup_by_address(&threads, key);
	struct control *shared = get_control();

	if (!entry || !shared || entry->span.witness != call_depth(registers))
		return;
	cross_seam(key, entry, now);
	if (s)
		book_goroutine_call(s, entry, thread, now);
	if (!map_delete(&threads, &key))
		__sync_fetch_and_add(&shared->goroutines, -1);
}

/* A panic may leave a timed function without a return. If it does return after all, that time counts. */
INLINE void panic_in_goroutine(struct scratch *s, u64 *registers, struct thread *thread, u64 now)
{
	void *key = goroutine_key(current_task(), registers);
	struct thread *entry = lookup_by_address(&threads, key);

	if (!entry || entry->span.phase != SPAN_OPEN)
		return;
	cross_seam(key, entry, now);
	end_span(&entry->span, now);
}

INLINE void release_semaphore(struct scratch *s, u64 *registers, struct thread *thread, u64 now)
{
	struct task_struct *task = current_task();
	struct history *history = history_at(history_of_semaphore(task, registers));

	if (!s || !history)
		return;
	s->waker = (struct waker_record){ .kind = RECORD_WAKER };
	identify_waker(s, as_number(task));
	STACKS(thread, s->waker.user_stack = own_user_stack(s, task, thread, now, STACK_OF_CALL));
	history->present = announce_waker(&s->waker);
	end_turn(history, now, history->present);
}

/* Runs `work` if the thread is traced. Its scratch is null if other probes have taken all. */
#define IN_GOROUTINE(work)                                                   \
	({                                                                   \
		u64 now = 0;                                                 \
		struct thread *thread = find_or_track(current_task(), &now, false); \
		if (thread && !is_frozen(now)) {                             \
			struct scratch *s = claim_scratch();                 \
			(void)WORK(work(s, registers, thread, now));         \
			if (s)                                               \
				release_scratch(s);                          \
			else                                                 \
				COUNT(unfinished, 1);                        \
		}                                                            \
		0;                                                           \
	})

SEC("uprobe")
int xprof_go_call(u64 *registers)
{
	return IN_GOROUTINE(begin_goroutine_call);
}

SEC("uprobe")
int xprof_go_return(u64 *registers)
{
	return IN_GOROUTINE(return_from_goroutine_call);
}

SEC("uprobe")
int xprof_go_panic(u64 *registers)
{
	return IN_GOROUTINE(panic_in_goroutine);
}

SEC("uprobe")
int xprof_go_release(u64 *registers)
{
	return IN_GOROUTINE(release_semaphore);
}
