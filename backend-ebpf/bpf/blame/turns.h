/* Who has had a lock or a CPU lately, for --blame. The time since a lock was last released belongs to
 * whoever releases it next.
 *
 * A history is short, so turns that are brief beside the waits are merged. The merged turn goes to one of
 * their owners, drawn by their lengths. That keeps each owner's total right on average, and a long turn exact. */
#pragma once
#include "accounting/ring.h"

#define MAX_HISTORIES 4096
/* A turn is merged up to this part of a wait, so a wait spans about half of a history. */
#define GRAIN_SHIFT 3

DEFINE_MAP(histories, MAP_LRU_HASH, 0, MAX_HISTORIES, u64, struct history);

const volatile struct history BLANK_HISTORY = { .count = 0 };

INLINE struct history *history_at(u64 key)
{
	struct history *history = map_lookup(&histories, &key);

	if (history)
		return history;
	map_update(&histories, &key, (void *)&BLANK_HISTORY, UPDATE_NOEXIST);
	return map_lookup(&histories, &key);
}

/* 1 is the latest. */
INLINE struct turn *turn_back(struct history *history, u64 count, u64 steps)
{
	return &history->turns[(count - steps) % HISTORY_TURNS];
}

/* Two CPUs may do this at once. That can lose a turn, but the shares of a wait still add up. */
GLOBAL long end_turn(struct history *history, u64 end, u64 who)
{
	if (!history)
		return 0;

	u64 count = history->count;
	struct turn *last = turn_back(history, count, 1);
	u64 joined = end - turn_back(history, count, 2)->end;

	if (end <= last->end)
		return 0;
	if (count > 1 && joined <= history->grain && mix(mix(end, who), 0) % joined < end - last->end)
		last->who = who;
	if (count && (last->who == who || (count > 1 && joined <= history->grain))) {
		last->end = end;
	} else {
		*turn_back(history, count, 0) = (struct turn){ end, who };
		history->count = count + 1;
	}
	return 0;
}
