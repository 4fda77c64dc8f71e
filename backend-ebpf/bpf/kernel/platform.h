/* What has a meaning only to the BPF compiler and the loader. The tests run the same probes on the
 * host, with simulator/platform.h in place of this file. */
#pragma once

#define SEC(name) __attribute__((section(name), used))
/* Verified once for each program, not once for each path that reaches it. The
 * verifier requires a scalar result and a null check of each pointer argument. */
#define GLOBAL __attribute__((noinline))
/* The loader sets it, and then it is a constant to the verifier. */
#define SETTING const volatile

#define HELPER(number, result, name, ...) static result (*const name)(__VA_ARGS__) = (void *)number

#define DEFINE_MAP(name, kind, flags, entries, key_type, value_type) \
	struct {                                                     \
		int (*type)[kind];                                   \
		int (*map_flags)[flags];                             \
		int (*max_entries)[entries];                         \
		int (*key_size)[sizeof(key_type)];                   \
		int (*value_size)[sizeof(value_type)];               \
	} name SEC(".maps")

#define DEFINE_RING(name, bytes)           \
	struct {                           \
		int (*type)[MAP_RINGBUF];  \
		int (*max_entries)[bytes]; \
	} name SEC(".maps")

/* The loader finds the fields of the structs between these two in the running kernel's BTF. */
#define BEGIN_KERNEL_TYPES _Pragma("clang attribute push(__attribute__((preserve_access_index)), apply_to = record)")
#define END_KERNEL_TYPES _Pragma("clang attribute pop")

enum field_info { FIELD_OFFSET, FIELD_SIZE, FIELD_EXISTS, FIELD_SIGNED, FIELD_LSHIFT, FIELD_RSHIFT };

#define FIELD_INFO(field, what) __builtin_preserve_field_info(field, what)
#define HAS_FIELD(field) FIELD_INFO(field, FIELD_EXISTS)
#define OFFSET(type, field) FIELD_INFO(((struct type *)0)->field, FIELD_OFFSET)

/* Reads a bit field, or an integer whose width differs between kernels. */
#define READ_BITS(object, field)                                                        \
	({                                                                              \
		void *at = (char *)(object) + FIELD_INFO((object)->field, FIELD_OFFSET); \
		u64 size = FIELD_INFO((object)->field, FIELD_SIZE);                     \
		PIN(at);                                                                \
		u64 bits = size == 1 ? *(u8 *)at : size == 4 ? *(u32 *)at : *(u64 *)at; \
		bits <<= FIELD_INFO((object)->field, FIELD_LSHIFT);                     \
		bits >> FIELD_INFO((object)->field, FIELD_RSHIFT);                      \
	})

/* A field behind a pointer that may be null, or zero. x86's JIT guards every such load itself. On arm64
 * older kernels let it fault, and their handler may then sleep on mmap_lock with the run queue locked,
 * which hangs the machine. scripts/build-bpf refuses a bare `->` after the fields that can be null,
 * and in the simulator such a load crashes the test. */
#ifdef ARCH_x86_64
#define FOLLOW(pointer, field) ((pointer)->field)
#else
#define FOLLOW(pointer, field)                                 \
	({                                                     \
		__auto_type followed = (pointer);              \
		PIN(followed);                                 \
		(s64)followed < 0 ? followed->field : 0;       \
	})
#endif
