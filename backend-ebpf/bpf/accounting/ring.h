/* Sending records. As the ring fills, the records that are easiest to do without stop
 * first, so that a storm of stack copies cannot push out time or thread names. */
#pragma once
#include "accounting/maps.h"

/* How full the ring may be, in sixteenths, for a record to go in. */
enum room {
	ROOM_QUIET = 1, /* below this, user space is left to its regular round */
	ROOM_MIDDLE_PIECE = 4,
	ROOM_REPEATED_COPY = 8,
	ROOM_END_PIECE = 10,
	ROOM_COPY = 12,
	ROOM_STACK = 14,
	ROOM_TOTALS = 15,
	ROOM_THREAD = 17,
};

INLINE u64 ring_sixteenths(void)
{
	return ring_query(&ring, RING_USED_BYTES) * 16 / config.ring_bytes;
}

/* An urgent record has to force the wake-up: any unread quiet one suppresses the default. */
INLINE bool send(void *record, u64 size, enum room room, bool urgent)
{
	u64 used = ring_sixteenths();

	if (used >= room)
		return false;
	urgent |= used >= ROOM_QUIET;
	return ring_output(&ring, record, size, urgent ? RING_FORCE_WAKEUP : RING_NO_WAKEUP) == 0;
}

INLINE struct seen_bucket *seen_bucket(u64 id)
{
	u32 index = id % SEEN_BUCKETS;

	return map_lookup(&seen, &index);
}

INLINE bool was_seen(u64 id)
{
	struct seen_bucket *bucket = seen_bucket(id);

	return bucket && (bucket->ids[0] == id || bucket->ids[1] == id);
}

INLINE void mark_seen(u64 id)
{
	struct seen_bucket *bucket = seen_bucket(id);

	if (bucket) {
		bucket->ids[1] = bucket->ids[0];
		bucket->ids[0] = id;
	}
}

INLINE u64 hashed_id(u64 hash)
{
	return hash & ~(1ULL << TICKET_BIT);
}

/* Sends a stack, cause or waker the first time that it occurs. If there is no room, its time
 * is still counted under its id, and the next occurrence tries again. */
INLINE bool announce(u64 id, void *record, u64 size)
{
	if (was_seen(id))
		return true;
	if (!send(record, size, ROOM_STACK, false))
		return false;
	mark_seen(id);
	return true;
}
