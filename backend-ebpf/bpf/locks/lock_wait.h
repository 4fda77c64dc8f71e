/* What is kept of a wait that begins at a switch, or that a sweep finds. Both functions give the
 * key that should get the thread's stacks, or null if none is wanted. */
#pragma once
#include "locks/span.h"
#include "locks/user_lock.h"
#include "objects/objects.h"
#include "queues/acceptors.h"
#include "runtimes/runtime_lock.h"
#include "stacks/kernel_stack.h"
#include "stacks/user_stack.h"

/* The thread may be in a lock or a function that it entered before the hooks were there. */
INLINE struct key *open_unseen(struct scratch *s, struct task_struct *task, struct thread *thread, u64 now)
{
	u64 address = as_number(task);

	begin_span(thread, LOCK_UNSEEN, noted_blocker(address), 0);
	thread->span.witness = entry_witness(task);
	thread->span.key.cause = unseen_cause(s, address, thread, now);
	open_span(&thread->span, thread->since);
	return &thread->span.key;
}

/* Before PostgreSQL 16, backing off from a spinlock has no wait event. */
INLINE bool is_server_nap(struct scratch *s, struct task_struct *task)
{
	struct entry entry = arch_entry(task);
	enum call_class class = class_of(entry.call);
	u32 event_class = s->cause.wait_event >> EVENT_CLASS_SHIFT;

	if ((class != CALL_NAPS && (class != CALL_POLLS || entry.arguments[0])) || (event_class && event_class != EVENT_CLASS_TIMEOUT))
		return false;
	s->cause.lock = LOCK_NAP;
	return true;
}

/* `entry` is zero for the running thread, and otherwise its key into `threads`. */
INLINE bool read_lock_and_history(struct scratch *s, struct task_struct *task, struct thread *thread, u64 entry)
{
	if (!read_user_lock(s, task, thread->key.state))
		return false;

	u64 of_runtime = note_runtime_futex(s, task, thread, entry);

	/* Outside lockwait a stop is a wait of its own, which is blamed on whoever ends it. */
	if (watches(WATCH_WAKERS) && (thread->key.state != STATE_STOPPED || wants_state(STATE_LOCK)))
		thread->history = of_runtime ?: history_of_user_lock(s, task);
	return true;
}

INLINE bool is_own_user_lock(struct scratch *s, struct task_struct *task, struct thread *thread, u64 now)
{
	struct server *server = server_of(task);

	begin_cause(s, thread, now);
	if (server) {
		read_wait_event(s, task, server);
		thread->history = read_server_lock(s, server);
		if (waits_for_server_lock(s) || (thread->key.state == STATE_SLEEP && is_server_nap(s, task)))
			return true;
	}
	return read_lock_and_history(s, task, thread, 0);
}

/* A file lock's label has only the file's name. Its object has the path. */
INLINE u64 locked_file(struct scratch *s, struct task_struct *task)
{
	bool is_file = s->cause.lock == LOCK_FLOCK || s->cause.lock == LOCK_FCNTL;

	return is_file ? name_file(s, open_file(task, arch_entry(task).arguments[0]), 0) : 0;
}

/* In the plans that time all waits: the lock or the server's state of the running thread, if it has one. */
GLOBAL u64 own_cause(struct scratch *s, struct thread *thread, u64 now)
{
	struct task_struct *task = current_task();
	struct server *server = server_of(task);

	if (!s || !thread)
		return 0;
	if (server)
		return own_server_state(s, task, thread, server, now);
	begin_cause(s, thread, now);
	return read_lock_and_history(s, task, thread, 0) ? identify_lock_object(s) : 0;
}

INLINE bool may_have_cause(u64 *registers)
{
	struct control *shared = get_control();
	s32 call = arch_call_number(registers);

	return (shared && shared->servers_known) || class_of(call) == CALL_OTHER || call == CALL_FLOCK || call == CALL_FCNTL;
}

INLINE struct key *describe_own_wait(struct scratch *s, u64 *args, struct thread *thread, u64 now)
{
	struct task_struct *task = (void *)args[1];

	if (watches(WATCH_ACCEPTORS))
		return posts_of(task) ? &thread->key : NULL;
	if (!wants_state(STATE_LOCK)) {
		if (!needs_stacks(thread->key.state))
			return NULL;

		u64 *registers = task_user_registers(task);

		if (may_have_cause(registers))
			thread->key.cause = own_cause(s, thread, now);
		if (thread->deadline)
			join_interrupted(s, thread, entry_witness(task));
		if (thread->key.state == STATE_SLEEP)
			book_interrupted(s, thread);
		await_object(thread, describe_object(s, task, thread, registers, args, true));
		return &thread->key;
	}
	if (is_taken(&thread->span))
		return NULL;
	if (watches(WATCH_USER_LOCKS) && is_own_user_lock(s, task, thread, now)) {
		join_interrupted(s, thread, entry_witness(task));
		thread->key.object = locked_file(s, task);
		read_query(s, task);
		thread->key.state = STATE_LOCK;
		thread->key.cause = identify_cause(s);
		book_span(s, thread, now);
		book_interrupted(s, thread);
		return &thread->key;
	}
	if (thread->key.state == STATE_SLEEP)
		book_interrupted(s, thread);
	if (!watches(WATCH_SPANS) || within_window(0, now))
		return NULL;
	book_span(s, thread, now);
	return open_unseen(s, task, thread, now);
}

/* Another thread's memory is out of reach, so a server's state is left for user space to read. */
INLINE struct key *describe_found_wait(struct scratch *s, struct task_struct *task, struct thread *thread, u64 now)
{
	if (watches(WATCH_ACCEPTORS))
		return posts_of(task) ? &thread->key : NULL;

	bool is_server = server_of(task);

	begin_cause(s, thread, now);
	if (is_server) {
		note_server(s, task);
		s->cause.task = (u64)task;
	}
	if (wants_state(STATE_LOCK)) {
		bool may_be_latch = is_server && thread->key.state == STATE_SLEEP;

		if (!watches(WATCH_USER_LOCKS) || !(read_lock_and_history(s, task, thread, (u64)task) || may_be_latch))
			return watches(WATCH_SPANS) ? open_unseen(s, task, thread, now) : NULL;
		join_interrupted(s, thread, entry_witness(task));
		thread->key.state = STATE_LOCK;
		thread->key.object = locked_file(s, task);
		thread->key.cause = identify_cause(s);
	} else if (needs_stacks(thread->key.state)) {
		bool is_lock = !is_server && read_lock_and_history(s, task, thread, (u64)task);

		if (thread->deadline)
			join_interrupted(s, thread, entry_witness(task));
		thread->key.cause = is_lock ? identify_lock_object(s) : identify_cause(s);
		await_object(thread, describe_object(s, task, thread, task_user_registers(task), (void *)arch_saved_kernel_sp(task), false));
	} else {
		return NULL;
	}
	if (is_server)
		thread->history = HISTORY_UNREAD;
	return &thread->key;
}
