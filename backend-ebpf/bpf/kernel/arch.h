/* All that the probes know about a processor: its registers, and how a rule leads from a frame to
 * its caller. Each processor's header provides the same arch_ functions. */
#pragma once
#include "accounting/scratch.h"

#define LARGEST_FRAME (16 << 20)

/* Where a thread entered the kernel, and with what. */
struct entry {
	u64 pc;
	u64 sp;
	s32 call;
	u64 arguments[4];
	s64 result; /* once the call is over */
};

/* The rest have other numbers on each processor. */
enum { CALL_NONE = -1, CALL_FUTEX_WAITV = 449, CALL_FUTEX_WAIT = 455 };

/* What the arguments of a system call say of its waits. */
enum call_class {
	CALL_OTHER,
	CALL_READS,  /* the first is a descriptor */
	CALL_WRITES, /* likewise */
	CALL_PATH,   /* the first is a path */
	CALL_PATH_AT, /* a folder's descriptor, and a path */
	CALL_POLLS,
	CALL_EPOLLS,
	CALL_NAPS,
	CALL_REAPS,
};

#define CLASSIFIED_CALLS 448
#define NEWER_CALL_CLASSES [437] = CALL_PATH_AT, [439] = CALL_PATH_AT, [441] = CALL_EPOLLS

/* `address` is where the slot leads, if it leads anywhere. */
INLINE void locate_register(struct saved_register *saved, u8 slot, u64 address)
{
	if (slot == SLOT_UNKNOWN)
		saved->holds = REGISTER_UNKNOWN;
	else if (slot != SLOT_UNCHANGED)
		*saved = (struct saved_register){ address, REGISTER_ADDRESS };
}

#ifdef ARCH_aarch64
#include "kernel/arch_aarch64.h"
#else
#include "kernel/arch_x86_64.h"
#endif

INLINE enum call_class class_of(s32 call)
{
	u64 at = (u32)call;

	PIN(at);
	return at < CLASSIFIED_CALLS ? CALL_CLASSES[at] : CALL_OTHER;
}

INLINE bool has_descriptor(enum call_class class)
{
	return class == CALL_READS || class == CALL_WRITES;
}

INLINE struct entry arch_entry(struct task_struct *task)
{
	return entry_from(task_user_registers(task));
}

/* A pthread_t is the thread pointer, or lies just below it. */
INLINE bool is_pthread(u64 thread_pointer, u64 pthread)
{
	return pthread && thread_pointer - pthread < PAGE_BYTES;
}

INLINE void export_leaf_registers(struct scratch *s)
{
	read_kernel(s->raw_registers, PT_WORDS * 8, (void *)s->walk.registers);
	arch_export_leaf_registers(s);
}
