/* The listening sockets that the target holds. The kernel does not report a unix socket's end, so
 * an entry stays until another listener has its key. */
#pragma once
#include "accounting/totals.h"
#include "kernel/sockets.h"

#define MAX_LISTENERS 16384

/* A listener's `waiting` gives the integral of a queue's length over time, which --blame shares out. So that one
 * atomic add keeps it consistent, it has the length in its low bits, and above them the sum of
 * the departure times less that of the arrival times, in ticks. */
#define LENGTH_BITS 18
#define LENGTH_MASK ((1ULL << LENGTH_BITS) - 1)

DEFINE_MAP(listeners, MAP_HASH, F_NO_PREALLOC, MAX_LISTENERS, u64, struct listener);

/* These probes go on after the window, to tell what was still queued at its end. */
INLINE u64 closing_time(void)
{
	struct control *shared = get_control();

	return shared ? shared->closing_time : 0;
}

INLINE u64 until_closing(u64 time)
{
	u64 end = closing_time();

	return time < end ? time : end;
}

INLINE u64 ticks(u64 time)
{
	return within_window(0, until_closing(time)) >> TICK_SHIFT << LENGTH_BITS;
}

INLINE void count_in(struct listener *listener, u64 time)
{
	if (watches(WATCH_ACCEPTORS))
		__sync_fetch_and_add(&listener->waiting, 1 - ticks(time));
}

INLINE void count_out(struct listener *listener, u64 time)
{
	if (watches(WATCH_ACCEPTORS))
		__sync_fetch_and_add(&listener->waiting, ticks(time) - 1);
}

/* The time that all connections together have waited up to `time`. It wraps, so only differences count. */
INLINE u64 waited(struct listener *listener, u64 time)
{
	u64 word = READ_ONCE(listener->waiting);

	return (word & ~LENGTH_MASK) + (word & LENGTH_MASK) * ticks(time);
}

/* Even if it has been closed. */
INLINE struct listener *listener_with_id(u64 queue, u64 id)
{
	struct listener *listener = id ? map_lookup(&listeners, &queue) : NULL;

	return listener && listener->id == id ? listener : NULL;
}

INLINE bool is_listening(struct listener *listener)
{
	return state_of(listener->sock) == TCP_LISTEN && inode_number_of(listener->sock) == listener->inode_number;
}

INLINE struct listener *live_listener(u64 queue)
{
	struct listener *listener = map_lookup(&listeners, &queue);

	return listener && is_listening(listener) ? listener : NULL;
}

GLOBAL long announce_listener(struct scratch *s, u64 sock, u64 id)
{
	if (!s)
		return false;
	s->listener = (struct listener_record){ .kind = RECORD_LISTENER, .id = id };
	read_address(sock, &s->listener);
	read_queue_state(sock, &s->listener.queue);
	return send(&s->listener, sizeof(s->listener), ROOM_THREAD, false);
}

/* Makes sure of an entry for a listener that the thread `owner` holds, and gives its id or zero. */
GLOBAL u64 adopt_listener(struct scratch *s, u64 sock, u64 owner)
{
	u64 queue = queue_of(sock);
	struct listener *listener = live_listener(queue);

	if (!listener && state_of(sock) == TCP_LISTEN) {
		struct listener fresh = { .id = new_id(), .sock = sock, .inode_number = inode_number_of(sock), .owner = owner };

		delete_by_address(&listeners, (void *)queue);
		map_update(&listeners, &queue, &fresh, UPDATE_NOEXIST);
		listener = map_lookup(&listeners, &queue);
	}
	if (!listener)
		return 0;
	listener->owner = owner;
	if (!listener->announced)
		listener->announced = announce_listener(s, sock, listener->id);
	return listener->id;
}
