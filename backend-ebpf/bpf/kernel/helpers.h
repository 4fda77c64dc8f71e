/* The BPF helpers and constants in use. Their numbers are part of the kernel's ABI,
 * so declaring them here spares the build any header package. */
#pragma once
#include "abi.h"
#ifdef __bpf__
#include "kernel/platform.h"
#endif

#define NULL ((void *)0)
#define true 1
#define false 0
typedef _Bool bool;

#define INLINE static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline))
/* Keeps clang from moving a bounds check to a copy of the value. */
#define PIN(value) asm volatile("" : "+r"(value))
#define READ_ONCE(place) (*(volatile typeof(place) *)&(place))
/* Orders stores for a probe that interrupts this one. */
#define BARRIER() asm volatile("" ::: "memory")

#define MAP_HASH 1
#define MAP_ARRAY 2
#define MAP_PERCPU_ARRAY 6
#define MAP_LRU_HASH 9
#define MAP_RINGBUF 27
#define F_NO_PREALLOC 1
#define F_MMAPABLE 1024
#define UPDATE_ANY 0
#define UPDATE_NOEXIST 1
#define RING_NO_WAKEUP 1
#define RING_FORCE_WAKEUP 2
#define RING_USED_BYTES 0

HELPER(1, void *, map_lookup, void *map, const void *key);
HELPER(2, long, map_update, void *map, const void *key, const void *value, u64 flags);
HELPER(3, long, map_delete, void *map, const void *key);
HELPER(5, u64, monotonic_ns, void);
HELPER(8, u32, current_cpu, void);
HELPER(67, long, get_stack, void *context, void *to, u32 size, u64 flags);
HELPER(112, long, read_user, void *to, u32 size, u64 from);
HELPER(113, long, read_kernel, void *to, u32 size, const void *from);
HELPER(114, long, read_user_string, void *to, u32 size, u64 from);
HELPER(115, long, read_kernel_string, void *to, u32 size, const void *from);
HELPER(127, long, seq_write, void *seq, const void *from, u32 size);
HELPER(130, long, ring_output, void *ring, void *from, u64 size, u64 flags);
HELPER(134, u64, ring_query, void *ring, u64 what);
HELPER(141, long, get_task_stack, void *task, void *to, u32 size, u64 flags);
HELPER(158, struct task_struct *, current_task, void);
HELPER(174, u64, attach_cookie, void *context);
HELPER(175, void *, task_user_registers, void *task);
HELPER(181, long, loop, u32 times, void *step, void *context, u64 flags);
HELPER(184, long, function_result, void *context, u64 *result);

#define LOOP_GO_ON 0
#define LOOP_STOP 1

/* One step of the hash behind stack ids and rule keys; `mix` in teacher/mod.rs is its twin. */
INLINE u64 mix(u64 hash, u64 value)
{
	hash = (hash ^ value) * MIX_FACTOR;
	return hash ^ (hash >> 32);
}

INLINE u64 hash_words(u64 *words, u32 count)
{
	u64 hash = count;

#pragma unroll
	for (u32 i = 0; i < count; i++)
		hash = mix(hash, words[i]);
	return hash;
}

/* The hash of a record's words from `field` to its end. */
#define HASH_FROM(record, field) \
	hash_words(&(record)->field, (sizeof(*(record)) - __builtin_offsetof(typeof(*(record)), field)) / 8)
