/* Adding time up. It goes to a map; if that is full, through the ring; and if that is
 * full too, to a counter that knows only the state. Nothing is dropped.
 *
 * A ticket's time tries the ring first, since its key never occurs again. */
#pragma once
#include "budget.h"
#include "ring.h"
#include "seams.h"

/* A tally is sent and restarted before its 32-bit buckets can overflow. */
#define LARGEST_COUNT (1ULL << 31)
#define HOT_COUNT 128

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

/* Most waits are short, and a table in one word gives their bit length. */
#define BIT_LENGTHS 0x4444444433332210

INLINE u64 histogram_bucket(u64 ns)
{
	u64 rest = ns >> HISTOGRAM_SHIFT, bucket = 0;

	if (rest >= 16) {
		if (rest >> (HISTOGRAM_BUCKETS - 2))
			return HISTOGRAM_BUCKETS - 1;
		/* A binary search, without branches for the verifier to follow. */
#pragma unroll
		for (int bits = 16; bits >= 4; bits /= 2) {
			u64 negated = -(rest >> bits);

			PIN(negated);
			u64 shift = (negated >> 63) * bits;

			rest >>= shift;
			bucket += shift;
		}
	}
	return bucket + (BIT_LENGTHS >> rest * 4 & 15);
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

INLINE struct hot_totals *hot_slot(struct key *key, u64 *hash)
{
	u64 *words = (u64 *)key;

	/* All but the first and the fourth are hashes already. */
	*hash = mix(mix(words[0] ^ words[1] ^ words[4] * 3, words[3]), words[2] ^ words[5] * 5) | 1ULL << 63;

	u32 index = *hash % HOT_SLOTS;

	return map_lookup(&hot, &index);
}

/* The first key to become frequent keeps the slot for as long as its thread lives. */
INLINE void claim_hot_slot(struct key *key)
{
	u64 hash;
	struct hot_totals *slot = hot_slot(key, &hash);

	if (slot && !slot->owner && !__sync_val_compare_and_swap(&slot->owner, 0, hash))
		slot->key = *key;
}

INLINE bool add_if_hot(struct key *key, u64 asleep, u64 runnable)
{
	u64 hash;
	struct hot_totals *slot = hot_slot(key, &hash);

	if (!slot || slot->owner != hash || slot->totals.asleep.count + slot->totals.runnable.count >= LARGEST_COUNT)
		return false;
	add_to_tally(&slot->totals.asleep, asleep);
	add_to_tally(&slot->totals.runnable, runnable);
	return true;
}

INLINE void add_wait(struct waits_record *record, u64 asleep, u64 runnable)
{
	struct wait_totals *totals = map_lookup(&waits, &record->key);

	if (totals) {
		add_to_totals(totals, asleep, runnable);

		u64 count = totals->asleep.count + totals->runnable.count;

		if (count >= LARGEST_COUNT)
			restart_totals(record, totals);
		else if (count >= HOT_COUNT && !watches(WATCH_UNIX_QUEUES | WATCH_TCP_QUEUES))
			claim_hot_slot(&record->key);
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

INLINE bool is_seam(u64 time)
{
	struct control *shared = config.has_seams && config.min_ns ? get_control() : NULL;

	return shared && (time == shared->seams[0] || time == shared->seams[1]);
}

/* One part of a wait, less what lies before the window or what --state and --min omit. The rest of
 * one that a seam has cut is always kept, since the whole may be long. */
INLINE u64 reportable(u64 state, u64 from, u64 to)
{
	u64 ns = wants_state(state) ? within_window(from, to) : 0;

	return ns && !is_seam(from) && leave_out_short(ns) ? 0 : ns;
}

INLINE bool send_single_wait(struct single_wait_record *wait)
{
	struct control *shared = get_control();

	return shared && wait->asleep + wait->runnable >= shared->timeline_min &&
	       send(wait, sizeof(*wait), ROOM_REPEATED_COPY, false);
}

/* Linux 6.1 takes no map key from behind a pointer argument. */
GLOBAL long add_wait_from(u32 scratch_index, u64 asleep, u64 runnable)
{
	struct scratch *s = scratch_at(scratch_index);

	if (s) {
		s->waits.kind = RECORD_WAITS;
		add_wait(&s->waits, asleep, runnable);
	}
	return 0;
}

/* Books a wait under `s->waits.key`. ledger.rs does the same for those that are still open
 * when the window closes. */
INLINE void book_wait(struct scratch *s, u64 since, u64 woken_at, u64 end)
{
	struct key *key = &s->waits.key;
	u64 asleep = reportable(key->state, since, woken_at);
	u64 runnable = reportable(STATE_RUNNABLE, woken_at, end);

	/* An empty ticket is reported too, which lets user space forget it. */
	if (!asleep && !runnable && !has_ticket(key))
		return;
	if (watches(WATCH_TIMELINE) && key->user_stack != STACK_SKIPPED) {
		s->single.kind = RECORD_SINGLE_WAIT;
		s->single.key = *key;
		s->single.start = woken_at - asleep;
		s->single.asleep = asleep;
		s->single.woken_at = end - runnable;
		s->single.runnable = runnable;
		if (send_single_wait(&s->single))
			return;
	}
	if (!add_if_hot(key, asleep, runnable))
		add_wait_from(s->index, asleep, runnable);
}

/* Books a lock wait under `s->waits.key`, which ended earlier and perhaps before a seam. */
GLOBAL long book_ended(struct scratch *s, struct thread *thread, u64 since, u64 end)
{
	if (!s || !thread)
		return 0;
	s->waits.key.thread = in_interval_of(thread, s->waits.key.thread);
	settle_key(thread, &s->waits.key, since, end);
	book_wait(s, since, end, end);
	return 0;
}

/* Adds a connection to the totals under `s->waits.key`. */
INLINE long add_unsent(u32 scratch_index, u64 ns)
{
	return leave_out_short(ns) ? 0 : add_wait_from(scratch_index, ns ?: 1, 0);
}

/* Books the frozen part of a wait as if it had come first, and gives the start of the rest. */
GLOBAL u64 book_frozen(struct scratch *s, struct thread *thread, u64 end)
{
	if (!s || !thread)
		return end;

	u64 asleep = within_window(thread->since, end);
	u64 frozen = thread->frozen_ns < asleep ? thread->frozen_ns : asleep;

	if (reportable(STATE_STOPPED, end - frozen, end)) {
		s->waits.key.state = STATE_FROZEN;
		add_wait_from(s->index, frozen, 0);
		s->waits.key.state = thread->key.state;
	}
	return end - (asleep - frozen);
}

INLINE void end_wait(struct scratch *s, struct thread *thread, u64 now)
{
	bool is_lock = thread->key.state == STATE_LOCK;

	if (!s || (wants_state(STATE_LOCK) && !is_lock))
		return;
	s->waits.key = thread->key;
	settle_key(thread, &s->waits.key, thread->since, now);

	u64 woken_at = is_lock ? now : thread->woken_at ?: now;

	book_wait(s, thread->frozen_ns ? book_frozen(s, thread, woken_at) : thread->since, woken_at, now);
}
