/* Adding up. An amount goes to a map; if that is full, through the ring; and if that is
 * full too, to a counter that knows only the state. Nothing is dropped.
 *
 * A ticket's amount tries the ring first, since its key never occurs again. */
#pragma once
#include "accounting/ring.h"

INLINE void count_lost(u64 state, u64 amount)
{
	state %= STATE_PART;
	PIN(state);
	if (amount && state < STATE_COUNT) {
		COUNT(lost_events[state], 1);
		COUNT(lost_amount[state], amount);
	}
}

INLINE bool has_ticket(struct key *key)
{
	return is_ticket(key->user_stack | key->cause | key->waker);
}

INLINE bool keep(void *map, struct key *key, void *value, void *record, u64 record_size)
{
	bool ticket = has_ticket(key);

	if (ticket && send(record, record_size, ROOM_TOTALS, false))
		return true;
	if (map_update(map, key, value, UPDATE_NOEXIST) == 0) {
		COUNT(totals_added, 1);
		return true;
	}
	return !ticket && send(record, record_size, ROOM_TOTALS, false);
}

GLOBAL long add_count(struct key *key, u64 amount)
{
	if (!key)
		return 0;

	struct count_record record = { RECORD_COUNT, *key, amount };
	u64 *sum = map_lookup(&counts, &record.key);

	if (sum)
		*sum += amount;
	else if (!keep(&counts, &record.key, &record.amount, &record, sizeof(record)))
		count_lost(key->state, amount);
	return 0;
}
