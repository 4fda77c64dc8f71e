/* Finds the struct that a runtime has for the running thread. Thread-local storage would lead there too, but in
 * another way for each C library. So the runtime's list of threads is searched, and the answer is kept. */
#pragma once
#include "kernel/arch.h"
#include "runtimes/runtime.h"

#define KNOWN_STATES 8192
/* A thread this young may not have entered itself in the list yet. */
#define UNLISTED_NS 1000000000

struct known_state {
	u64 thread;
	u64 state;	/* zero if the thread has none */
	u64 list_stamp; /* as of the search */
};

DEFINE_MAP(known_states, MAP_ARRAY, 0, KNOWN_STATES, u32, struct known_state);

/* Zero if the thread runs no Python code. */
INLINE u64 innermost_python_frame(struct python_layout *layout, u64 state)
{
	bool is_in_cframe = layout->minor == 11 || layout->minor == 12;

	return user_word((is_in_cframe ? user_word(state + layout->thread_cframe) : state) + layout->thread_frame);
}

/* Python keeps a pthread_t, and HotSpot the stack's bounds. */
INLINE bool is_own_state(struct scratch *s, u64 state)
{
	struct hotspot_layout *java = &s->runtime.hotspot;

	if (s->runtime.kind == RUNTIME_PYTHON)
		return is_pthread(s->search.thread_pointer, user_word(state + s->runtime.python.thread_id));
	return user_word(state + java->stack_base) - s->search.sp < user_word(state + java->stack_size);
}

/* A Python thread may have several states, of which one has its frames. */
INLINE bool is_in_use(struct scratch *s, u64 state)
{
	return s->runtime.kind != RUNTIME_PYTHON || innermost_python_frame(&s->runtime.python, state);
}

/* Changes when a thread joins the list. */
INLINE u64 list_stamp(struct scratch *s)
{
	struct python_layout *python = &s->runtime.python;

	if (s->runtime.kind == RUNTIME_PYTHON) {
		u64 newest = user_word(user_word(python->interpreters) + python->first_thread);

		return mix(newest, user_word(newest + python->thread_id));
	}

	u64 list = user_word(s->runtime.hotspot.threads);

	return mix(list, user_word(list + s->runtime.hotspot.thread_count));
}

/* Gives a state of the list and moves on. Zero at the end of one interpreter's. */
INLINE u64 take_state(struct scratch *s, u64 index)
{
	struct thread_search *search = &s->search;
	struct python_layout *python = &s->runtime.python;
	u64 state = search->next;

	if (s->runtime.kind == RUNTIME_HOTSPOT && !s->runtime.hotspot.next_thread)
		return user_word(search->list + index * 8);
	if (s->runtime.kind == RUNTIME_HOTSPOT) {
		search->list = search->next = user_word(state + s->runtime.hotspot.next_thread);
	} else if (state) {
		search->next = user_word(state + python->next_thread);
	} else {
		search->list = user_word(search->list + python->next_interpreter);
		search->next = user_word(search->list + python->first_thread);
	}
	return state;
}

static long try_state(u64 index, struct scratch **context)
{
	struct scratch *s = *context;
	u64 state = take_state(s, (u32)index);

	if (state && is_own_state(s, state)) {
		s->search.found = state;
		if (is_in_use(s, state))
			return LOOP_STOP;
	}
	return s->search.list ? LOOP_GO_ON : LOOP_STOP;
}

/* Gives the most steps that the search needs. */
INLINE u64 begin_search(struct scratch *s)
{
	struct hotspot_layout *java = &s->runtime.hotspot;

	s->search.found = 0;
	if (s->runtime.kind == RUNTIME_PYTHON) {
		s->search.list = user_word(s->runtime.python.interpreters);
		s->search.next = user_word(s->search.list + s->runtime.python.first_thread);
		return MOST_RUNTIME_THREADS;
	}
	s->search.list = s->search.next = user_word(java->threads);
	if (java->next_thread)
		return MOST_RUNTIME_THREADS;

	u64 count = user_number(s->search.list + java->thread_count, sizeof(u32));

	s->search.list = user_word(s->search.list + java->thread_array);
	return count < MOST_RUNTIME_THREADS ? count : MOST_RUNTIME_THREADS;
}

/* The address of the running thread's PyThreadState or JavaThread, or zero. find_runtime comes first. */
GLOBAL u64 own_thread_state(struct scratch *s)
{
	struct task_struct *task = current_task();
	struct scratch *context = s;
	u64 thread = mix(program_key(task), task->start_time ^ task->pid);
	u32 index = thread % KNOWN_STATES;
	struct known_state *known = map_lookup(&known_states, &index);

	if (!s || !known)
		return 0;
	s->search.thread_pointer = arch_thread_block(task);
	s->search.sp = arch_entry(task).sp;

	u64 state = READ_ONCE(known->state);
	bool holds = known->thread == thread && (!state || is_own_state(s, state));

	if (holds && state && is_in_use(s, state))
		return state;

	u64 stamp = list_stamp(s);

	if (holds && known->list_stamp == stamp)
		return state;
	loop(begin_search(s), try_state, &context, 0);
	*known = (struct known_state){ thread, s->search.found, monotonic_ns() - task->start_time < UNLISTED_NS ? 0 : stamp };
	return s->search.found;
}
