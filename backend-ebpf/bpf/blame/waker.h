/* Who ended a wait. sched_waking runs in the waker, but may come before the sleeper has left its
 * CPU, or find that it never will; so the waker is kept aside until sched_wakeup confirms it. */
#pragma once
#include "locks/span.h"
#include "objects/objects.h"
#include "stacks/kernel_stack.h"
#include "stacks/user_stack.h"

#define LARGEST_KERNEL_STACK (16 << 10)

/* By tid. User space writes it. */
DEFINE_MAP(thread_notes, MAP_HASH, F_NO_PREALLOC, MAX_WANTED, u32, struct thread_note);

/* Whether a wake-up now could end a wait that is reported. */
INLINE bool wants_waker(struct thread *thread)
{
	if (thread->key.state == STATE_ON_CPU)
		return true;
	return !thread->woken_at && (wants_state(thread->key.state) || waits_in_span(thread));
}

INLINE void confirm_waker(struct thread *thread)
{
	if (waits_in_span(thread))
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

/* `task` is an address. */
GLOBAL long identify_waker(struct scratch *s, u64 task)
{
	u64 leader = WORD_OF(task, task_struct, group_leader);

	if (!s)
		return 0;
	s->waker.pid = visible_tid_at(leader);
	s->waker.tid = visible_tid_at(task);
	s->waker.process_start_time = WORD_OF(leader, task_struct, start_time);
	read_kernel(s->waker.name, NAME_BYTES, (void *)(task + OFFSET(task_struct, comm)));
	read_kernel(s->waker.process, NAME_BYTES, (void *)(leader + OFFSET(task_struct, comm)));
	return 0;
}

INLINE u64 announce_waker(struct waker_record *waker)
{
	if (is_ticket(waker->user_stack)) {
		waker->id = waker->user_stack;
		send(waker, sizeof(*waker), ROOM_STACK, false);
	} else {
		waker->id = hashed_id(HASH_FROM(waker, pid));
		announce(waker->id, waker, sizeof(*waker));
	}
	return waker->id;
}

/* The thread at the address `task` as a waker without stacks. Zero for no task. */
GLOBAL u64 holder_as_waker(struct scratch *s, u64 task)
{
	if (!s || !task)
		return 0;
	s->waker = (struct waker_record){ .kind = RECORD_WAKER };
	identify_waker(s, task);
	return announce_waker(&s->waker);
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
	identify_waker(s, as_number(task));

	/* A path goes on with all that a traced waker did. One that is exiting may have lost its id. */
	struct thread *traced = watches(WATCH_PATH) ? thread_of(task) : NULL;

	if (traced)
		waker->tid = traced->tid, waker->pid = traced->pid;
	else if (waker->pid)
		waker->user_stack = running_user_stack(s, task, NULL, task_user_registers(task), waker->pid, waker->tid, now, STACK_OF_CALL);
}

INLINE struct thread_note *note_on(u32 tid)
{
	return map_lookup(&thread_notes, &tid);
}

INLINE struct past_holder *past_holder(struct history *history)
{
	return &history->past[mix(mix(history->holder, 0), 0) % PAST_HOLDERS];
}

/* The holder of the GIL, if there is one, has ended its turn as `who`. */
INLINE void forget_holder(struct history *history, u64 who)
{
	if (history->holder)
		*past_holder(history) = (struct past_holder){ history->holder, who };
	history->holder = 0;
}

/* The running thread has let go of the lock that `thread` waits for. A backend that was itself blocked
 * meanwhile passes that time on to its own blocker, so it ends up with the one at the head of the queue. */
GLOBAL long note_release(struct thread *thread, u64 who, u64 now)
{
	if (!thread)
		return 0;

	bool in_span = waits_in_span(thread);
	u64 key = in_span ? history_of_span(&thread->span) : thread->history;
	struct history *history = key > HISTORY_UNREAD ? history_at(key) : NULL;
	struct thread *releaser = !in_span && key & HISTORY_OF_SERVER ? thread_of(current_task()) : NULL;

	if (!history)
		return 0;
	/* The GIL's waiters wake each other too. */
	if (history->holder ? !is_pthread(arch_thread_block(current_task()), history->holder) : thread->deadline == DEADLINE_PASSED)
		return 0;
	forget_holder(history, who);
	history->grain = (now - (in_span ? thread->span.since : thread->since)) >> GRAIN_SHIFT;
	if (releaser && releaser->blockage.who) {
		end_turn(history, releaser->blockage.from, who);
		end_turn(history, releaser->blockage.until, releaser->blockage.who);
	}
	return end_turn(history, now, who);
}

/* The running thread has begun to wait for the GIL, with `user_stack`. A holder that is asked to drop the GIL often
 * finds the asker still awake, and so wakes nobody. Its turn ends here instead, as it waits to have the GIL back. */
GLOBAL long queue_for_gil(struct scratch *s, u64 history_key, u64 user_stack, u64 now)
{
	struct task_struct *task = current_task();
	struct history *history = history_at(history_key);

	if (!s || !history)
		return 0;
	if (is_pthread(arch_thread_block(task), history->holder) && !is_pthread(arch_thread_block(task), s->cause.holder)) {
		s->waker = (struct waker_record){ .kind = RECORD_WAKER, .user_stack = user_stack == STACK_SKIPPED ? STACK_NONE : user_stack };
		identify_waker(s, as_number(task));
		end_turn(history, now, announce_waker(&s->waker));
		forget_holder(history, s->waker.id);
	}
	history->holder = s->cause.holder ?: history->holder;
	return 0;
}

/* For a wait that times out to look at its lock. A holder of the GIL may then drop it and take it again without
 * leaving its CPU. Then the stack of its previous turn stands for this one. */
INLINE u64 likely_holder(struct thread *thread)
{
	struct history *history = map_lookup(&histories, &thread->history);
	struct past_holder *past = history && history->holder ? past_holder(history) : NULL;

	return history && past && past->pthread == history->holder ? past->who : WAKER_UNKNOWN;
}

INLINE void note_waker(u64 *args, struct thread *thread)
{
	struct scratch *s = cpu_scratch();
	u64 now = monotonic_ns();

	if (!s || is_frozen(now) || is_short_and_skipped(thread, now))
		return;
	WAIT_STACKS(thread, describe_waker(s, args, now));

	struct thread_note *note = thread->history ? note_on(thread->tid) : NULL;
	bool was_stopped = thread->key.state == STATE_LOCK && thread->goes_on;
	bool is_release = !s->waker.in_interrupt && !has_signal((void *)args[0]) && !was_stopped;

	if (note && note->switches != thread->switches)
		note = NULL;
	if (note && thread->history == HISTORY_UNREAD)
		thread->history = note->history;
	/* A timeout or a signal cuts a lock wait short. That wait is still the holder's fault. */
	if (!is_release && note && visible_tid_at(note->holder) == note->holder_tid) {
		s->waker = (struct waker_record){ .kind = RECORD_WAKER };
		identify_waker(s, note->holder);
	} else if (!is_release && (!s->waker.in_interrupt || thread->deadline > DEADLINE_UNREAD) && thread->history > HISTORY_UNREAD) {
		thread->pending_waker = likely_holder(thread);
		return;
	}
	note = thread->history & HISTORY_OF_SERVER ? note_on(s->waker.tid) : NULL;
	if (note && note->seen_at > thread->since)
		s->waker.doing = note->doing;
	thread->pending_waker = announce_waker(&s->waker);
	if (is_release && thread->key.state != STATE_ON_CPU)
		note_release(thread, thread->pending_waker, now);
}

INLINE void follow_waking(u64 *args)
{
	struct thread *thread = lookup_by_address(&threads, (void *)args[0]);

	if (!thread)
		return;
	note_waking(thread);
	if (watches(WATCH_OBJECTS))
		note_peer((void *)args[0], thread);
	if (watches(WATCH_WAKERS) && wants_waker(thread))
		note_waker(args, thread);
}

SEC("tp_btf/sched_waking")
int xprof_waking(u64 *args)
{
	COUNT(entries, 1);
	return is_marked((void *)args[0]) ? WORK(follow_waking(args)) : 0;
}
