/* Divides a wait among those who had its lock or its CPU meanwhile. The one with the longest turn gets the
 * wait itself, with its count and its place in the histogram. The others get only their time.
 * shares.rs does the same for the waits that are still open when the window closes. */
#pragma once
#include "accounting/counts.h"
#include "accounting/scratch.h"
#include "blame/turns.h"

INLINE u64 take_throttled(struct division *division, u64 ns)
{
	u64 taken = ns < division->unplaced ? ns : division->unplaced;

	division->unplaced -= taken;
	return ns - taken;
}

/* The first share is the time since the latest turn, and each later one is a turn further back. */
static long add_share(u64 index, struct scratch **context)
{
	struct scratch *s = *context;
	struct division *division = &s->division;
	u64 steps = (u32)index, count = division->copy.count;

	PIN(steps);
	if (steps > HISTORY_TURNS)
		return LOOP_STOP;

	u64 who = steps ? turn_back(&division->copy, count, steps)->who : s->waits.key.waker;
	u64 start = turn_back(&division->copy, count, steps + 1)->end;

	if (steps == HISTORY_TURNS)
		who = WAKER_UNKNOWN;
	if (steps >= count || steps == HISTORY_TURNS || start < division->from)
		start = division->from;

	u64 ns = start < division->cursor ? division->cursor - start : 0;

	division->cursor -= ns;
	/* A history does not tell when the thread was throttled. Most likely that was while the CPU was idle. */
	division->shares[steps].ns = who == WAKER_IDLE || who == WAKER_UNKNOWN ? take_throttled(division, ns) : ns;
	division->shares[steps].who = who;
	division->count = steps + 1;
	return division->cursor == division->from ? LOOP_STOP : LOOP_GO_ON;
}

static long weigh_share(u64 index, struct scratch **context)
{
	struct division *division = &(*context)->division;
	u64 at = (u32)index;

	PIN(at);
	if (at > HISTORY_TURNS)
		return LOOP_STOP;
	division->shares[at].ns = take_throttled(division, division->shares[at].ns);
	if (division->shares[at].ns > division->longest) {
		division->longest = division->shares[at].ns;
		division->main = division->shares[at].who;
	}
	return LOOP_GO_ON;
}

/* Books a share unless it is the main one's. The cursor adds up what has been given away. */
INLINE void give(struct division *division, u64 who, u64 ns)
{
	if (!ns || who == division->main)
		return;
	division->part.waker = who;
	division->cursor += ns;
	add_count(&division->part, ns);
}

static long give_share(u64 index, struct scratch **context)
{
	struct division *division = &(*context)->division;
	u64 at = (u32)index;

	PIN(at);
	if (at <= HISTORY_TURNS)
		give(division, division->shares[at].who, division->shares[at].ns);
	return LOOP_GO_ON;
}

/* For the wait under `s->waits.key`, whose waker gets the time since the latest turn. Puts the main
 * waker in its place, and gives the time that has gone to the others. */
GLOBAL u64 divide_wait(struct scratch *s, u64 history_key, u64 from, u64 to, u64 throttled)
{
	if (!s)
		return 0;

	struct scratch *context = s;
	struct division *division = &s->division;
	struct history *history = history_key ? map_lookup(&histories, &history_key) : NULL;

	division->copy.count = 0;
	if (history && turn_back(history, history->count, 1)->end > from)
		division->copy = *history;
	else if (!throttled)
		return 0;
	division->from = from;
	division->cursor = to;
	division->main = WAKER_THROTTLED;
	division->longest = division->unplaced = throttled = throttled < to - from ? throttled : to - from;
	loop(HISTORY_TURNS + 1, add_share, &context, 0);
	loop(division->count, weigh_share, &context, 0);
	division->cursor = 0;
	division->part = s->waits.key;
	division->part.state |= STATE_PART;
	loop(division->count, give_share, &context, 0);
	give(division, WAKER_THROTTLED, throttled);
	s->waits.key.waker = division->main;
	return division->cursor;
}
