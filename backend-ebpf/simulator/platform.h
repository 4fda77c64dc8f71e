/* Takes the place of bpf/kernel/platform.h when the probes are compiled for the host. */
#pragma once
#include "abi.h"

#define SEC(name)
#define GLOBAL static __attribute__((noinline))
/* Each test has a thread, and a machine, of its own. */
#define SETTING static __thread volatile

/* The helpers are in kernel.c and src/helpers.rs. */
#define HELPER(number, result, name, ...) result name(__VA_ARGS__) __asm__("simulated_" #name)

/* A map only describes itself. src/maps.rs keeps its contents. */
struct map_definition {
	const char *name;
	u32 kind;
	u32 flags;
	u32 entries;
	u32 key_bytes;
	u64 value_bytes;
};

/* The section makes an array of all the definitions. */
#define DEFINE_MAP(name, kind, flags, entries, key_type, value_type)                                \
	static struct map_definition name __attribute__((section("simulated_maps"), aligned(8))) = { \
		#name, kind, flags, entries, sizeof(key_type), sizeof(value_type)                   \
	}
#define DEFINE_RING(name, bytes) DEFINE_MAP(name, MAP_RINGBUF, 0, bytes, u8, u8)

/* The simulated kernel's structs are the ones that the probes declare, with every field present. */
#define BEGIN_KERNEL_TYPES
#define END_KERNEL_TYPES
#define HAS_FIELD(field) (sizeof((void)(field), 0) != 0)
#define OFFSET(type, field) __builtin_offsetof(struct type, field)
#define READ_BITS(object, field) ((u64)(object)->field)

/* A null pointer that is followed without this crashes the test. */
#define FOLLOW(pointer, field)                    \
	({                                        \
		__auto_type followed = (pointer); \
		followed ? followed->field : 0;   \
	})
