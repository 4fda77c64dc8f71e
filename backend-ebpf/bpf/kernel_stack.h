/* Kernel stacks, from the kernel's own unwinder. */
#pragma once
#include "ring.h"
#include "scratch.h"

/* Gives the id of the `bytes` of frames that a helper left in the scratch. */
GLOBAL u64 identify_kernel_stack(struct scratch *s, s64 bytes, u32 origin)
{
	u64 hash = origin + 1;

	if (!s || bytes < 0 || bytes > (s64)sizeof(s->kernel_frames))
		return STACK_LOST;
	if (bytes == 0)
		return STACK_NONE;
	s->kernel = (struct kernel_stack_record){ RECORD_KERNEL_STACK, origin, bytes };
	/* The bound is read back from memory so that the verifier sees one exit state. */
	for (u64 i = 0; i < MAX_KERNEL_FRAMES && i * 8 < READ_ONCE(s->kernel.id); i++)
		hash = mix(hash, s->kernel_frames[i]);
	s->kernel.id = stack_id(hash);
	announce_stack(s->kernel.id, &s->kernel, sizeof(s->kernel) + bytes);
	return s->kernel.id;
}

INLINE u64 own_kernel_stack(struct scratch *s, void *context, enum kernel_origin origin)
{
	long bytes = get_stack(context, s->kernel_frames, sizeof(s->kernel_frames), 0);

	return identify_kernel_stack(s, bytes, origin);
}

INLINE u64 other_kernel_stack(struct scratch *s, struct task_struct *task)
{
	long bytes = get_task_stack(task, s->kernel_frames, sizeof(s->kernel_frames), 0);

	return identify_kernel_stack(s, bytes, ORIGIN_SWEEP);
}
