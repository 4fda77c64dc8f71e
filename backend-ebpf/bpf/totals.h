/* Adding time up. It goes to a map; if that is full, through the ring; and if that is
 * full too, to a counter that knows only the state. Nothing is dropped.
 *
 * A ticket's time tries the ring first, since its key never occurs again. */
#pragma once
#include "ring.h"
#include "scratch.h"

/* A tally is sent and restarted before its 32-bit buckets can overflow. */
#define LARGEST_COUNT (1ULL << 31)

INLINE u64 within_window(u64 from, u64 to)
{
	struct control *shared = get_control();

	if (!shared)
		return 0;
	if (from < shared->window_start)
		from = shared->window_start;
	return to > from ? to - from : 0;
}

INLINE void count_lost(u64 state, u64 amount)
{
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

/* A binary search for the highest bit, without branches for the verifier to follow. */
INLINE u64 histogram_bucket(u64 ns)
{
	u64 rest = ns >> HISTOGRAM_SHIFT, bucket = 0;

	if (rest >> (HISTOGRAM_BUCKETS - 2))
		return HISTOGRAM_BUCKETS - 1;
#pragma unroll
	for (int bits = 16; bits; bits /= 2) {
		u64 negated = -(rest >> bits);

		PIN(negated);
		u64 shift = (negated >> 63) * bits;

		rest >>= shift;
		bucket += shift;
	}
	return bucket + rest;
}

INLINE void add_to_tally(struct tally *tally, u64 ns)
{
	if (!ns)
		return;
	tally->buckets[histogram_bucket(ns) % HISTOGRAM_BUCKETS]++;
	if (!tally->count || ns < tally->min)
		tally->min = ns;
	if (ns > tally->max)
		tally->max = ns;
	tally->count++;
	tally->total += ns;
}

GLOBAL long add_to_totals(struct wait_totals *totals, u64 asleep, u64 runnable)
{
	if (totals) {
		add_to_tally(&totals->asleep, asleep);
		add_to_tally(&totals->runnable, runnable);
	}
	return 0;
}

INLINE void restart_totals(struct waits_record *record, struct wait_totals *totals)
{
	record->totals = *totals;
	if (send(record, sizeof(*record), ROOM_TOTALS, false))
		__builtin_memset(totals, 0, sizeof(*totals));
}

INLINE void add_wait(struct waits_record *record, u64 asleep, u64 runnable)
{
	struct wait_totals *totals = map_lookup(&waits, &record->key);

	if (totals) {
		add_to_totals(totals, asleep, runnable);
		if (totals->asleep.count + totals->runnable.count >= LARGEST_COUNT)
			restart_totals(record, totals);
		return;
	}
	__builtin_memset(&record->totals, 0, sizeof(record->totals));
	add_to_totals(&record->totals, asleep, runnable);
	if (!keep(&waits, &record->key, &record->totals, record, sizeof(*record))) {
		count_lost(record->key.state, asleep);
		count_lost(STATE_RUNNABLE, runnable);
	}
}

INLINE bool wants_state(u64 state)
{
	return config.wanted_states >> state & 1;
}

/* Counts a wait that --min leaves out, and says whether this is one. */
INLINE bool leave_out_short(u64 ns)
{
	if (ns >= config.min_ns)
		return false;
	COUNT(short_waits, 1);
	COUNT(short_ns, ns);
	return true;
}

/* One part of a wait, less what lies before the window or what --state and --min omit. */
INLINE u64 reportable(u64 state, u64 from, u64 to)
{
	u64 ns = wants_state(state) ? within_window(from, to) : 0;

	return ns && leave_out_short(ns) ? 0 : ns;
}

INLINE bool send_single_wait(struct single_wait_record *wait)
{
	struct control *shared = get_control();

	return shared && wait->asleep + wait->runnable >= shared->timeline_min &&
	       send(wait, sizeof(*wait), ROOM_REPEATED_COPY, false);
}

/* Books a wait under `s->waits.key`. ledger.rs does the same for those that are still open
 * when the window closes. Linux 6.1 takes no map key from behind a pointer argument. */
GLOBAL long book_wait(u32 scratch_index, u64 since, u64 woken_at, u64 end)
{
	struct scratch *s = scratch_at(scratch_index);

	if (!s)
		return 0;

	struct key *key = &s->waits.key;
	u64 asleep = reportable(key->state, since, woken_at);
	u64 runnable = reportable(STATE_RUNNABLE, woken_at, end);

	/* An empty ticket is reported too, which lets user space forget it. */
	if (!asleep && !runnable && !has_ticket(key))
		return 0;
	if (watches(WATCH_TIMELINE)) {
		struct single_wait_record wait = {
			RECORD_SINGLE_WAIT, *key, woken_at - asleep, asleep, end - runnable, runnable,
		};

		if (send_single_wait(&wait))
			return 0;
	}
	s->waits.kind = RECORD_WAITS;
	add_wait(&s->waits, asleep, runnable);
	return 0;
}

/* Adds a connection to the totals under `s->waits.key`. */
GLOBAL long add_unsent(u32 scratch_index, u64 ns)
{
	struct scratch *s = scratch_at(scratch_index);

	if (!s)
		return 0;
	s->waits.kind = RECORD_WAITS;
	if (!leave_out_short(ns))
		add_wait(&s->waits, ns ?: 1, 0);
	return 0;
}

INLINE void end_wait(struct thread *thread, u64 now)
{
	struct scratch *s = cpu_scratch();
	bool is_lock = thread->key.state == STATE_LOCK;

	if (!s || (wants_state(STATE_LOCK) && !is_lock))
		return;
	s->waits.key = thread->key;
	book_wait(s->index, thread->since, is_lock ? now : thread->woken_at ?: now, now);
}
