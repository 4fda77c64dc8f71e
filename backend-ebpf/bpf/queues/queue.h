/* Connections in accept queues. An arrival may come from any process or from an interrupt, so all
 * are noted. Whoever takes the note out of the table reports the connection, if it is the target's. */
#pragma once
#include "locks/span.h"
#include "queues/acceptors.h"
#include "stacks/user_stack.h"

/* By the address of the connection's sock. */
DEFINE_MAP(arrivals, MAP_HASH, F_NO_PREALLOC, MAX_ARRIVALS, u64, struct arrival);

/* A unix connect in progress. The server can accept before it has returned. */
struct attempt {
	u64 since;
	u64 task;
	u64 sleeps;
	u64 claimed;
};

/* By the address of the client's sock. */
DEFINE_MAP(attempts, MAP_HASH, F_NO_PREALLOC, MAX_THREADS, u64, struct attempt);

INLINE bool hooks_calls(void)
{
	struct control *shared = get_control();

	return shared && shared->hooks_calls;
}

INLINE bool in_window(u64 now)
{
	return within_window(0, now) && now < closing_time();
}

/* Then it has waited for room in the queue, and its start is not the connection's arrival. */
INLINE bool has_slept(struct attempt *attempt)
{
	return WORD_OF(attempt->task, task_struct, nvcsw) != attempt->sleeps;
}

GLOBAL long take_arrival(u64 connection, struct arrival *taken, u64 now)
{
	struct arrival *arrival = map_lookup(&arrivals, &connection);

	if (!arrival || !taken)
		return false;
	*taken = *arrival;
	if (map_delete(&arrivals, &connection))
		return false;

	struct listener *listener = listener_with_id(taken->queue, taken->listener);

	if (listener)
		count_out(listener, now);
	return true;
}

/* For a connection that is known to have left its queue, at some unknown time. */
GLOBAL long forget_arrival(u64 connection, u64 now)
{
	struct arrival arrival = {};

	if (take_arrival(connection, &arrival, now) && arrival.listener && within_window(0, now)) {
		struct count_record record = { RECORD_COUNT, { .state = STATE_LEFT_UNSEEN, .cause = arrival.listener }, 1 };

		send(&record, sizeof(record), ROOM_THREAD, false);
	}
	return 0;
}

/* `listener_sock` is zero where the hook cannot tell it. */
GLOBAL long note_arrival(u64 connection, u64 queue, u64 listener_sock, u64 since)
{
	if (since >= closing_time())
		return 0;
	forget_arrival(connection, since);

	struct listener *listener = live_listener(queue);
	struct arrival arrival = { since, queue, listener_sock, listener ? listener->id : 0 };

	if (map_update(&arrivals, &connection, &arrival, UPDATE_NOEXIST) == 0 && listener)
		count_in(listener, since);
	return 0;
}

/* For a unix connection whose connect has not returned. Its return drops the note that it makes. */
GLOBAL long claim_attempt(u64 connection, struct arrival *arrival, u64 now)
{
	u64 client = WORD_OF(connection, unix_sock, peer);
	struct attempt *attempt = map_lookup(&attempts, &client);

	if (!arrival || !attempt || __sync_lock_test_and_set(&attempt->claimed, 1))
		return false;
	*arrival = (struct arrival){ .since = has_slept(attempt) ? now : attempt->since, .queue = queue_of(connection) };

	struct listener *listener = live_listener(arrival->queue);

	if (listener) {
		arrival->listener = listener->id;
		count_in(listener, arrival->since);
		count_out(listener, now);
	}
	return true;
}

/* Reports the connection under `s->accept.key`. Without room in the ring it is still added up. */
GLOBAL long book_connection(struct scratch *s, u64 since, u64 end)
{
	if (!s)
		return 0;

	struct accept_record *record = &s->accept;

	record->kind = RECORD_ACCEPT;
	record->since = since;
	record->end = end;
	if (record->key.state != STATE_ARRIVED_UNSEEN && !within_window(0, since))
		record->key.state += STATE_ACCEPTED_OLD - STATE_ACCEPTED;
	if (send(record, sizeof(*record), ROOM_COPY, false))
		return 0;
	s->waits.key = record->key;
	return add_unsent(s->index, within_window(since, end));
}

INLINE void book_never_accepted(struct scratch *s, u64 id, u64 owner, u64 since, u64 now)
{
	s->accept = (struct accept_record){ .key = { .thread = owner, .state = STATE_UNACCEPTED, .cause = id } };
	if (within_window(0, now))
		book_connection(s, since, until_closing(now));
}

/* A function of its own, to keep its records off its callers' stack. A switch in the middle of it
 * leaves a busy entry alone. */
GLOBAL long refresh_own(struct thread *thread, u64 now)
{
	if (!thread)
		return false;
	set_phase(&thread->span, SPAN_BUSY);
	if (!refresh(current_task(), thread, now))
		return false;
	set_phase(&thread->span, SPAN_NONE);
	return true;
}

/* The running thread's entry, brought up to date, if it is traced. */
INLINE struct thread *own_entry(u64 now)
{
	struct thread *thread = find_or_track(current_task(), &now, false);

	return thread && refresh_own(thread, now) ? thread : NULL;
}

GLOBAL long book_accept(struct scratch *s, struct thread *thread, struct arrival *arrival, u64 was_noted, u64 now)
{
	if (!s || !thread || !arrival)
		return 0;

	struct task_struct *task = current_task();
	struct listener *known = listener_with_id(arrival->queue, arrival->listener);
	u64 sock = arrival->listener_sock ?: known ? known->sock : 0;
	u64 id = adopt_listener(s, sock, thread->key.thread) ?: arrival->listener;

	s->accept = (struct accept_record){
		.key = {
			.thread = thread->key.thread,
			.state = was_noted ? STATE_ACCEPTED : STATE_ARRIVED_UNSEEN,
			.cause = id,
		},
	};
	STACKS(thread, s->accept.key.user_stack = own_user_stack(s, task, thread, now, STACK_OF_CALL));
	read_queue_state(sock, &s->accept.queue);
	hold_listener(task, queue_of(sock), id, true);
	return book_connection(s, was_noted ? arrival->since : now, now);
}

/* The running thread has been given `connection`. Outside an accept call that may not have been
 * from a queue, and it counts only if its arrival was noted. */
GLOBAL long note_accept(u64 connection)
{
	struct entry entry = arch_entry(current_task());
	bool in_call = entry.call == CALL_ACCEPT || entry.call == CALL_ACCEPT4;
	struct arrival arrival = {};
	u64 now = monotonic_ns();
	bool was_noted = (hooks_calls() && is_unix(connection) && claim_attempt(connection, &arrival, now)) ||
			 take_arrival(connection, &arrival, now);

	if (!within_window(0, now) || (!was_noted && !in_call))
		return 0;

	bool before_end = now < closing_time();

	/* After the end, a missing note may have been taken by the last walk. */
	if (!was_noted && before_end) {
		arrival.since = established_at(connection);
		was_noted = arrival.since && arrival.since <= now;
	}

	struct thread *thread = before_end ? own_entry(now) : NULL;
	struct listener *known = listener_with_id(arrival.queue, arrival.listener);

	if (before_end ? !thread : !known || arrival.since >= closing_time())
		return 0;

	struct scratch *s = claim_scratch();

	if (!s) {
		count_lost(STATE_ACCEPTED, was_noted ? within_window(arrival.since, now) : 1);
		return 0;
	}
	if (in_call)
		arrival.listener_sock = socket_at(entry.arguments[0]) ?: arrival.listener_sock;
	if (thread)
		book_accept(s, thread, &arrival, was_noted, now);
	else if (known)
		book_never_accepted(s, known->id, known->owner, arrival.since, now);
	release_scratch(s);
	return 0;
}
