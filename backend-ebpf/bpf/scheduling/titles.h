/* Command lines, from which user space makes the titles of processes. A probe can read only the running
 * process's. A server may rewrite its own, so it is looked at again and again, ever more rarely. */
#pragma once
#include "accounting/ring.h"
#include "scheduling/target.h"

#define GLANCE_WORDS 8

struct titled {
	u64 glance; /* a hash of the name, the length and the first words */
	u64 hash;   /* of the whole */
};

/* An exec's probe can be preempted, so it cannot use the CPU's scratch. */
struct title_buffer {
	u64 claimed;
	u64 hash;
	struct title_record record;
	u64 words[TITLE_BYTES / 8 + 1];
};

/* By the address of the signal_struct. */
DEFINE_MAP(titled, MAP_HASH, F_NO_PREALLOC, MAX_PROCESSES, u64, struct titled);
DEFINE_MAP(title_buffer, MAP_PERCPU_ARRAY, 0, 1, u32, struct title_buffer);
DEFINE_SINGLE(title_buffer)

static long hash_title_word(u64 index, struct title_buffer **context)
{
	struct title_buffer *buffer = *context;

	buffer->hash = mix(buffer->hash, buffer->words[index % (TITLE_BYTES / 8)]);
	return LOOP_GO_ON;
}

INLINE void send_title(struct title_buffer *buffer, struct task_struct *task, u32 pid)
{
	struct task_struct *leader = task->group_leader;
	void *process = task->signal;
	u64 start = FOLLOW(task->mm, arg_start), bytes = FOLLOW(task->mm, arg_end) - start;
	struct titled *known = map_lookup(&titled, &process);

	if (read_user(buffer->words, GLANCE_WORDS * 8, start))
		return;

	u64 glance = mix(mix(hash_words(buffer->words, GLANCE_WORDS), bytes ^ task->self_exec_id << 32), name_word(leader, 0));

	if (known && known->glance == glance)
		return;
	bytes = bytes < TITLE_BYTES ? bytes : TITLE_BYTES;
	/* A rewritten one may run on into the environment's place. As in /proc, it then ends at its first zero. */
	if (bytes < TITLE_BYTES && (u8)user_word(start + bytes - 1))
		bytes = read_user_string(buffer->words, TITLE_BYTES, start);
	PIN(bytes);
	if (bytes > TITLE_BYTES || read_user(buffer->words, bytes, start))
		return;
	__builtin_memset((char *)buffer->words + bytes, 0, 8);
	buffer->hash = 1;
	buffer->record = (struct title_record){ RECORD_TITLE, pid, leader->start_time, {} };
	read_kernel(buffer->record.process, NAME_BYTES, leader->comm);
	if (!send(&buffer->record, sizeof(buffer->record) + bytes, ROOM_REPEATED_COPY, false))
		return;

	struct title_buffer *context = buffer;

	loop((bytes + 7) / 8, hash_title_word, &context, 0);
	map_update(&titled, &process, &(struct titled){ glance, buffer->hash }, UPDATE_ANY);
}

/* Of the running process. */
GLOBAL long note_title(u32 pid)
{
	struct task_struct *task = current_task();
	struct title_buffer *buffer = get_title_buffer();

	if (!buffer || !has_user_stack(task) || __sync_lock_test_and_set(&buffer->claimed, 1))
		return 0;
	send_title(buffer, task, pid);
	BARRIER();
	buffer->claimed = 0;
	return 0;
}

/* At the running thread's first, second, fourth event, and so on. */
INLINE void review_title(struct thread *thread)
{
	u64 events = ++thread->events;

	if (!(events & (events - 1)) && thread->tid == thread->pid)
		note_title(thread->pid);
}

INLINE u64 title_hash(struct task_struct *task)
{
	struct titled *known = lookup_by_address(&titled, task->signal);

	return known ? known->hash : 0;
}
