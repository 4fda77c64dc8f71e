/* HotSpot's frames. Its code is freed and replaced all the time, so each frame has a *stamp*, which tells the code
 * from what has been at its address before. Rules and stack ids are keyed by the stamp too, so those of freed code
 * never match again. support/runtimes/src/hotspot has the twins of the stamps.
 *
 * After its pc, a compiled frame has its stamp and its original_pc. An interpreted one has its method, with the stamp
 * in the top bits, and its bytecode pointer. */
#pragma once
#include "kernel/arch.h"
#include "runtimes/runtime.h"

/* Each hop passes up to 254 segments. */
#define MOST_SEGMENT_HOPS 64
#define FREE_SEGMENT 0xff
#define METHOD_STAMP_SHIFT 48

/* A call in code that has been discarded returns to one of two handlers. The frame then keeps the return address that
 * it had. Zero for any other frame. */
INLINE u64 original_pc(struct scratch *s, u64 blob)
{
	struct hotspot_layout *layout = &s->runtime.hotspot;
	u64 handlers[2] = {}, to = s->walk.pc + 1;

	read_user(handlers, sizeof(handlers), blob + layout->deopt_handlers);
	if (layout->major >= 25)
		handlers[1] = blob + (handlers[0] >> 32), handlers[0] = blob + (u32)handlers[0];
	if (to != handlers[0] && to != handlers[1])
		return 0;
	return user_word(s->walk.sp + user_number(blob + layout->original_pc_slot, sizeof(u32)));
}

/* Completes the frame at `depth`, which is not interpreted. Gives its stamp, which is zero outside the code cache. */
GLOBAL u64 stamp_compiled(struct scratch *s, u64 depth)
{
	u64 *frame = s ? frame_at(s, depth) : NULL;

	if (!s || !frame)
		return 0;
	frame[1] = frame[2] = 0;

	struct hotspot_layout *layout = &s->runtime.hotspot;
	u64 start = 0, map = 0;

#pragma unroll
	for (int i = 0; i < MAX_CODE_HEAPS; i++)
		if (s->walk.pc >= layout->heaps[i].start && s->walk.pc < layout->heaps[i].end)
			start = layout->heaps[i].start, map = layout->heaps[i].segment_map;
	if (!start)
		return 0;

	u64 segment = (s->walk.pc - start) >> layout->segment_shift % 32;

#pragma nounroll
	for (int hops = 0; hops < MOST_SEGMENT_HOPS; hops++) {
		u8 back = user_number(map + segment, 1);

		if (!back || back == FREE_SEGMENT)
			break;
		segment -= back;
	}

	u64 blob = start + (segment << layout->segment_shift % 32) + layout->block_header;

	frame[1] = user_number(blob + layout->compile_id, sizeof(u32)) << 32 | (u32)blob;
	frame[2] = original_pc(s, blob);
	s->walk.hash = mix(mix(s->walk.hash, frame[1]), frame[2]);
	return frame[1];
}

/* From the name of its class, which goes when the class is unloaded. */
INLINE u16 method_stamp(struct hotspot_layout *layout, u64 method)
{
	u64 constants = user_word(user_word(method + layout->const_method) + layout->constants);
	u64 name = user_word(user_word(constants + layout->pool_holder) + layout->class_name);

	return user_number(name + layout->symbol_hash, sizeof(u16)) ^ name >> 3;
}

INLINE bool is_interpreted(struct scratch *s)
{
	return s->walk.pc >= s->runtime.hotspot.interpreter_start && s->walk.pc < s->runtime.hotspot.interpreter_end;
}

/* Completes the frame at `depth`, and moves the walk to its caller. That may be compiled code, whose stack pointer
 * lies above what the interpreter has added for its arguments. */
GLOBAL long step_interpreted(struct scratch *s, u64 depth)
{
	u64 *frame = s ? frame_at(s, depth) : NULL;

	if (!s || !frame)
		return false;
	frame[1] = frame[2] = 0;
	if (!load_register(s, &s->walk.fp) || s->walk.fp.word - s->walk.sp > LARGEST_FRAME)
		return false;

	struct interpreted_frame *fixed = &s->interpreted;
	u64 fp = s->walk.fp.word;

	if (read_user(fixed, sizeof(*fixed), fp - __builtin_offsetof(struct interpreted_frame, callers_fp)))
		return false;
	/* The slot holds what was there before, until a new frame reaches it. */
	if (fp - s->walk.sp >= __builtin_offsetof(struct interpreted_frame, callers_fp))
		frame[1] = fixed->method ^ (u64)method_stamp(&s->runtime.hotspot, fixed->method) << METHOD_STAMP_SHIFT;
	/* A leaf has the present one in a register. */
	frame[2] = depth ? user_word(fp - s->runtime.hotspot.bytecode_slot) : 0;
	s->walk.hash = mix(mix(s->walk.hash, frame[1]), frame[2]);

	/* On arm64 a frame may overlap what an interpreted caller has reserved for its operands. */
	u64 top = fp + 16;

	if (fixed->callers_sp - fp + LARGEST_FRAME > 2 * LARGEST_FRAME)
		return false;
	s->walk.sp = fixed->callers_sp > top ? fixed->callers_sp : top;
	s->walk.pc = (fixed->return_address & ADDRESS_BITS) - 1;
	s->walk.fp = (struct saved_register){ fixed->callers_fp, REGISTER_VALUE };
	s->walk.base.holds = REGISTER_UNKNOWN;
	s->walk.after_frame_pointer = false;
	return true;
}
