/* The probes, and the parts of the simulated kernel that need their types. src/ffi.rs declares
 * what Rust uses of this. */
#include "platform.h"
#include "xprof.bpf.c"

#include "fake_sockets.h"
#include "fake_tasks.h"

#define EFAULT 14
/* A program's arguments are followed by its function's result, at this word. */
#define RESULT_WORD 7

struct program {
	const char *name;
	const char *section;
	int (*run)(void *context);
};

#define PROGRAM(name, section) { #name, section, (void *)name },

static const struct program PROGRAMS[] = {
#include "programs.inc"
};

extern struct map_definition __start_simulated_maps[], __stop_simulated_maps[];

const struct program *program_at(u64 index)
{
	return index < sizeof(PROGRAMS) / sizeof(*PROGRAMS) ? &PROGRAMS[index] : NULL;
}

const struct map_definition *map_at(u64 index)
{
	u64 count = __stop_simulated_maps - __start_simulated_maps;

	return index < count ? &__start_simulated_maps[index] : NULL;
}

/* False if the size is wrong. */
bool load_config(const struct config *from, u64 bytes)
{
	if (bytes != sizeof(config))
		return false;
	config = *from;
	return true;
}

/* ---- The helpers that need nothing of the machine's state. ---- */

long loop(u32 times, void *step, void *context, u64 flags)
{
	long (*run)(u64 index, void *context) = step;
	u32 done = 0;

	while (done < times && run(done++, context) == LOOP_GO_ON)
		;
	return done;
}

void *task_user_registers(void *task)
{
	return ((struct fake_task *)task)->registers;
}

/* The context of a uprobe is its task's registers. */
u64 attach_cookie(void *context)
{
	return ((u64 *)context)[COOKIE_WORD];
}

long function_result(void *context, u64 *result)
{
	*result = ((u64 *)context)[RESULT_WORD];
	return 0;
}

/* The output of an iterator only paces user space, which here runs each one to its end. */
long seq_write(void *seq, const void *from, u32 size)
{
	return 0;
}

static long read_string(char *to, u32 size, u64 from, bool is_user)
{
	for (u32 at = 0; at + 1 < size; at++) {
		if (is_user ? read_user(&to[at], 1, from + at) : read_kernel(&to[at], 1, (void *)(from + at)))
			return -EFAULT;
		if (!to[at])
			return at + 1;
	}
	to[size - 1] = 0;
	return size;
}

long read_user_string(void *to, u32 size, u64 from)
{
	return read_string(to, size, from, true);
}

long read_kernel_string(void *to, u32 size, const void *from)
{
	return read_string(to, size, (u64)from, false);
}
