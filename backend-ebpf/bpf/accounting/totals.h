/* Booking waits, with their counts, extremes and histograms. They are kept as counts.h describes. */
#pragma once
#include "accounting/budget.h"
#include "accounting/seams.h"
#include "blame/shares.h"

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

/* `given` is the part of `asleep` that has been booked under other wakers. */
GLOBAL long add_to_totals(struct wait_totals *totals, u64 asleep, u64 runnable, u64 given)
{
	if (totals) {
		add_to_tally(&totals->asleep, asleep);
		add_to_tally(&totals->runnable, runnable);
		totals->asleep.total -= given;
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
	*hash = mix(mix(words[0] ^ words[1] ^ words[4] * 3, words[3]), words[2] ^ words[5] * 5 ^ words[6] * 7) | 1ULL << 63;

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

INLINE bool add_if_hot(struct key *key, u64 asleep, u64 runnable, u64 given)
{
	u64 hash;
	struct hot_totals *slot = hot_slot(key, &hash);

	if (!slot || slot->owner != hash || slot->totals.asleep.count + slot->totals.runnable.count >= LARGEST_COUNT)
		return false;
	add_to_tally(&slot->totals.asleep, asleep);
	add_to_tally(&slot->totals.runnable, runnable);
	slot->totals.asleep.total -= given;
	return true;
}

INLINE void add_wait(struct waits_record *record, u64 asleep, u64 runnable, u64 given)
{
	struct wait_totals *totals = map_lookup(&waits, &record->key);

	if (totals) {
		add_to_totals(totals, asleep, runnable, given);

		u64 count = totals->asleep.count + totals->runnable.count;

		if (count >= LARGEST_COUNT)
			restart_totals(record, totals);
		else if (count >= HOT_COUNT && !watches(WATCH_UNIX_QUEUES | WATCH_TCP_QUEUES))
			claim_hot_slot(&record->key);
		return;
	}
	__builtin_memset(&record->totals, 0, sizeof(record->totals));
	add_to_totals(&record->totals, asleep, runnable, given);
	if (!keep(&waits, &record->key, &record->totals, record, sizeof(*record))) {
		count_lost(record->key.state, asleep - given);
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
	struct control *shared = config.has_seams ? get_control() : NULL;

	return shared && (time == shared->seams[0] || time == shared->seams[1]);
}

/* One part of a wait, less what lies before the window or what --state and --min omit. The rest of
 * one that a seam has cut is always kept, since the whole may be long. */
INLINE u64 reportable(u64 state, u64 from, u64 to)
{
	u64 ns = wants_state(state) || watches(WATCH_PATH) ? within_window(from, to) : 0;

	return ns && !is_seam(from) && leave_out_short(ns) ? 0 : ns;
}

INLINE bool send_single_wait(struct single_wait_record *wait)
{
	struct control *shared = get_control();

	return shared && wait->asleep + wait->runnable >= shared->timeline_min &&
	       send(wait, sizeof(*wait), watches(WATCH_PATH) ? ROOM_TOTALS : ROOM_REPEATED_COPY, false);
}

/* Linux 6.1 takes no map key from behind a pointer argument. */
GLOBAL long add_wait_from(u32 scratch_index, u64 asleep, u64 runnable, u64 given)
{
	struct scratch *s = scratch_at(scratch_index);

	if (s) {
		s->waits.kind = RECORD_WAITS;
		add_wait(&s->waits, asleep, runnable, given);
	}
	return 0;
}

INLINE void commit_wait(struct scratch *s, u64 asleep, u64 woken_at, u64 runnable, u64 end, u64 given)
{
	struct key *key = &s->waits.key;

	if ((watches(WATCH_TIMELINE) || is_seam(woken_at - asleep)) && key->user_stack != STACK_SKIPPED) {
		s->single.kind = RECORD_SINGLE_WAIT;
		s->single.key = *key;
		s->single.start = woken_at - asleep;
		s->single.asleep = asleep;
		s->single.woken_at = end - runnable;
		s->single.runnable = runnable;
		s->single.given = given;
		if (send_single_wait(&s->single))
			return;
		if (watches(WATCH_PATH))
			COUNT(unsent, 1);
	}
	if (!add_if_hot(key, asleep, runnable, given))
		add_wait_from(s->index, asleep, runnable, given);
}

/* Books the runnable part of a wait as one of its own, since it has other wakers than the rest. */
GLOBAL long book_runnable(struct scratch *s, u64 from, u64 to)
{
	if (!s)
		return 0;

	struct key *key = &s->waits.key;
	u64 state = key->state, waker = key->waker, cpu = s->division.cpu;
	struct history *history = cpu ? map_lookup(&histories, &cpu) : NULL;

	key->state = STATE_RUNNABLE | STATE_PART;
	key->waker = history && history->present ? history->present : cpu ? WAKER_UNKNOWN : 0;
	if (history) {
		u64 faded = history->grain - (history->grain >> GRAIN_SHIFT), own = (to - from) >> GRAIN_SHIFT;

		history->grain = own > faded ? own : faded;
	}
	commit_wait(s, to - from, to, 0, to, divide_wait(s, cpu, from, to, s->division.throttled));
	key->state = state;
	key->waker = waker;
	return 0;
}

/* Books a wait under `s->waits.key`, divided as `s->division` says. ledger.rs does the same for those
 * that are still open when the window closes. */
INLINE void book_wait(struct scratch *s, u64 since, u64 woken_at, u64 end)
{
	struct key *key = &s->waits.key;
	u64 asleep = reportable(key->state, since, woken_at), given = 0;
	u64 runnable = reportable(STATE_RUNNABLE, woken_at, end);

	if (runnable && (follows_cpus() || s->division.throttled)) {
		book_runnable(s, end - runnable, end);
		runnable = 0;
	}
	/* An empty ticket is reported too, which lets user space forget it. */
	if (!asleep && !runnable && !has_ticket(key))
		return;
	if (watches(WATCH_WAKERS) && !watches(WATCH_PATH) && asleep && key->user_stack != STACK_SKIPPED)
		given = divide_wait(s, s->division.history, woken_at - asleep, woken_at, 0);
	commit_wait(s, asleep, woken_at, runnable, end, given);
}

/* Books a lock wait under `s->waits.key`, which ended earlier and perhaps before a seam. */
GLOBAL long book_ended(struct scratch *s, struct thread *thread, u64 since, u64 end, u64 history)
{
	if (!s || !thread)
		return 0;
	s->waits.key.thread = in_interval_of(thread, s->waits.key.thread);
	s->division.history = history;
	settle_key(thread, &s->waits.key, since, end);
	book_wait(s, since, end, end);
	return 0;
}

/* Adds a connection to the totals under `s->waits.key`. */
INLINE long add_unsent(u32 scratch_index, u64 ns)
{
	return leave_out_short(ns) ? 0 : add_wait_from(scratch_index, ns ?: 1, 0, 0);
}

/* Books the frozen part of a wait as if it had come first, and gives the start of the rest. */
GLOBAL u64 book_frozen(struct scratch *s, struct thread *thread, u64 end)
{
	if (!s || !thread)
		return end;

	u64 asleep = within_window(thread->since, end);
	u64 frozen = thread->frozen_ns < asleep ? thread->frozen_ns : asleep;

	if (reportable(STATE_STOPPED, end - frozen, end)) {
		s->waits.key.state = STATE_STOPPED | STATE_PART;
		add_wait_from(s->index, frozen, 0, 0);
		s->waits.key.state = thread->key.state;
	}
	return end - (asleep - frozen);
}

/* Whether a thread that polls for its lock is about to wait again. */
INLINE bool has_timed_out(struct thread *thread, u64 now)
{
	return thread->deadline && (thread->woken_at ?: now) >= thread->deadline;
}

/* xprof_run_queues writes this time from another CPU, and may be a wait behind or a moment ahead. */
INLINE u64 woken_by(struct thread *thread, u64 now)
{
	u64 woken_at = READ_ONCE(thread->woken_at);

	return !woken_at || woken_at > now ? now : woken_at < thread->since ? thread->since : woken_at;
}

INLINE void end_wait(struct scratch *s, struct thread *thread, u64 now)
{
	bool is_lock = thread->key.state == STATE_LOCK;

	if (!s || (wants_state(STATE_LOCK) && !is_lock))
		return;
	s->waits.key = thread->key;
	settle_key(thread, &s->waits.key, thread->since, now);

	u64 woken_at = is_lock ? now : woken_by(thread, now);

	note_throttling(thread, now);
	s->division.throttled = thread->woken_at ? thread->queue.throttled_ns : 0;
	s->division.cpu = follows_cpus() ? history_of_cpu(thread->queue.cpu) : 0;
	s->division.history = watches(WATCH_WAKERS) && thread->history != HISTORY_UNREAD ? thread->history : 0;
	/* Only the wait for the CPU is over: see interrupted.h. */
	if (thread->key.state == STATE_SLEEP && has_timed_out(thread, now) && !thread->frozen_ns) {
		thread->interrupted = (struct interrupted){ thread->key, thread->since, woken_at, s->division.history };
		if (reportable(STATE_RUNNABLE, woken_at, now))
			book_runnable(s, now - within_window(woken_at, now), now);
		return;
	}
	book_wait(s, thread->frozen_ns ? book_frozen(s, thread, woken_at) : thread->since, woken_at, now);
	if (s->division.history & HISTORY_OF_SERVER && s->waits.key.waker)
		thread->blockage = (struct blockage){ thread->since, woken_at, s->waits.key.waker };
}
