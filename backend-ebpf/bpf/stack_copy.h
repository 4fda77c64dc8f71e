/* Copies of user stacks, for walks that user space has to finish. A large stack goes in pieces. */
#pragma once
#include "arch.h"
#include "ring.h"

/* A place is copied at most once in 2^26 ns (67 ms) while the ring is under pressure. */
#define COPY_PERIOD_SHIFT 26
#define PIECE_BYTES (MAX_COPY_PAGES * PAGE_BYTES)

/* An unreadable page arrives as zeros, and the copy goes on: a large buffer on the
 * stack may never have been touched. */
INLINE long copy_next_page(struct scratch *s)
{
	u64 from = s->copy.stack_address + s->walk.copied_bytes;
	u64 to = s->user.frame_count * 8 + s->walk.copied_bytes;
	u64 size = PAGE_BYTES - from % PAGE_BYTES;

	if (from >= s->walk.stack_top)
		return LOOP_STOP;
	if (size > s->walk.stack_top - from)
		size = s->walk.stack_top - from;
	PIN(size);
	PIN(to);
	if (size > PAGE_BYTES || to > sizeof(s->user_words) - PAGE_BYTES)
		return LOOP_STOP;
	s->walk.copied_bytes += size;
	if (read_user((u8 *)s->user_words + to, size, from) == 0)
		s->walk.readable_bytes = s->walk.copied_bytes;
	return LOOP_GO_ON;
}

static long copy_page(u32 index, struct scratch **context)
{
	return copy_next_page(*context);
}

INLINE bool send_copied_bytes(struct scratch *s, enum room room, bool urgent)
{
	u64 size = s->user.frame_count * 8 + s->walk.readable_bytes;

	s->copy.stack_bytes = s->walk.readable_bytes;
	PIN(size);
	return size <= sizeof(s->user_words) && send(&s->copy, sizeof(s->copy) + sizeof(s->user) + size, room, urgent);
}

GLOBAL long send_ticket(struct scratch *s)
{
	if (!s)
		return false;
	s->copy.kind = RECORD_COPY;
	s->copy.after_frame_pointer = s->walk.after_frame_pointer;
	s->copy.stack_address = s->walk.sp - ARCH_RED_ZONE;
	s->user.id = new_ticket();
	return send_copied_bytes(s, ROOM_STACK, s->walk.is_urgent);
}

INLINE bool room_for_copy(struct scratch *s)
{
	u64 used = ring_sixteenths();

	if (used < ROOM_REPEATED_COPY)
		return true;

	u64 place = mix(mix(s->walk.hash, s->walk.sp), s->user.time >> COPY_PERIOD_SHIFT);

	if (used >= ROOM_COPY || was_seen(place))
		return false;
	mark_seen(place);
	return true;
}

INLINE void find_hollow(struct scratch *s)
{
	struct control *shared = get_control();

	s->hollow.end = 0;
	if (!shared)
		return;

	struct hollow *known = &shared->hollows[s->user.tid % HOLLOW_SLOTS];

	if (known->below + 8 >= s->walk.sp && user_word(known->below) == known->word)
		s->hollow = *known;
}

INLINE void begin_piece(struct scratch *s, u64 address)
{
	s->copy.stack_address = address > s->hollow.below && address < s->hollow.end ? s->hollow.end : address;
	s->walk.copied_bytes = s->walk.readable_bytes = 0;
}

static long copy_page_of_piece(u32 index, struct scratch **context)
{
	struct scratch *s = *context;
	long next = copy_next_page(s);

	if (next == LOOP_GO_ON && s->walk.copied_bytes < PIECE_BYTES)
		return LOOP_GO_ON;

	u64 address = s->copy.stack_address;
	bool in_middle = address >= s->walk.middle_start && address < s->walk.middle_end;

	if (send_copied_bytes(s, in_middle ? ROOM_MIDDLE_PIECE : ROOM_END_PIECE, false))
		begin_piece(s, address + PIECE_BYTES);
	else if (in_middle)
		begin_piece(s, s->walk.middle_end);
	else
		return LOOP_STOP;
	return next;
}

/* Sends what lies beyond the copy, if the pieces reach the stack's end. The middle of a large stack is
 * most often one huge frame, so a walk may well succeed with two pieces from each end. */
INLINE void send_pieces(struct scratch *s, struct scratch **context)
{
	u64 start = s->walk.sp - ARCH_RED_ZONE, first = start - start % PAGE_BYTES + PIECE_BYTES;

	if (s->walk.stack_top <= first || s->walk.stack_top - first > MAX_PIECES * PIECE_BYTES)
		return;
	s->copy.kind = RECORD_PIECE;
	s->walk.middle_start = first + PIECE_BYTES;
	s->walk.middle_end = s->walk.stack_top - s->walk.stack_top % PAGE_BYTES + PAGE_BYTES - 2 * PIECE_BYTES;
	find_hollow(s);
	begin_piece(s, first);
	loop((MAX_PIECES + 1) * MAX_COPY_PAGES, copy_page_of_piece, context, 0);
	s->walk.copied_bytes = s->walk.readable_bytes = 0;
}

GLOBAL long send_copy(struct scratch *s)
{
	if (!s || !room_for_copy(s))
		return false;
	if (s->user.frame_count == 1)
		export_leaf_registers(s);
	else
		arch_export_walk_registers(s);
	if (s->walk.stack_top <= s->walk.sp)
		s->walk.stack_top = -1;

	struct scratch *context = s;

	send_pieces(s, &context);
	s->copy.stack_address = s->walk.sp - ARCH_RED_ZONE;
	loop(MAX_COPY_PAGES, copy_page, &context, 0);
	return send_ticket(s);
}
