/* Causes: what a thread waits for, beyond its state. Each is put together in the scratch. */
#pragma once
#include "accounting/ring.h"
#include "accounting/scratch.h"

INLINE void begin_cause(struct scratch *s, struct thread *thread, u64 now)
{
	s->cause = (struct cause_record){
		.kind = RECORD_CAUSE,
		.pid = thread->pid,
		.tid = thread->tid,
		.time = now,
	};
}

/* Sends the cause if user space does not know it, and gives its id. Queries differ in their
 * literals, so each is sent under a ticket; without room, the rest of the cause still counts. */
GLOBAL u64 identify_cause(struct scratch *s)
{
	if (!s)
		return 0;

	struct cause_record *cause = &s->cause;
	u64 bytes = cause->query_bytes;

	PIN(bytes);
	if (bytes > QUERY_BYTES)
		return 0;
	if (bytes > 1 || cause->task) {
		cause->id = new_ticket();
		if (send(cause, sizeof(*cause) + bytes, cause->task ? ROOM_STACK : ROOM_COPY, false))
			return cause->id;
		cause->task = cause->query_bytes = bytes = 0;
	}
	if (!cause->lock && !cause->wait_event && !bytes)
		return 0;
	cause->id = hashed_id(HASH_FROM(cause, scope));
	announce(cause->id, cause, sizeof(*cause) + bytes);
	return cause->id;
}
