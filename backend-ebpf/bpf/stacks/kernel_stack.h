/* Kernel stacks, from the kernel's own unwinder. */
#pragma once
#include "accounting/ring.h"
#include "kernel/arch.h"

#define KERNEL_STACK_BYTES (MAX_KERNEL_FRAMES * 8)
/* The frames of the scheduler's functions lie within this many words of a sleeper's stack top. */
#define HIDDEN_WORDS 160

/* Gives the id of the `bytes` of frames that a helper left in the scratch. */
GLOBAL u64 identify_kernel_stack(struct scratch *s, s64 bytes, u32 origin, u32 hidden_calls)
{
	u64 hash = origin + 1;

	if (!s || bytes < 0 || bytes > (s64)sizeof(s->kernel_frames))
		return STACK_LOST;
	if (bytes == 0)
		return STACK_NONE;
	s->kernel = (struct kernel_stack_record){ RECORD_KERNEL_STACK, origin, hidden_calls, bytes };
	/* The bound is read back from memory so that the verifier sees one exit state. */
	for (u64 i = 0; i < sizeof(s->kernel_frames) / 8 && i * 8 < READ_ONCE(s->kernel.id); i++)
		hash = mix(hash, s->kernel_frames[i]);
	s->kernel.id = hashed_id(hash);
	announce(s->kernel.id, &s->kernel, sizeof(s->kernel) + bytes);
	return s->kernel.id;
}

INLINE long walk_own_kernel_stack(struct scratch *s, void *context)
{
	return get_stack(context, s->kernel_frames, KERNEL_STACK_BYTES, 0);
}

INLINE u64 own_kernel_stack(struct scratch *s, void *context, enum kernel_origin origin)
{
	return identify_kernel_stack(s, walk_own_kernel_stack(s, context), origin, 0);
}

static long find_hidden_call(u32 index, struct scratch **context)
{
	struct scratch *s = *context;
	u64 word = arch_kernel_pc(kernel_word(s->scan.address + index * 8));
	u64 called = arch_called_from(word), at = s->scan.found;

	PIN(at);
	if (at > sizeof(s->kernel_frames) / 8 - 2)
		return LOOP_STOP;
	if (called) {
		s->kernel_frames[at] = word;
		s->kernel_frames[at + 1] = called;
		s->scan.found = at + 2;
	}
	return word == s->kernel_frames[0] ? LOOP_STOP : LOOP_GO_ON;
}

/* For a sleeping thread the kernel leaves out the scheduler's functions, and with them those that
 * wait for locks. User space puts them back from the calls found here. */
INLINE u64 other_kernel_stack(struct scratch *s, struct task_struct *task)
{
	long bytes = get_task_stack(task, s->kernel_frames, KERNEL_STACK_BYTES, 0);
	struct scratch *context = s;

	if (bytes <= 0)
		return bytes ? STACK_LOST : STACK_NONE;
	s->scan = (struct frame_scan){ .address = arch_saved_kernel_sp(task), .found = (u64)bytes / 8 };
	loop(HIDDEN_WORDS, find_hidden_call, &context, 0);
	return identify_kernel_stack(s, s->scan.found * 8, ORIGIN_SWEEP, (s->scan.found - (u64)bytes / 8) / 2);
}

INLINE enum landmark_kind landmark_at(struct control *shared, u64 pc)
{
#pragma unroll
	for (int i = 0; i < MAX_LANDMARKS; i++)
		if (pc - shared->landmarks[i].start < shared->landmarks[i].length)
			return shared->landmarks[i].kind;
	return LANDMARK_NONE;
}

static long find_interrupt(u64 index, struct scratch **context)
{
	struct scratch *s = *context;
	struct control *shared = get_control();
	u64 depth = (u32)index;

	PIN(depth);
	if (!shared || depth >= MAX_KERNEL_FRAMES)
		return LOOP_STOP;

	enum landmark_kind kind = landmark_at(shared, s->kernel_frames[depth] - 1);

	if (kind == LANDMARK_LOOPBACK)
		s->scan.in_loopback = true;
	if (kind == LANDMARK_INTERRUPT || (kind == LANDMARK_SOFTIRQ && !s->scan.in_loopback))
		s->scan.found = depth + 1;
	return s->scan.found || kind == LANDMARK_TASK ? LOOP_STOP : LOOP_GO_ON;
}

/* How many of the `bytes` just walked are an interrupt's own frames: zero if this is not one.
 * The preempt count would tell, but a probe cannot read it without a kfunc or a ksym. */
GLOBAL long interrupt_bytes(struct scratch *s, s64 bytes)
{
	if (!s || bytes <= 0)
		return 0;

	struct scratch *context = s;

	s->scan = (struct frame_scan){};
	loop((u64)bytes / 8, find_interrupt, &context, 0);
	return s->scan.found * 8;
}
