/* A shortcut for the kernel stack of a switch. The kernel's unwinder looks up each frame's size
 * anew. After it has done so once, the distance from a return address to the next is known, and
 * later walks hop by those distances. Some of them are checked against the unwinder. */
#pragma once
#include "stacks/kernel_stack.h"

#define HOP_SLOTS 16384
#define MAX_HOPS 40
#define HOP_READ_WORDS 64
/* A hop is the low half of a return address above the words to the next. Kernel code lies in the
 * top 2 GiB, so with this bit set it leads to an address instead, which ends the stack. */
#define HOP_TO_END (1U << 31)
#define UPPER_HALF 0xffffffff00000000
/* Each CPU checks and learns at each chance at first, and then at one in so many. */
#define EAGER_TURNS 256
#define TURNS_BETWEEN_CHECKS 512
#define TURNS_BETWEEN_LESSONS 64

struct hops {
	u64 first; /* words from the probe's arguments to a return address */
	u64 from[HOP_SLOTS];
};

DEFINE_MAP(hops, MAP_ARRAY, 0, 1, u32, struct hops);
DEFINE_SINGLE(hops)

INLINE u64 *hop_slot(struct hops *known, u64 address)
{
	return &known->from[(address * MIX_FACTOR >> 32) % HOP_SLOTS];
}

/* Zero if none is known. */
INLINE u32 hop_from(struct hops *known, u64 address)
{
	u64 hop = READ_ONCE(*hop_slot(known, address));

	return (hop >> 32 | UPPER_HALF) == address ? hop : 0;
}

/* Reads the stack on, to a little beyond the word `at`. */
INLINE bool read_more(struct scratch *s, u64 at)
{
	u64 words = s->hopping.last - at + 1;

	if (words > HOP_READ_WORDS)
		words = HOP_READ_WORDS;
	PIN(words);
	PIN(at);
	if (at > KERNEL_WORDS - HOP_READ_WORDS || words > HOP_READ_WORDS)
		return false;
	s->hopping.read = at + words;
	return !read_kernel(&s->kernel_words[at], words * 8, (void *)(s->hopping.base + at * 8));
}

/* Gives the bytes of frames that it left in the scratch, or zero. */
GLOBAL long hop_along(struct scratch *s)
{
	struct hops *known = get_hops();

	if (!s || !known || !known->first)
		return 0;

	u64 hash = ORIGIN_SWITCH + 1;

	s->hopping.at = known->first;
	s->hopping.read = 0;
	for (u64 depth = 0; depth < MAX_HOPS; depth++) {
		u64 at = READ_ONCE(s->hopping.at);

		if (at > s->hopping.last || (at >= s->hopping.read && !read_more(s, at)))
			return 0;

		u64 address = s->kernel_words[at % KERNEL_WORDS];
		u32 hop = hop_from(known, address);

		s->kernel_frames[depth] = address;
		s->hopping.hash = hash = mix(hash, address);
		if (at == s->hopping.last)
			return (depth + 1) * 8;
		if (!hop)
			return 0;
		if (hop & HOP_TO_END) {
			s->kernel_frames[depth + 1] = hop | UPPER_HALF;
			s->hopping.hash = mix(hash, hop | UPPER_HALF);
			return (depth + 2) * 8;
		}
		s->hopping.at = at + hop;
	}
	return 0;
}

/* Old copies of a return address may lie about the stack. Matching the frames from the root down
 * gives the highest place that each can have, and from the leaf up the lowest. */
static long match_downward(u32 step, struct scratch **context)
{
	struct scratch *s = *context;
	u64 at = s->hopping.last - step, frame = (s->hopping.at - 1) % FRAME_SLOTS;

	if (s->kernel_words[at % KERNEL_WORDS] != s->kernel_frames[frame])
		return step ? LOOP_GO_ON : LOOP_STOP;
	s->hopping.places[frame] = at;
	s->hopping.at = frame;
	return frame ? LOOP_GO_ON : LOOP_STOP;
}

static long match_upward(u32 at, struct scratch **context)
{
	struct scratch *s = *context;
	struct hops *known = get_hops();
	u64 frame = s->hopping.at % FRAME_SLOTS, before = (frame - 1) % FRAME_SLOTS;

	if (!known || s->kernel_words[at % KERNEL_WORDS] != s->kernel_frames[frame])
		return LOOP_GO_ON;
	s->hopping.at = frame + 1;
	if (s->hopping.places[frame] != at) {
		s->hopping.places[frame] = 0;
		return LOOP_GO_ON;
	}

	u64 caller = s->kernel_frames[frame], callee = s->kernel_frames[before];
	u32 from = s->hopping.places[before];

	if (frame == s->hopping.first_frame)
		known->first = at;
	else if (from && callee >= (UPPER_HALF | HOP_TO_END))
		/* The frame under a system call's entry has a random size. */
		*hop_slot(known, callee) = callee << 32 | (at == s->hopping.last && s->hopping.in_call ? (u32)caller : at - from);
	return LOOP_GO_ON;
}

/* Learns from the `bytes` of frames that the unwinder left in the scratch. */
GLOBAL long learn_hops(struct scratch *s, s64 bytes)
{
	if (!s || bytes <= 0)
		return 0;

	struct scratch *context = s;
	u64 words = s->hopping.last + 1;

	PIN(words);
	if (words > KERNEL_WORDS || read_kernel(s->kernel_words, words * 8, (void *)s->hopping.base))
		return 0;
	s->hopping.at = (u64)bytes / 8;
	loop(words, match_downward, &context, 0);
	/* The frames that were not found are the probe's own, below its arguments. */
	s->hopping.first_frame = s->hopping.at;
	if (s->hopping.at != (u64)bytes / 8)
		loop(words, match_upward, &context, 0);
	return 0;
}

/* Whether the frames just unwound end in those that were hopped. */
GLOBAL long hops_were_right(struct scratch *s, s64 bytes, s64 hopped)
{
	u64 hash = ORIGIN_SWITCH + 1;

	if (!s || bytes < hopped)
		return false;
	s->hopping.at = (u64)(bytes - hopped) / 8;
	s->hopping.read = (u64)hopped / 8;
	for (u64 i = 0; i <= MAX_HOPS && i < READ_ONCE(s->hopping.read); i++)
		hash = mix(hash, s->kernel_frames[(READ_ONCE(s->hopping.at) + i) % FRAME_SLOTS]);
	return hash == s->hopping.hash;
}

INLINE bool is_turn(u64 *turns, u32 between)
{
	return ++*turns < EAGER_TURNS || *turns % between == 0;
}

/* The id of the kernel stack of `task`, which is leaving the CPU. */
INLINE u64 switch_kernel_stack(struct scratch *s, struct control *shared, u64 *args, u64 *registers)
{
	struct counters *counts = get_counters();

	if (!ARCH_HOPS || !counts || shared->wrong_hops)
		return own_kernel_stack(s, args, ORIGIN_SWITCH);
	/* A pointer that has been in a map is a number to the verifier. */
	s->hopping.base = (u64)args;
	s->hopping.last = (u64)registers;
	BARRIER();
	s->hopping.last = (s->hopping.last - s->hopping.base) / 8 - 1;

	long hopped = hop_along(s);

	if (hopped && !is_turn(&counts->hopped, TURNS_BETWEEN_CHECKS)) {
		u64 id = hashed_id(s->hopping.hash);

		return was_seen(id) ? id : identify_kernel_stack(s, hopped, ORIGIN_SWITCH, 0);
	}

	long bytes = walk_own_kernel_stack(s, args);

	if (hopped && !hops_were_right(s, bytes, hopped) && bytes > 0) {
		shared->wrong_hops = true;
	} else if (!hopped && is_turn(&counts->unhopped, TURNS_BETWEEN_LESSONS)) {
		s->hopping.in_call = arch_call_number(registers) >= 0;
		learn_hops(s, bytes);
	}
	return identify_kernel_stack(s, bytes, ORIGIN_SWITCH, 0);
}
