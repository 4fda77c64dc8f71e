/* --overhead. Taking stacks puts a thread in debt, and its time on a CPU or in long waits pays that
 * off. The deeper the debt, the smaller the share of its waits that get stacks. The others are still
 * timed, under their site: the instruction and stack pointer at which the thread entered the kernel.
 * User space divides each site's time among the stacks that were taken there.
 *
 * That split is only as good as the odds are even: one draw at long odds outweighs all the rest. So
 * stacks that are not drawn have a debt of their own, and no single stack moves the odds far. */
#pragma once
#include "accounting/meter.h"
#include "kernel/arch.h"

/* About half the budget is spent. The rest is for what a probe cannot time: the target's cache misses
 * after it, and user space's work on new stacks. */
#define EARNING_SHIFT 21
/* Draws get at least a quarter of what is earned. */
#define DRAWS_SHARE_SHIFT 2
/* This much debt is free. Each step beyond halves the share; a step grows with the thread's stacks. */
#define ALLOWANCE_NS 200000
#define LEAST_STEP_NS 16000
#define STACKS_IN_STEP 2
/* A stack adds at most this many steps. One that seems dearer still was held up, as by a hypervisor. */
#define MOST_STEPS_AT_ONCE 4
#define USUAL_SHIFT 3
#define MOST_HALVINGS 14
/* The first few waits at a site in each period of 2^26 ns (67 ms) are spared, up to this fixed debt. */
#define SITE_PERIOD_SHIFT 26
#define SPARED_VISITS 4
#define LARGEST_DEBT_NS 2000000
#define VISIT_BITS 3
#define VISIT_SLOTS 65536

/* The period, above the count of visits in it. */
struct visits {
	u16 slots[VISIT_SLOTS];
};

DEFINE_MAP(visits, MAP_ARRAY, 0, 1, u32, struct visits);
DEFINE_SINGLE(visits)

/* Gives what is left of `most`. */
INLINE u64 repay(u64 *debt, u64 most)
{
	u64 owed = READ_ONCE(*debt), paid = owed < most ? owed : most;

	*debt = owed - paid;
	return most - paid;
}

INLINE void pay_off(struct thread *thread, u64 ns)
{
	struct debts *debts = &thread->debts;
	u64 earned = ns * config.budget_ppm, for_draws = earned >> DRAWS_SHARE_SHIFT;

	repay(&debts->drawn, for_draws + repay(&debts->fixed, earned - for_draws));
}

INLINE u64 step_ns(struct debts *debts)
{
	return LEAST_STEP_NS + STACKS_IN_STEP * (u64)debts->usual_ns;
}

/* Steps shrink again after a spell of dear stacks, and the same debt would then mean far longer odds.
 * So the part of it that would lengthen them by more than a quarter of a step is forgiven. */
INLINE void keep_odds(struct debts *debts, u64 old_step)
{
	u64 step = step_ns(debts), debt_ns = debts->drawn >> EARNING_SHIFT;

	if (step >= old_step || debt_ns <= ALLOWANCE_NS)
		return;

	u64 most = ALLOWANCE_NS + (debt_ns - ALLOWANCE_NS) * step / old_step + step / 4;

	if (debt_ns > most)
		debts->drawn = most << EARNING_SHIFT;
}

INLINE void owe(struct debts *debts, bool is_drawn, u64 ns)
{
	if (is_drawn) {
		u64 step = step_ns(debts), most = MOST_STEPS_AT_ONCE * step;

		ns = ns < most ? ns : most;
		debts->usual_ns += (ns >> USUAL_SHIFT) - (debts->usual_ns >> USUAL_SHIFT);
		keep_odds(debts, step);
		debts->drawn += ns << EARNING_SHIFT;
	} else if (debts->fixed >> EARNING_SHIFT <= LARGEST_DEBT_NS) {
		debts->fixed += ns << EARNING_SHIFT;
	}
}

#define OWED_STACKS(thread, is_drawn, ...)                                   \
	({                                                                   \
		u64 spent = METERED(stacks, config.budget_ppm, __VA_ARGS__); \
		if (config.budget_ppm)                                       \
			owe(&(thread)->debts, is_drawn, spent);              \
		spent;                                                       \
	})

/* Around the taking of stacks for `thread`. Under a budget it gives the time that took. */
#define STACKS(thread, ...) OWED_STACKS(thread, false, __VA_ARGS__)
/* The same for a wait that `skips_stacks` has let through. */
#define WAIT_STACKS(thread, ...) OWED_STACKS(thread, (thread)->debts.is_drawn, __VA_ARGS__)

INLINE bool is_rare(u64 site, u64 now)
{
	struct visits *all = get_visits();
	u16 first = now >> SITE_PERIOD_SHIFT << VISIT_BITS;

	if (!all)
		return true;

	u16 *slot = &all->slots[site % VISIT_SLOTS], count = *slot - first;

	if (count == SPARED_VISITS)
		return false;
	*slot = first + (count < SPARED_VISITS ? count : 0) + 1;
	return true;
}

/* Whether the wait that begins under `key` goes without stacks. The choice rests on nothing but the
 * site and the past, and its odds are kept in the key, so user space can weigh it without bias. */
INLINE bool skips_stacks(struct thread *thread, struct key *key, u64 *registers, u64 now)
{
	if (!config.budget_ppm)
		return false;

	struct entry entry = entry_from(registers);
	/* The shift drops ODD_INTERVAL_BIT. */
	u64 site = mix(mix(key->thread << 1 ^ key->kernel_stack, entry.pc), entry.sp ^ (u64)entry.call << 48 ^ (u64)key->state << 60);

	key->site = site >> 48 << SITE_FLAG_BITS | SITE_KNOWN;

	struct debts *debts = &thread->debts;
	u64 debt_ns = debts->drawn >> EARNING_SHIFT;

	debts->is_drawn = debt_ns < ALLOWANCE_NS;
	if (debt_ns < ALLOWANCE_NS || (is_rare(site, now) && debts->fixed >> EARNING_SHIFT < LARGEST_DEBT_NS))
		return false;

	u64 halvings = 1 + (debt_ns - ALLOWANCE_NS) / step_ns(debts);

	if (halvings > MOST_HALVINGS)
		halvings = MOST_HALVINGS;
	if (mix(mix(site, now), 0) >> (64 - halvings) == 0) {
		key->halvings = halvings;
		debts->is_drawn = true;
		return false;
	}
	key->user_stack = STACK_SKIPPED;

	struct control *shared = get_control();

	if (shared && !shared->has_skipped)
		shared->has_skipped = true;
	return true;
}

/* The key that the thread's stacks belong to, and since when. */
INLINE struct key *present_wait(struct thread *thread, u64 *since)
{
	bool in_span = thread->span.phase == SPAN_OPEN;

	*since = in_span ? thread->span.since : thread->since;
	return in_span ? &thread->span.key : &thread->key;
}

/* The thread's wait if it has gone without stacks for `age`, and since when. */
INLINE struct key *skipped_wait(struct thread *thread, u64 now, u64 age, u64 *since)
{
	struct key *key = present_wait(thread, since);

	if (!config.budget_ppm || key->user_stack != STACK_SKIPPED || key->state == STATE_ON_CPU)
		return NULL;
	return *since + age <= now ? key : NULL;
}

INLINE bool is_short_and_skipped(struct thread *thread, u64 now)
{
	u64 since;

	return skipped_wait(thread, now, 0, &since) && now - since < LONG_WAIT_NS;
}

INLINE void keep_late_stacks(struct thread *thread, u64 since, u64 kernel_stack, u64 user_stack)
{
	thread->late.kernel_stack = kernel_stack;
	thread->late.user_stack = user_stack;
	BARRIER();
	thread->late.since = since;
}

/* Completes the key of a wait that has ended. `settled` in abi/mod.rs is its twin. */
INLINE void settle_key(struct thread *thread, struct key *key, u64 since, u64 end)
{
	if (config.budget_ppm) {
		if (end - since < LONG_WAIT_NS)
			return;
		pay_off(thread, end - since);
		key->site |= SITE_LONG;
		key->halvings = 0;
	}
	if (thread->late.since == since && since) {
		key->kernel_stack = thread->late.kernel_stack;
		key->user_stack = thread->late.user_stack;
	}
}
