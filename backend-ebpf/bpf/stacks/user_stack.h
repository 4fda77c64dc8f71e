/* User stacks. The walk follows rules that user space has taught. At an address with no
 * rule it sends a copy of the rest; user space finishes the walk and teaches what it used. */
#pragma once
#include "runtimes/hotspot.h"
#include "runtimes/postgres.h"
#include "runtimes/python.h"
#include "stacks/space.h"
#include "stacks/stack_copy.h"
#include "stacks/trails.h"

#define YOUNG_NS 500000000
/* A new thread runs no more code than this before its first call. */
#define FIRST_CODE_BYTES 128

INLINE u64 find_rule(u64 key)
{
	u32 index = key % RULE_BUCKETS;
	struct rule_bucket *bucket = map_lookup(&rules, &index);

	if (!bucket)
		return 0;
#pragma unroll
	for (int way = 0; way < RULE_WAYS; way++) {
		u64 rule = READ_ONCE(bucket->ways[way].rule);

		if ((bucket->ways[way].check ^ rule) == key)
			return rule;
	}
	return 0;
}

INLINE u64 rule_for(u64 space, u64 pc)
{
	u64 span = pc >> RULE_SPAN_SHIFT | 1ULL << RULE_SPAN_BIT;

	return find_rule(mix(space, pc)) ?: find_rule(mix(space, span));
}

INLINE long end_walk(struct scratch *s, enum walk_end end)
{
	s->user.end = end;
	return LOOP_STOP;
}

/* A chain of frame pointers ends in a zero. A zero in the register alone proves nothing. */
INLINE bool chain_ends(struct scratch *s)
{
	return s->walk.after_frame_pointer && load_register(s, &s->walk.fp) && !s->walk.fp.word;
}

/* All of a step is inline: with the CPU's mitigations on, a call costs more than the rest. */
static long walk_frame(u64 index, struct scratch **context)
{
	struct scratch *s = *context;
	u64 depth = (u32)index, space = s->copy.space, *frame = frame_at(s, depth);

	if (!frame)
		return LOOP_STOP;
	frame[0] = s->walk.pc;
	frame[1] = s->walk.sp;
	s->user.frame_count = depth + 1;
	s->walk.hash = mix(s->walk.hash, s->walk.pc);
	if (s->runtime.kind == RUNTIME_HOTSPOT) {
		if (is_interpreted(s)) {
			drop_trail(s);
			return step_interpreted(s, depth) ? LOOP_GO_ON : end_walk(s, END_BROKEN);
		}

		u64 stamp = stamp_compiled(s, depth);

		if (stamp)
			drop_trail(s);
		space += stamp * MIX_FACTOR;
	}

	union {
		u64 bits;
		struct rule rule;
	} found = { rule_for(space, s->walk.pc) };
	struct rule rule = found.rule;
	bool by_frame_pointer = rule.kind == RULE_FRAME_POINTER;

	if (rule.kind == RULE_NONE)
		return end_walk(s, END_MISS);
	if (rule.kind == RULE_FROM_LEAF)
		return end_walk(s, END_FROM_LEAF);
	if (rule.kind == RULE_BROKEN)
		return end_walk(s, END_BROKEN);
	if (rule.kind == RULE_OUTERMOST || (by_frame_pointer && chain_ends(s)))
		return end_walk(s, END_WHOLE);
	/* User space follows all registers, and can read pages that are swapped out. */
	if (!arch_step(s, rule))
		return end_walk(s, by_frame_pointer ? END_BROKEN : END_FROM_LEAF);
	/* Many coroutine libraries end a stack with a return address of zero. A leaf's rule is not trusted so far. */
	if (s->walk.pc == -1ULL)
		return end_walk(s, by_frame_pointer || !depth ? END_BROKEN : END_WHOLE);
	s->walk.after_frame_pointer = by_frame_pointer;
	return LOOP_GO_ON;
}

/* A trail leads to the id of the native frames alone. */
INLINE u64 whole_id(struct scratch *s, u64 native_id)
{
	return s->runtime.kind ? hashed_id(mix(native_id + s->runtime.instance, s->python.hash)) : native_id;
}

/* Takes the walk that begin_record set up to its end, and gives the stack's id. */
GLOBAL u64 finish_user_stack(struct scratch *s, u32 may_recur)
{
	if (!s)
		return STACK_LOST;
	if (s->user.end == END_TOO_DEEP) {
		struct scratch *context = s;

		loop(MAX_USER_FRAMES, walk_frame, &context, 0);
	}
	if (s->user.end == END_MISS || s->user.end == END_FROM_LEAF) {
		if (has_room_for_copy(s)) {
			COUNT(copied, 1);
			return send_copy(s) ? s->user.id : STACK_LOST;
		}
		s->user.end = END_COPY_SKIPPED;
	} else {
		COUNT(walked, 1);
	}

	u64 bytes = frame_bytes(s), native_id = hashed_id(mix(s->walk.hash, s->user.end));

	PIN(bytes);
	if (bytes > STACK_WORDS * 8)
		return STACK_LOST;
	s->user.id = whole_id(s, native_id);
	if (announce(s->user.id, &s->user, sizeof(s->user) + bytes) && may_recur && s->user.end == END_WHOLE)
		keep_trail(s, native_id);
	return s->user.id;
}

enum stack_use {
	STACK_OF_WAIT,	 /* it will stay as it is until the thread next runs */
	STACK_OF_CALL,	 /* the thread runs on */
	STACK_OF_SAMPLE, /* and is unlikely to be seen at this instruction again */
};

/* False for a 32-bit program. */
INLINE bool begin_walk(struct scratch *s, struct task_struct *task, u64 *registers, u32 pid)
{
	bool native = arch_begin_walk(s, registers);

	s->walk.registers = (u64)registers;
	s->copy.space = current_space(task, pid, &s->walk.code_version);
	s->python.hash = s->python.count = s->python.end = 0;
	find_runtime(s, task);
	begin_trail(s);
	return native;
}

/* Whether a copy of this stack should wake user space, which costs more than the walk. A sample can wait, unless its process
 * may soon be gone. So can a young process whose program has run before, while user space is about to come round anyway. */
INLINE bool is_urgent(struct task_struct *task, u64 now, enum stack_use use)
{
	struct control *shared = get_control();
	struct inode *inode = program_inode(task);

	if (!shared || now - task->start_time >= YOUNG_NS)
		return use != STACK_OF_SAMPLE;

	u64 program = mix(mix(inode_stamp(inode), FOLLOW(inode, i_generation)), MIX_FACTOR);
	u64 first_run = mix(program, task->start_time);

	if (!was_seen(program)) {
		mark_seen(program);
		mark_seen(first_run);
	}
	return was_seen(first_run) || task->pid != task->tgid || now - shared->last_urged >= BUSY_ROUND_NS;
}

/* `end` is END_TOO_DEEP unless the first frame is known to be the last. */
INLINE void begin_record(struct scratch *s, struct task_struct *task, u32 pid, u32 tid, u64 now, enum walk_end end,
			 enum stack_use use)
{
	u64 thread_block = arch_thread_block(task);

	s->copy.thread_pointer = thread_block;
	s->copy.go = (struct go_stacks){};
	s->copy.trampoline = 0;
	if (has_return_probe(task)) {
		s->walk.replaced = as_number(FOLLOW(task->utask, return_instances));
		s->copy.trampoline = WORD_OF(as_number(FOLLOW(task->mm, uprobes_state.xol_area)), xol_area, vaddr);
	}
	s->copy.task = use == STACK_OF_WAIT ? (u64)task : 0;
	s->user = (struct user_stack_record){
		.kind = RECORD_USER_STACK,
		.pid = pid,
		.tid = tid,
		.frame_count = 1,
		.end = end,
		.time = now,
		.code_version = s->walk.code_version,
		.program = program_key(task),
		.instance = s->runtime.instance,
		.python_count = s->python.count,
		.python_end = s->python.end,
		.frame_words = s->runtime.kind == RUNTIME_HOTSPOT ? 3 : s->runtime.kind == RUNTIME_PYTHON ? 2 : 1,
	};

	u64 *leaf = frame_at(s, 0);

	if (leaf)
		leaf[0] = s->walk.pc, leaf[1] = 0;
	s->walk.hash = end == END_TOO_DEEP ? s->copy.space : mix(s->copy.space, s->walk.pc);
	s->walk.stack_top = thread_block > s->walk.sp ? thread_block : FOLLOW(task->mm, start_stack);
	s->walk.block_address = 0;
	s->walk.copied_bytes = 0;
	s->walk.readable_bytes = 0;
	s->walk.after_frame_pointer = false;
	s->walk.is_urgent = is_urgent(task, now, use);
}

/* Inlined, it would take more of the stack than Linux 6.1 has left. */
GLOBAL long begin_own_record(struct scratch *s, u64 pid_and_tid, u64 now, u32 end, u32 use)
{
	if (s)
		begin_record(s, current_task(), pid_and_tid >> 32, pid_and_tid, now, end, use);
	return 0;
}

/* A thread that has not yet left clone has its parent's pc, and no caller. */
INLINE bool is_still_in_clone(struct scratch *s, struct thread *thread)
{
	return thread && s->walk.sp == thread->first_sp && s->walk.pc - thread->first_pc < FIRST_CODE_BYTES;
}

/* The user stack of `task`, which is running this probe. It need not have a `thread`. */
INLINE u64 running_user_stack(struct scratch *s, struct task_struct *task, struct thread *thread, u64 *registers,
			      u32 pid, u32 tid, u64 now, enum stack_use use)
{
	if (!has_user_stack(task))
		return STACK_NONE;

	bool native = begin_walk(s, task, registers, pid);

	if (s->runtime.kind == RUNTIME_PYTHON)
		walk_python(s, own_thread_state(s));

	u64 known = native && use != STACK_OF_SAMPLE ? recognise_stack(s) : 0;

	if (known && (!s->runtime.kind || was_seen(whole_id(s, known)))) {
		COUNT(walked, 1);
		return whole_id(s, known);
	}
	begin_own_record(s, (u64)pid << 32 | tid, now, !native ? END_FOREIGN : is_still_in_clone(s, thread) ? END_WHOLE : END_TOO_DEEP, use);
	return finish_user_stack(s, use != STACK_OF_SAMPLE);
}

INLINE u64 own_user_stack(struct scratch *s, struct task_struct *task, struct thread *thread, u64 now,
			  enum stack_use use)
{
	return running_user_stack(s, task, thread, task_user_registers(task), thread->pid, thread->tid, now, use);
}

/* Another thread's memory is out of reach, so user space gets the registers and reads it.
 * `entry` is the key by which it can tell that the thread still waits. */
INLINE u64 other_user_stack(struct scratch *s, struct task_struct *task, struct thread *thread, u64 entry, u64 now)
{
	if (!has_user_stack(task))
		return STACK_NONE;

	bool native = begin_walk(s, task, task_user_registers(task), thread->pid);

	begin_record(s, task, thread->pid, thread->tid, now, native ? END_TOO_DEEP : END_FOREIGN, STACK_OF_WAIT);
	if (!native)
		return finish_user_stack(s, false);
	s->copy.task = entry;
	export_leaf_registers(s);
	return send_ticket(s) ? s->user.id : STACK_LOST;
}
