/* A shortcut for user stacks that recur. A walk depends only on where it starts and on the words
 * that it reads, so it leaves a trail: the places of those words, and a hash of them. If they
 * still hash alike, the stack is the same one, and no rule has to be looked up. */
#pragma once
#include "kernel/arch.h"

#define TRAIL_WAYS 2

struct trail_bucket {
	struct trail ways[TRAIL_WAYS];
};

/* User space sets the size. */
DEFINE_MAP(trails, MAP_ARRAY, 0, 1, u32, struct trail_bucket);

INLINE struct trail_bucket *trail_bucket(struct scratch *s)
{
	u32 index = s->start.key & config.trail_mask;

	return map_lookup(&trails, &index);
}

/* It covers the id too, so a trail that another CPU is overwriting matches nothing. */
INLINE u64 trail_check(struct scratch *s, u64 words_hash, u8 registers, u64 id)
{
	u64 hash = mix(words_hash, registers & USED_FP ? s->start.fp : 0);

	return mix(mix(hash, registers & USED_BASE ? s->start.base : 0), id);
}

INLINE void begin_trail(struct scratch *s)
{
	struct control *shared = get_control();

	s->start = (struct walk_start){
		.key = mix(mix(s->copy.space + (shared ? shared->trail_epoch : 0), s->walk.pc), s->walk.sp + s->runtime.kind),
		.floor = s->walk.sp - ARCH_RED_ZONE,
		.fp = s->walk.fp.word,
		.base = s->walk.base.word,
	};
	s->trail.check = s->start.key;
	s->trail.length = s->trail.top = s->trail.registers = 0;
}

/* Reads from the word at `place` to the end of the block, the page or the trail. */
INLINE bool read_trail(struct scratch *s, u64 place, u64 top)
{
	u64 address = s->start.floor + place * 8;
	u64 bytes = PAGE_BYTES - address % PAGE_BYTES;

	if (bytes > (top - place + 1) * 8)
		bytes = (top - place + 1) * 8;
	PIN(bytes);
	if (bytes > BLOCK_BYTES)
		bytes = BLOCK_BYTES;
	s->start.read_from = place;
	s->start.read_words = bytes / 8;
	return !read_user(s->block, bytes, address);
}

/* The stack's id, or zero if the trail is another stack's. */
GLOBAL u64 follow_trail(struct scratch *s, struct trail *trail)
{
	if (!s || !trail)
		return 0;

	u64 hash = s->start.key;

	s->start.read_words = 0;
	for (u64 i = 0; i < TRAIL_WORDS && i < READ_ONCE(trail->length); i++) {
		u64 place = trail->places[i];

		if (place - s->start.read_from >= s->start.read_words && !read_trail(s, place, trail->top))
			return 0;
		hash = mix(hash, s->block[(place - READ_ONCE(s->start.read_from)) % (BLOCK_BYTES / 8)]);
	}

	u64 id = READ_ONCE(trail->id);

	return trail_check(s, hash, trail->registers, id) == trail->check ? id : 0;
}

/* The id of the stack that begin_trail was called for, or zero if it has to be walked. */
INLINE u64 recognise_stack(struct scratch *s)
{
	struct trail_bucket *bucket = trail_bucket(s);
	u16 tag = s->start.key >> 48;

	if (!bucket)
		return 0;
#pragma unroll
	for (int way = 0; way < TRAIL_WAYS; way++) {
		u64 id = bucket->ways[way].tag == tag ? follow_trail(s, &bucket->ways[way]) : 0;

		if (id)
			return id;
	}
	return 0;
}

INLINE void keep_trail(struct scratch *s, u64 id)
{
	struct trail_bucket *bucket = trail_bucket(s);

	if (!bucket || s->trail.length > TRAIL_WORDS)
		return;
	s->trail.id = id;
	s->trail.tag = s->start.key >> 48;
	s->trail.check = trail_check(s, s->trail.check, s->trail.registers, id);
	/* At random, so that the hot ones come to rest. */
	bucket->ways[bucket->ways[0].id && mix(id, s->user.time) & 1] = s->trail;
}
