/* Timed functions. A call ends where the stack pointer is back at its return address, so
 * recursion and tail calls need no stack of their own. */
#pragma once
#include "locks/span.h"
#include "stacks/user_stack.h"

/* Whether this entry lies inside the open call: deeper down, or reached by a jump. */
INLINE bool is_inside_call(struct span *span, struct task_struct *task, u64 sp, u64 cookie)
{
	bool may_be_jump = cookie >> COOKIE_JUMPED_TO_BIT || has_return_probe(task);

	if (span->exec_id != task->self_exec_id || (sp == span->address && !may_be_jump))
		return false;
	return call_goes_on(span, task, sp);
}

INLINE int begin_call(u64 *registers)
{
	struct task_struct *task = current_task();
	u64 now = 0, sp = arch_probe_sp(registers), cookie = attach_cookie(registers);
	struct thread *thread = find_or_track(task, &now, false);

	if (!thread || is_frozen(now))
		return 0;

	struct span *span = &thread->span;

	if (is_open(span, LOCK_FUNCTION) && is_inside_call(span, task, sp, cookie))
		return 0;
	if (span->phase == SPAN_OPEN && span->lock != LOCK_UNSEEN)
		abandon_span(span);

	struct scratch *s = claim_scratch();

	if (!s) {
		COUNT(unfinished, 1);
		return 0;
	}
	if (clear_span(s, task, thread, now)) {
		begin_span(thread, LOCK_FUNCTION, sp, 0);
		span->witness = user_word(sp);
		span->exec_id = task->self_exec_id;
		if (!watches(WATCH_PATH))
			STACKS(thread, span->key.user_stack = own_user_stack(s, task, thread, now, STACK_OF_WAIT));
		begin_cause(s, thread, now);
		s->cause.lock = LOCK_FUNCTION;
		s->cause.object = (u32)cookie;
		read_query(s, task);
		span->key.cause = identify_cause(s);
		open_span(span, monotonic_ns());
	}
	release_scratch(s);
	return 0;
}

SEC("uprobe")
int xprof_call(u64 *registers)
{
	return WORK(begin_call(registers));
}

INLINE void end_call(u64 return_address_place)
{
	struct thread *thread = thread_of(current_task());

	if (!thread)
		return;

	struct span *span = &thread->span;
	u64 now = monotonic_ns();

	if (is_frozen(now))
		return;
	if (is_open(span, LOCK_UNSEEN) || (is_open(span, LOCK_FUNCTION) && span->address == return_address_place))
		end_span(span, now);
}

/* On a `ret` instruction. Unlike a return probe this leaves the stack alone, so exceptions work. */
SEC("uprobe")
int xprof_return(u64 *registers)
{
	return WORK(end_call(arch_probe_sp(registers)));
}

/* For a jump that leaves the executable. */
SEC("uretprobe")
int xprof_returned(u64 *registers)
{
	return WORK(end_call(arch_probe_sp(registers) - ARCH_RETURN_ADDRESS_BYTES));
}
