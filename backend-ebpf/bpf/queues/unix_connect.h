/* A client's side of a unix connection. It shows overflows, and arrivals if only calls are hooked. */
#pragma once
#include "queues/queue.h"

#define EAGAIN 11

INLINE void begin_connect(u64 client)
{
	struct task_struct *task = current_task();
	struct attempt attempt = { monotonic_ns(), as_number(task), task->nvcsw, false };

	map_update(&attempts, &client, &attempt, UPDATE_ANY);
}

/* A connect that finds the queue full waits or fails. Only its argument tells the listener. */
GLOBAL long note_full_queue(u64 address, u64 length)
{
	struct full_queue_record record = { .kind = RECORD_FULL_QUEUE };
	u64 bytes = (u32)length - FAMILY_BYTES;

	PIN(bytes);
	if (bytes > ADDRESS_BYTES || !in_window(monotonic_ns()))
		return 0;
	if (hooks_calls())
		read_user(record.address, bytes, address + FAMILY_BYTES);
	else
		read_kernel(record.address, bytes, (void *)(address + FAMILY_BYTES));
	return send(&record, sizeof(record), ROOM_REPEATED_COPY, false);
}

/* The note is made before the claim, so that the server finds one or the other. */
INLINE void note_connected(u64 client, struct attempt *attempt)
{
	u64 connection = WORD_OF(client, unix_sock, peer);
	u64 since = attempt && !has_slept(attempt) ? attempt->since : monotonic_ns();
	u64 listener = TYPE_HAS(unix_sock, listener) ? WORD_OF(connection, unix_sock, listener) : 0;
	struct arrival arrival = {};

	if (state_of(connection) != TCP_ESTABLISHED || (attempt ? attempt->claimed : is_grafted(connection)))
		return;
	note_arrival(connection, queue_of(connection), listener, since);
	if (attempt && __sync_lock_test_and_set(&attempt->claimed, 1))
		take_arrival(connection, &arrival, since);
}

GLOBAL long end_connect(u64 client, s64 result, u64 address, u64 length)
{
	struct attempt *attempt = map_lookup(&attempts, &client);

	if (result == -EAGAIN || (attempt && has_slept(attempt)))
		note_full_queue(address, length);
	if (hooks_calls() && result == 0)
		note_connected(client, attempt);
	return map_delete(&attempts, &client);
}
