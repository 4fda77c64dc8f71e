/* CPython and HotSpot. User space recognises a process's runtime, and says where its structs keep what. All
 * that is read from there is the target's to change, so every loop is bounded. */
#pragma once
#include "accounting/scratch.h"

#define MOST_RUNTIME_THREADS 16384

/* By program_key. An entry that is pushed out is taught again. */
DEFINE_MAP(runtimes, MAP_LRU_HASH, 0, MAX_RUNTIMES, u64, struct runtime);

/* Stands for a process from one exec to the next. */
INLINE u64 program_key(struct task_struct *task)
{
	return mix(mix(task->group_leader->start_time, task->tgid), task->self_exec_id);
}

INLINE bool are_runtimes_known(void)
{
	struct control *shared = get_control();

	return shared && shared->runtimes_known;
}

INLINE struct runtime *runtime_of(struct task_struct *task)
{
	u64 key = are_runtimes_known() ? program_key(task) : 0;

	return key ? map_lookup(&runtimes, &key) : NULL;
}

GLOBAL long copy_runtime(struct scratch *s, u64 key)
{
	struct runtime *runtime = map_lookup(&runtimes, &key);

	if (s && runtime)
		read_kernel(&s->runtime, sizeof(*runtime), runtime);
	return 0;
}

/* Puts the task's runtime in the scratch, and gives its kind. */
INLINE enum runtime_kind find_runtime(struct scratch *s, struct task_struct *task)
{
	s->runtime.kind = s->runtime.instance = 0;
	if (are_runtimes_known())
		copy_runtime(s, program_key(task));
	return s->runtime.kind;
}

/* A JVM does not outlive a fork, whose child only prepares an exec. */
INLINE void inherit_runtime(struct task_struct *parent, struct task_struct *child)
{
	struct runtime *runtime = runtime_of(parent);
	u64 key = program_key(child);

	if (runtime && runtime->kind == RUNTIME_PYTHON)
		map_update(&runtimes, &key, runtime, UPDATE_ANY);
}

/* The `bytes` at `address`, as a number. Zero if they cannot be read. */
INLINE u64 user_number(u64 address, u32 bytes)
{
	u64 number = 0;

	read_user(&number, bytes, address);
	return number;
}
