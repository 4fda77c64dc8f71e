/* The maps, and small accessors for them.
 *
 * Per-thread state lives in hash maps rather than task storage: their allocator is safe
 * under the run queue's lock, and user space can read the waits that are still open. */
#pragma once
#include "kernel/kernel.h"

#define MAX_THREADS 131072
#define MAX_PROCESSES 65536
#define PID_LIMIT (4 << 20)

/* What taught rules are valid for: one layout of a process's code. */
struct space {
	u64 id;
	u64 exec_id;
	u64 code_pages;
	/* Changes with each exec and with the amount of code. By it user space can tell, after it has missed
	 * records of mappings, that they were other processes'. */
	u64 version;
	u32 epoch;
	u32 borrowed; /* the id is still that of the parent */
};

SETTING struct config config;

DEFINE_MAP(control, MAP_ARRAY, F_MMAPABLE, 1, u32, struct control);
DEFINE_MAP(counters, MAP_PERCPU_ARRAY, 0, 1, u32, struct counters);
DEFINE_MAP(rules, MAP_ARRAY, F_MMAPABLE, RULE_BUCKETS, u32, struct rule_bucket);
/* Ids of stacks that user space has been told about. Forgetting one only costs a repeat. */
DEFINE_MAP(seen, MAP_ARRAY, F_MMAPABLE, SEEN_BUCKETS, u32, struct seen_bucket);

/* By the address of the task_struct, which unlike the tid survives an exec. A CPU's
 * interrupts count as one more thread, under its number plus one. */
DEFINE_MAP(threads, MAP_HASH, F_NO_PREALLOC, MAX_THREADS, u64, struct thread);
/* By the address of the signal_struct, which a process has for life. */
DEFINE_MAP(members, MAP_HASH, F_NO_PREALLOC, MAX_PROCESSES, u64, struct member);
DEFINE_MAP(spaces, MAP_HASH, F_NO_PREALLOC, MAX_PROCESSES, u64, struct space);
/* A bit for each process that has had an entry in `threads` or `members`, by the kernel's own pid.
 * With it the events of other processes need no look-up. */
DEFINE_MAP(marks, MAP_ARRAY, 0, PID_LIMIT / 64, u32, u64);
/* The pids that the user named; user space sets the size. */
DEFINE_MAP(roots, MAP_HASH, 0, 1, u32, u32);
/* By the address of the inode. */
DEFINE_MAP(servers, MAP_HASH, 0, MAX_SERVERS, u64, struct server);

/* By the address of the task_struct. User space fills it for one run of xprof_revisit. */
DEFINE_MAP(retakes, MAP_HASH, F_NO_PREALLOC, MAX_RETAKES, u64, struct retake);

/* A key belongs to one thread, which is on one CPU at a time: values need no atomics. */
DEFINE_MAP(waits, MAP_HASH, F_NO_PREALLOC, MAX_TOTALS, struct key, struct wait_totals);
DEFINE_MAP(hot, MAP_ARRAY, F_MMAPABLE, HOT_SLOTS, u32, struct hot_totals);
DEFINE_MAP(counts, MAP_HASH, F_NO_PREALLOC, MAX_TOTALS, struct key, u64);

/* User space sets the size. */
DEFINE_RING(ring, PAGE_BYTES);

#define DEFINE_SINGLE(name)                      \
	INLINE struct name *get_##name(void)     \
	{                                        \
		u32 first = 0;                   \
		return map_lookup(&name, &first); \
	}

DEFINE_SINGLE(control)
DEFINE_SINGLE(counters)

#define COUNT(field, amount)                             \
	do {                                             \
		struct counters *all = get_counters();   \
		if (all)                                 \
			all->field += (amount);          \
	} while (0)

INLINE bool watches(u32 any_of)
{
	return config.watch & any_of;
}

INLINE bool follows_switches(void)
{
	return config.wanted_states || watches(WATCH_ACCEPTORS);
}

/* While the hooks are being attached, and from the window's end on, the entries stay as they are. */
INLINE bool is_frozen(u64 now)
{
	struct control *shared = get_control();

	return !shared || now >= shared->window_end;
}

INLINE void *lookup_by_address(void *map, void *address)
{
	return map_lookup(map, &address);
}

/* Looks first, since a delete takes a lock even when there is nothing to delete. */
INLINE void delete_by_address(void *map, void *address)
{
	if (map_lookup(map, &address))
		map_delete(map, &address);
}

INLINE u64 *mark_word(struct task_struct *task)
{
	u32 index = (u32)task->tgid / 64;

	return map_lookup(&marks, &index);
}

INLINE bool is_marked(struct task_struct *task)
{
	u64 *word = mark_word(task);

	return word && *word >> (u32)task->tgid % 64 & 1;
}

INLINE void set_mark(struct task_struct *task, bool marked)
{
	u64 *word = mark_word(task), bit = 1ULL << (u32)task->tgid % 64;

	if (word && marked)
		__sync_fetch_and_or(word, bit);
	else if (word)
		__sync_fetch_and_and(word, ~bit);
}

INLINE struct thread *thread_of(struct task_struct *task)
{
	return is_marked(task) ? lookup_by_address(&threads, task) : NULL;
}

INLINE u64 new_id(void)
{
	struct control *shared = get_control();

	return shared ? __sync_fetch_and_add(&shared->last_id, 1) + 1 : 0;
}

INLINE bool is_ticket(u64 id)
{
	return id >> TICKET_BIT;
}

INLINE u64 new_ticket(void)
{
	return new_id() | 1ULL << TICKET_BIT;
}
