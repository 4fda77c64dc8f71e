/* What a futex stands for in a runtime: Python's GIL or one of its locks, a Java monitor, or what a Java thread has
 * parked for. `Instance::awaited` in support/runtimes is the twin, for waits that a sweep finds. */
#pragma once
#include "accounting/ring.h"
#include "runtimes/thread_state.h"

/* Offsets in the GIL's struct. Its waiters sleep on a condition variable, after which lie its other futexes. */
enum { GIL_LAST_HOLDER = 8, GIL_IS_LOCKED = 16, GIL_CONDITION = 32, GIL_OTHERS = 80, GIL_BYTES = 224 };
/* From 3.13 on a thread parks on a semaphore on its own stack, with the lock's address before it. */
#define PARKED_ON_STACK_BYTES 4096
#define OBJECT_CLASS 8

/* When the futex call times out, or zero. */
INLINE u64 futex_deadline(struct scratch *s, u64 timeout)
{
	u64 ns = timeout ? user_word(timeout) * 1000000000 + user_word(timeout + 8) : 0;

	return ns && s->cause.lock == LOCK_FUTEX ? s->cause.time + ns : ns;
}

INLINE void note_runtime_lock(struct scratch *s, enum lock lock, u64 object)
{
	s->cause.lock = lock;
	s->cause.object = object;
	s->cause.flags = s->cause.parked_for = 0;
}

/* These two give the lock's address, or zero. */
INLINE u64 read_python_lock(struct scratch *s, struct thread *thread, u64 state, u64 timeout)
{
	struct python_layout *layout = &s->runtime.python;
	u64 futex = s->cause.object;
	u64 gil = layout->gil ?: user_word((state ? user_word(state + layout->thread_interpreter) : user_word(layout->interpreters)) +
					   layout->interpreter_gil);

	if (futex < gil + GIL_CONDITION || futex >= gil + GIL_BYTES) {
		if (state && layout->minor >= 13 && futex - s->search.sp < PARKED_ON_STACK_BYTES && !s->cause.flags)
			s->cause.parked_for = user_word(futex - 8);
		return s->cause.parked_for ?: futex;
	}

	u64 frame = innermost_python_frame(layout, state);

	thread->deadline = futex < gil + GIL_OTHERS ? futex_deadline(s, timeout) : DEADLINE_PASSED;
	s->cause.site = mix(frame, (u32)user_word(frame + layout->frame_instruction));
	if (watches(WATCH_WAKERS) && user_number(gil + GIL_IS_LOCKED, sizeof(u32)))
		s->cause.holder = user_word(user_word(gil + GIL_LAST_HOLDER) + layout->thread_id);
	note_runtime_lock(s, LOCK_GIL, gil);
	return gil;
}

/* The object that the word at `place` leads to, outside the heap. */
INLINE u64 java_root(struct hotspot_layout *layout, u64 place)
{
	u64 pointer = layout->major > 11 ? user_word(user_word(place)) : user_word(place);

	return layout->has_coloured_pointers ? arch_uncolour(pointer) : pointer;
}

/* Likewise for a field of an object. */
INLINE u64 java_field(struct hotspot_layout *layout, u64 place)
{
	u64 pointer = user_word(place);

	if (layout->has_narrow_objects)
		return (u32)pointer ? layout->object_base + ((u64)(u32)pointer << layout->object_shift % 32) : 0;
	return layout->has_coloured_pointers ? arch_uncolour(pointer) : pointer;
}

INLINE u64 java_class(struct hotspot_layout *layout, u64 object)
{
	u64 word = user_word(object + (layout->header_class_shift ? 0 : OBJECT_CLASS));

	if (!layout->has_narrow_classes)
		return word;
	return layout->class_base + ((u64)(u32)(word >> layout->header_class_shift % 64) << layout->class_shift % 32);
}

INLINE u64 read_java_lock(struct scratch *s, struct thread *thread, u64 state, u64 timeout)
{
	struct hotspot_layout *layout = &s->runtime.hotspot;
	u64 monitor = user_word(state + layout->pending_monitor);

	if (monitor) {
		thread->deadline = futex_deadline(s, timeout);
		note_runtime_lock(s, LOCK_MONITOR, java_class(layout, java_root(layout, monitor + layout->monitor_object)));
		return monitor;
	}

	u64 blocker = java_field(layout, java_root(layout, state + layout->thread_object) + layout->park_blocker);

	if (blocker)
		note_runtime_lock(s, LOCK_BLOCKER, java_class(layout, blocker));
	return blocker;
}

/* For the running thread, whose futex is in the cause. Gives the key of the lock's history, or zero to keep the futex's. */
GLOBAL u64 read_runtime_lock(struct scratch *s, struct thread *thread, u64 state, u64 timeout)
{
	if (!s || !thread)
		return 0;

	u64 lock = s->runtime.kind == RUNTIME_PYTHON ? read_python_lock(s, thread, state, timeout) :
		   state			     ? read_java_lock(s, thread, state, timeout) : 0;

	return lock ? hashed_id(mix(lock, s->cause.pid)) & ~HISTORY_OF_SERVER : 0;
}

/* Comes after read_user_lock. Another thread's memory is left for user space to read, as `entry`'s. */
INLINE u64 note_runtime_futex(struct scratch *s, struct task_struct *task, struct thread *thread, u64 entry)
{
	bool is_futex = s->cause.lock == LOCK_FUTEX || s->cause.lock == LOCK_FUTEX_BITSET;

	if (!is_futex || !find_runtime(s, task))
		return 0;
	s->cause.instance = s->runtime.instance;
	if (!entry)
		return read_runtime_lock(s, thread, own_thread_state(s), arch_entry(task).arguments[3]);
	if (entry != TASK_PORTRAYED && arch_entry(task).arguments[3])
		thread->deadline = DEADLINE_UNREAD;
	s->cause.task = entry;
	s->cause.thread_pointer = arch_thread_block(task);
	s->cause.sp = arch_entry(task).sp;
	return 0;
}
