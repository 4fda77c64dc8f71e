/* The entry of a traced thread: made when it first matches the target, given a new id
 * whenever its name, process or cgroup changes, and removed when it ends or stops matching. */
#pragma once
#include "accounting/seams.h"
#include "accounting/totals.h"
#include "locks/interrupted.h"
#include "runtimes/postgres.h"
#include "runtimes/runtime.h"
#include "scheduling/target.h"
#include "scheduling/wakeups.h"

INLINE u64 fingerprint(struct task_struct *task)
{
	struct task_struct *leader = task->group_leader;
	u64 own = mix(mix(task->pid ^ task->self_exec_id << 32, name_word(task, 0)), name_word(task, 1));

	/* Two short chains run side by side. */
	return own ^ mix(mix(cgroup_id(task) << 8, name_word(leader, 0)), name_word(leader, 1)) * 3;
}

/* Once for each executable and process: the process may be gone before it can be asked. */
INLINE void announce_program(struct task_struct *task, struct program_record *record, u32 pid, u32 tid, u64 now)
{
	if (!has_user_stack(task))
		return;

	struct inode *inode = program_inode(task);

	record->kind = RECORD_PROGRAM;
	record->inode = (u64)inode;
	record->stamp = inode_stamp(inode);
	record->program = program_key(task);
	record->time = now;
	record->process_start_time = task->group_leader->start_time;
	record->code_start = FOLLOW(task->mm, start_code);
	record->inode_number = FOLLOW(inode, i_ino);
	record->pid = pid;
	record->tid = tid;
	announce(hashed_id(mix(record->program, record->inode_number)), record, sizeof(*record));
}

/* Inlined, its records would take more of the stack than Linux 6.1 has left. So would two of them. */
RARE void announce_thread(struct task_struct *task, struct thread *thread, u64 now)
{
	union {
		struct thread_record thread;
		struct program_record program;
	} record = { .thread = {
		.kind = RECORD_THREAD,
		.pid = thread->pid,
		.tid = thread->tid,
		.has_memory = has_user_stack(task),
		.id = thread->key.thread,
		.time = now,
		.cgroup_id = cgroup_id(task),
		.start_time = task->start_time,
		.process_start_time = task->group_leader->start_time,
	} };

	read_kernel(record.thread.name, NAME_BYTES, task->comm);
	read_kernel(record.thread.process, NAME_BYTES, task->group_leader->comm);
	thread->announced = send(&record, sizeof(record.thread), ROOM_THREAD, false);
	announce_program(task, &record.program, thread->pid, thread->tid, now);
}

INLINE void identify(struct task_struct *task, struct thread *thread)
{
	thread->key.thread = in_interval_of(thread, new_id());
	thread->fingerprint = fingerprint(task);
	thread->pid = visible_pid(task);
	thread->tid = visible_tid(task);
	thread->announced = false;
}

INLINE void describe(struct task_struct *task, struct thread *thread, u64 now)
{
	thread->since = now;
	thread->runtime = task->se.sum_exec_runtime;
	identify(task, thread);
	announce_thread(task, thread, now);
}

/* An entry is too large for the BPF stack, so it goes in blank, with no time to its name. */
const volatile struct thread BLANK_THREAD = { .since = -1ULL };

/* Two CPUs can race to add a thread, a sweep and a switch; the first entry stands. */
INLINE struct thread *insert_thread(void *key, const volatile struct thread *entry)
{
	map_update(&threads, &key, (void *)entry, UPDATE_NOEXIST);
	return map_lookup(&threads, &key);
}

/* Starts to trace a matching thread, as running from `now`, if it is in our pid namespace. */
RARE struct thread *track(struct task_struct *task, u64 now)
{
	if (!visible_tid(task))
		return NULL;
	set_mark(task, true);

	struct thread *thread = insert_thread(task, &BLANK_THREAD);

	if (thread && !thread->key.thread)
		describe(task, thread, now);
	/* A CPU's first allocations can fail. Before the window, the sweep makes up for that. */
	if (!thread && within_window(0, now))
		COUNT(untracked, 1);
	return thread;
}

/* The entry of `task`, made now if it is a target that has none. Reads the clock into
 * `now` only then, so that other processes' events do not pay for it. `is_coming` says that it is getting a CPU. */
INLINE struct thread *find_or_track(struct task_struct *task, u64 *now, bool is_coming)
{
	struct thread *thread = thread_of(task);

	if (!thread && !is_target(task))
		return NULL;
	if (!*now)
		*now = monotonic_ns();
	if (!thread && !is_frozen(*now))
		thread = track(task, *now);
	if (thread && is_coming && !thread->ran_after_window)
		find_wakeup(task, thread, *now);
	if (thread)
		cross_seam(task, thread, *now);
	return thread;
}

/* Under CPU_BY_CLOCK. The last reading before the window and the first after it stand for its edges. */
INLINE void read_cpu_clock(struct task_struct *task, struct thread *thread, u64 now)
{
	u64 runtime = task->se.sum_exec_runtime;

	if (config.time_cpu != CPU_BY_CLOCK)
		return;
	if (is_frozen(now)) {
		thread->final_runtime = thread->final_runtime ?: runtime;
		return;
	}
	if (within_window(0, now))
		thread->cpu_ns += runtime - thread->runtime;
	thread->runtime = runtime;
}

/* Hands in the CPU time of the thread's present id, up to `until`. */
GLOBAL long settle_cpu_time(struct thread *thread, u64 until)
{
	if (!thread || !config.time_cpu || thread->key.state != STATE_ON_CPU)
		return 0;

	struct key key = { .thread = thread->key.thread, .state = STATE_CPU_TIME };
	u64 ns = thread->cpu_ns + (config.time_cpu == CPU_BY_SWITCHES ? within_window(thread->since, until) : 0);

	thread->cpu_ns = 0;
	thread->since = until;
	return ns ? add_count(&key, ns) : 0;
}

GLOBAL long note_end(u64 thread, u64 time)
{
	struct key key = { .thread = thread, .state = STATE_ENDED };

	return add_count(&key, time);
}

INLINE void untrack(struct task_struct *task, struct thread *thread, u64 until)
{
	if (watches(WATCH_TIMELINE))
		note_end(thread->key.thread, until);
	settle_cpu_time(thread, until);
	delete_by_address(&threads, task);
}

/* Brings the running thread's entry up to date. False if it is no longer traced.
 * An exiting thread stays as it was, though its executable and its pids go. */
INLINE bool refresh(struct task_struct *task, struct thread *thread, u64 now)
{
	u64 changed_at = thread->exec_at > thread->since ? thread->exec_at : now;

	thread->exec_at = 0;
	if (!(task->flags & PF_EXITING)) {
		if (!matches_filters(task)) {
			untrack(task, thread, changed_at);
			return false;
		}
		if (thread->fingerprint != fingerprint(task)) {
			settle_cpu_time(thread, changed_at);
			identify(task, thread);
		}
	}
	if (!thread->announced)
		announce_thread(task, thread, now);
	return true;
}

/* Comes before `refresh`, which may remove the entry of a thread that has changed. */
INLINE void review_interrupted(struct scratch *s, struct task_struct *task, struct thread *thread, bool dead)
{
	if (is_interrupted(thread) && (dead || thread->fingerprint != fingerprint(task)))
		book_interrupted(s, thread);
}

/* The kernel can skip a probe. Then the thread is found in the wrong state, and at worst all
 * that is known of the time since its last event is that it passed. */
INLINE void count_missed_switch(struct thread *thread, u64 now)
{
	struct key key = { .thread = thread->key.thread, .user_stack = STACK_LOST, .state = STATE_UNKNOWN };
	u64 ns = within_window(thread->since, now);

	if (ns && !wants_state(STATE_LOCK) && !watches(WATCH_ACCEPTORS))
		add_count(&key, ns);
	if (thread->key.state == STATE_LOCK)
		COUNT(unfinished, 1);
	thread->since = now;
	thread->key.state = STATE_ON_CPU;
}

/* For a running thread whose entry says that it waits. If only its return to the CPU was missed,
 * the CPU time that it has used since tells when that was. `own_switches` is 1 inside a switch. */
GLOBAL long catch_up(struct thread *thread, u64 own_switches, u64 now)
{
	struct task_struct *task = current_task();

	if (!thread)
		return 0;

	u64 resumed_at = thread->resumed_at ?: now - (task->se.sum_exec_runtime - thread->runtime);

	if (task->nvcsw + task->nivcsw != thread->switches + own_switches) {
		count_missed_switch(thread, now);
		return 0;
	}
	if (resumed_at < thread->since || resumed_at < thread->woken_at)
		resumed_at = thread->woken_at ?: thread->since;
	find_past_wakeup(task, thread, resumed_at);
	if (!set_aside(task, thread, resumed_at))
		end_wait(cpu_scratch(), thread, resumed_at);
	thread->key.state = STATE_ON_CPU;
	thread->since = resumed_at;
	return 0;
}

/* `is_leaving` says that the thread is leaving its CPU `now`. */
INLINE void begin_wait(struct task_struct *task, struct thread *thread, enum state state, u64 now, bool is_leaving)
{
	thread->runtime = task->se.sum_exec_runtime;
	thread->switches = task->nvcsw + task->nivcsw;
	thread->key = (struct key){ .thread = thread->key.thread, .state = state };
	thread->since = now;
	thread->frozen_ns = 0;
	thread->woken_at = state == STATE_RUNNABLE ? now : 0;
	thread->history = thread->polled = thread->deadline = 0;
	note_run_queue(task, thread, is_leaving ? now : 0);
}

INLINE bool needs_stacks(enum state state)
{
	return wants_state(state) || wants_state(STATE_RUNNABLE);
}
