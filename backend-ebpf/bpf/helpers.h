/* The BPF helpers and constants in use. Their numbers are part of the kernel's ABI,
 * so declaring them here spares the build any header package. */
#pragma once
#include "abi.h"

#define NULL ((void *)0)
#define true 1
#define false 0
typedef _Bool bool;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline))
/* Verified once for each program, not once for each path that reaches it. The
 * verifier requires a scalar result and a null check of each pointer argument. */
#define GLOBAL __attribute__((noinline))
/* Keeps clang from moving a bounds check to a copy of the value. */
#define PIN(value) asm volatile("" : "+r"(value))
#define READ_ONCE(place) (*(volatile typeof(place) *)&(place))
/* Orders stores for a probe that interrupts this one. */
#define BARRIER() asm volatile("" ::: "memory")

#define MAP_HASH 1
#define MAP_ARRAY 2
#define MAP_PERCPU_ARRAY 6
#define MAP_RINGBUF 27
#define F_NO_PREALLOC 1
#define F_MMAPABLE 1024
#define UPDATE_ANY 0
#define UPDATE_NOEXIST 1
#define RING_NO_WAKEUP 1
#define RING_FORCE_WAKEUP 2
#define RING_USED_BYTES 0

#define DEFINE_MAP(name, kind, flags, entries, key_type, value_type) \
	struct {                                                     \
		int (*type)[kind];                                   \
		int (*map_flags)[flags];                             \
		int (*max_entries)[entries];                         \
		int (*key_size)[sizeof(key_type)];                   \
		int (*value_size)[sizeof(value_type)];               \
	} name SEC(".maps")

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const map_delete)(void *map, const void *key) = (void *)3;
static u64 (*const monotonic_ns)(void) = (void *)5;
static u32 (*const current_cpu)(void) = (void *)8;
static long (*const get_stack)(void *context, void *to, u32 size, u64 flags) = (void *)67;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const read_user_string)(void *to, u32 size, u64 from) = (void *)114;
static long (*const read_kernel_string)(void *to, u32 size, const void *from) = (void *)115;
static long (*const seq_write)(void *seq, const void *from, u32 size) = (void *)127;
static long (*const ring_output)(void *ring, void *from, u64 size, u64 flags) = (void *)130;
static u64 (*const ring_query)(void *ring, u64 what) = (void *)134;
static long (*const get_task_stack)(void *task, void *to, u32 size, u64 flags) = (void *)141;
static struct task_struct *(*const current_task)(void) = (void *)158;
static u64 (*const attach_cookie)(void *context) = (void *)174;
static void *(*const task_user_registers)(void *task) = (void *)175;
static long (*const loop)(u32 times, void *step, void *context, u64 flags) = (void *)181;
static long (*const function_result)(void *context, u64 *result) = (void *)184;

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
