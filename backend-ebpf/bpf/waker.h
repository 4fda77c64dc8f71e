/* Who ended a wait. sched_waking runs in the waker, but may come before the sleeper has left its
 * CPU, or find that it never will; so the waker is kept aside until sched_wakeup confirms it. */
#pragma once
#include "kernel_stack.h"
#include "thread.h"
#include "user_stack.h"

#define LARGEST_KERNEL_STACK (16 << 10)

/* Whether a wake-up now could end a wait that is reported. */
INLINE bool wants_waker(struct thread *thread)
{
	if (thread->key.state == STATE_ON_CPU)
		return true;
	return !thread->woken_at && (wants_state(thread->key.state) || thread->span.phase == SPAN_OPEN);
}

INLINE void confirm_waker(struct thread *thread)
{
	if (thread->span.phase == SPAN_OPEN)
		thread->span.key.waker = thread->pending_waker;
	else
		thread->key.waker = thread->pending_waker;
}

/* For a kernel whose symbols are hidden. An interrupt of the kernel runs on a stack of its own, and one of user
 * space enters with no system call. So do page faults and loopback traffic, whose task is then not named. */
INLINE bool seems_interrupted(struct task_struct *task, void *context)
{
	struct control *shared = get_control();

	if (!shared || shared->landmarks[0].length)
		return false;
	return as_number(context) - (u64)task->stack >= LARGEST_KERNEL_STACK ||
	       (has_user_stack(task) && arch_entry(task).call == CALL_NONE);
}

INLINE void describe_waker(struct scratch *s, void *context, u64 now)
{
	struct task_struct *task = current_task();
	struct waker_record *waker = &s->waker;
	long bytes = walk_own_kernel_stack(s, context);
	long in_interrupt = interrupt_bytes(s, bytes);

	*waker = (struct waker_record){ .kind = RECORD_WAKER, .in_interrupt = in_interrupt || !task->pid || seems_interrupted(task, context) };
	waker->kernel_stack = identify_kernel_stack(s, in_interrupt ?: bytes, ORIGIN_PROBE, 0);
	if (waker->in_interrupt)
		return;
	read_kernel(waker->process, NAME_BYTES, task->group_leader->comm);
	waker->pid = visible_pid(task);
	if (waker->pid)
		waker->user_stack = running_user_stack(s, task, NULL, task_user_registers(task), waker->pid,
						       visible_tid(task), now, STACK_OF_CALL);
}

INLINE void note_waker(u64 *args, struct thread *thread)
{
	struct scratch *s = cpu_scratch();
	u64 now = monotonic_ns();

	if (!s || is_frozen(now) || is_short_and_skipped(thread, now))
		return;
	WAIT_STACKS(thread, describe_waker(s, args, now));

	struct waker_record *waker = &s->waker;

	if (is_ticket(waker->user_stack)) {
		waker->id = waker->user_stack;
		send(waker, sizeof(*waker), ROOM_STACK, false);
	} else {
		waker->id = hashed_id(HASH_FROM(waker, pid));
		announce(waker->id, waker, sizeof(*waker));
	}
	thread->pending_waker = waker->id;
}

SEC("tp_btf/sched_waking")
int xprof_waking(u64 *args)
{
	struct thread *thread = thread_of((void *)args[0]);

	return thread && wants_waker(thread) ? WORK(note_waker(args, thread)) : 0;
}
