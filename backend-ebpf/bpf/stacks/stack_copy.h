/* Copies of user stacks, for walks that user space has to finish. A large stack goes in pieces. */
#pragma once
#include "accounting/ring.h"
#include "runtimes/go.h"

/* A place is copied at most once in 2^26 ns (67 ms) while the ring is under pressure. */
#define COPY_PERIOD_SHIFT 26
#define PIECE_BYTES (MAX_COPY_PAGES * PAGE_BYTES)

/* An unreadable page arrives as zeros, and the copy goes on: a large buffer on the
 * stack may never have been touched. */
INLINE long copy_next_page(struct scratch *s)
{
	u64 from = s->copy.stack_address + s->walk.copied_bytes;
	u64 to = frame_bytes(s) + s->walk.copied_bytes;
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
	u64 size = frame_bytes(s) + s->walk.readable_bytes;

	s->copy.stack_bytes = s->walk.readable_bytes;
	PIN(size);
	return size <= sizeof(s->user_words) && send(&s->copy, sizeof(s->copy) + sizeof(s->user) + size, room, urgent);
}

INLINE void note_return_probes(struct scratch *s)
{
	u64 instance = s->walk.replaced;

	if (!HAS_FIELD(((struct task_struct *)0)->utask) || !s->copy.trampoline)
		return;
#pragma unroll
	for (int i = 0; i < MAX_RETURN_PROBES; i++) {
		s->copy.replaced[i].sp = WORD_OF(instance, return_instance, stack);
		s->copy.replaced[i].address = WORD_OF(instance, return_instance, orig_ret_vaddr);
		instance = WORD_OF(instance, return_instance, next);
	}
}

GLOBAL long send_ticket(struct scratch *s)
{
	struct control *shared = get_control();

	if (!s)
		return false;
	note_return_probes(s);
	s->copy.kind = RECORD_COPY;
	s->copy.after_frame_pointer = s->walk.after_frame_pointer;
	s->copy.stack_address = s->walk.sp - ARCH_RED_ZONE;
	s->user.id = new_ticket();
	if (shared && s->walk.is_urgent)
		shared->last_urged = s->user.time;
	return send_copied_bytes(s, ROOM_STACK, s->walk.is_urgent);
}

GLOBAL long has_room_for_copy(struct scratch *s)
{
	u64 used = ring_sixteenths();

	if (!s || used < ROOM_REPEATED_COPY)
		return true;

	u64 place = mix(mix(s->walk.hash, s->walk.sp), s->user.time >> COPY_PERIOD_SHIFT);

	if (used >= ROOM_COPY || was_seen(place))
		return false;
	mark_seen(place);
	return true;
}

INLINE u64 page_of(u64 address)
{
	return address - address % PAGE_BYTES;
}

/* Also gives the size of the largest stack whose middle is sent. */
INLINE u64 find_hollow(struct scratch *s)
{
	struct control *shared = get_control();

	s->hollow = (struct hollow){};

	struct hollow *known = shared ? &shared->hollows[s->user.tid % HOLLOW_SLOTS] : NULL;

	if (!known || known->tid != s->user.tid)
		return USUAL_PIECES * PIECE_BYTES;
	if (known->below + 8 >= s->walk.sp && user_word(known->below) == known->word)
		s->hollow = *known;
	return MAX_PIECES * PIECE_BYTES + (s->hollow.end - s->hollow.below);
}

INLINE bool is_in_middle(struct scratch *s, u64 address)
{
	return address >= s->walk.middle_start && address < s->walk.middle_end;
}

INLINE void begin_piece(struct scratch *s, u64 address)
{
	/* What follows a hollow is known to be needed. */
	if (address > s->hollow.below && address < s->hollow.end) {
		address = s->hollow.end;
		s->walk.middle_start = address + PIECE_BYTES;
	}
	s->copy.stack_address = s->walk.skips_middle && is_in_middle(s, address) ? s->walk.middle_end : address;
	s->walk.copied_bytes = s->walk.readable_bytes = 0;
}

static long copy_page_of_piece(u32 index, struct scratch **context)
{
	struct scratch *s = *context;
	long next = copy_next_page(s);

	if (next == LOOP_GO_ON && s->walk.copied_bytes < PIECE_BYTES)
		return LOOP_GO_ON;

	u64 address = s->copy.stack_address;
	bool in_middle = is_in_middle(s, address);

	if (send_copied_bytes(s, in_middle ? ROOM_MIDDLE_PIECE : ROOM_END_PIECE, false))
		begin_piece(s, address + PIECE_BYTES);
	else if (in_middle)
		begin_piece(s, s->walk.middle_end);
	else
		return LOOP_STOP;
	return next;
}

/* Sends the memory from `first` to `top` in pieces. The middle of a large stack is most often one huge frame, so
 * a walk may well succeed with two pieces from each end. A `top` that is very far off is that of another stack. */
GLOBAL long send_pieces(struct scratch *s, u64 first, u64 top)
{
	struct scratch *context = s;

	if (!s || top <= first || top - first > LARGEST_FRAME)
		return 0;
	s->copy.kind = RECORD_PIECE;
	/* The rest may have to be read while the thread still waits. */
	s->walk.is_urgent |= !!s->copy.task;
	s->walk.stack_top = top;
	s->walk.middle_start = first + PIECE_BYTES;
	s->walk.middle_end = page_of(top) + PAGE_BYTES - 2 * PIECE_BYTES;
	s->walk.skips_middle = top - first > find_hollow(s);
	begin_piece(s, first);
	loop((MAX_PIECES + 1) * MAX_COPY_PAGES, copy_page_of_piece, &context, 0);
	return 0;
}

/* Sends the stacks that a Go thread is not on, and gives the top of the one that it is on. */
INLINE u64 send_other_go_stacks(struct scratch *s)
{
	struct go_stacks *go = &s->copy.go;
	u64 system_top = s->walk.stack_top;

	if (s->walk.sp >= go->low && s->walk.sp < go->high) {
		send_pieces(s, page_of(go->system_sp), system_top);
		return go->high;
	}

	/* The saved stack pointers are stale in a signal handler and in the vDSO. */
	u64 first = go->high - go->low > PIECE_BYTES ? go->high - PIECE_BYTES : go->low;

	send_pieces(s, page_of(go->saved_sp >= go->low && go->saved_sp < first ? go->saved_sp : first), go->high);
	if (s->walk.sp >= s->walk.system_low && s->walk.sp < system_top)
		return system_top;
	send_pieces(s, page_of(go->system_sp - PIECE_BYTES / 2), system_top);
	return 0;
}

GLOBAL long send_innermost(struct scratch *s, u64 top)
{
	struct scratch *context = s;

	if (!s)
		return false;
	s->walk.stack_top = top > s->walk.sp ? top : -1ULL;
	s->walk.copied_bytes = s->walk.readable_bytes = 0;
	s->copy.stack_address = s->walk.sp - ARCH_RED_ZONE;
	loop(MAX_COPY_PAGES, copy_page, &context, 0);
	return send_ticket(s);
}

/* Leaves in the copy the registers of the frame that the walk has come to, or goes back to the leaf. */
GLOBAL long export_registers(struct scratch *s)
{
	if (!s)
		return 0;
	if (s->user.frame_count > 1 && s->user.end == END_MISS) {
		arch_export_walk_registers(s);
		return 0;
	}
	export_leaf_registers(s);
	arch_begin_walk(s, s->raw_registers);
	s->walk.after_frame_pointer = false;
	s->user.frame_count = 1;
	return 0;
}

/* Linux 6.1 has little stack for nested calls, so the steps are called one after the other. */
INLINE bool send_copy(struct scratch *s)
{
	export_registers(s);
	find_go_stacks(s);

	u64 top = s->copy.go.system_sp ? send_other_go_stacks(s) : s->walk.stack_top;

	send_pieces(s, page_of(s->walk.sp - ARCH_RED_ZONE) + PIECE_BYTES, top);
	return send_innermost(s, top);
}
