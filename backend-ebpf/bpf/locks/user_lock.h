/* Locks of user space, told from the system call that a thread sleeps in. Its arguments are still
 * in the saved registers, so this needs no hook on system calls and works for old waits too. */
#pragma once
#include "kernel/arch.h"
#include "locks/cause.h"
#include "objects/quota.h"
#include "stacks/space.h"

#define FUTEX_COMMAND_MASK 0x7f
#define FUTEX_PRIVATE 128
/* The words of locks that hold their owner or their readers have one of these bits set. */
#define FUTEX_OWNED 0xc0000000
enum { FUTEX_WAIT = 0, FUTEX_LOCK_PI = 6, FUTEX_WAIT_BITSET = 9, FUTEX_WAIT_REQUEUE_PI = 11, FUTEX_LOCK_PI2 = 13 };
enum { ERESTARTSYS = 512, ERESTART_RESTARTBLOCK = 516 };
enum { F_SETLKW = 7, F_OFD_SETLKW = 38 };
/* Of `uaddr` in struct futex_waitv. */
#define WAITV_ADDRESS_OFFSET 8

/* parking_lot sleeps on a thread-local futex that holds 1, with the lock's address before it. */
#define PARKED_VALUE 1
#define PARKED_KEY_DISTANCE 32
#define THREAD_LOCAL_BYTES (1 << 20)

INLINE enum lock futex_lock(u32 operation)
{
	switch (operation & FUTEX_COMMAND_MASK) {
	case FUTEX_WAIT:
		return LOCK_FUTEX;
	case FUTEX_WAIT_BITSET:
		return LOCK_FUTEX_BITSET;
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
		return LOCK_FUTEX_PI;
	case FUTEX_WAIT_REQUEUE_PI:
		return LOCK_FUTEX_REQUEUE;
	}
	return LOCK_NONE;
}

INLINE void note_futex(struct scratch *s, struct task_struct *task, enum lock lock, u64 address, u32 value)
{
	s->cause.lock = lock;
	if (!lock)
		return;

	u64 version;

	s->cause.scope = mix(current_space(task, s->cause.pid, &version), s->cause.pid);
	s->cause.object = address;
	s->cause.flags = value == -1U ? FUTEX_VALUE_MINUS_ONE : value < FUTEX_VALUE_LARGE ? value : FUTEX_VALUE_LARGE;
	if (value == PARKED_VALUE && arch_thread_local_offset(task, address) < THREAD_LOCAL_BYTES) {
		if (task->pid == current_task()->pid)
			s->cause.parked_for = user_word(address - PARKED_KEY_DISTANCE);
		else
			s->cause.task = (u64)task;
	}
}

INLINE void note_file(struct scratch *s, struct task_struct *task, enum lock lock, u32 fd)
{
	u64 dentry = WORD_OF(open_file(task, fd), file, f_path.dentry);

	s->cause.lock = lock;
	read_kernel_string(s->cause.file, FILE_NAME_BYTES, (void *)WORD_OF(dentry, dentry, d_name.name));
}

INLINE bool will_restart(struct entry entry)
{
	return entry.result <= -ERESTARTSYS && entry.result >= -ERESTART_RESTARTBLOCK;
}

/* Fills in the cause, and says whether `task`, which is off the CPU, may be waiting for a lock. */
INLINE bool read_user_lock(struct scratch *s, struct task_struct *task, enum state state)
{
	if (!has_user_stack(task) || (state != STATE_SLEEP && state != STATE_STOPPED))
		return false;

	struct entry entry = arch_entry(task);

	if (state == STATE_STOPPED && !will_restart(entry))
		return false;

	u64 address = entry.arguments[0];
	u32 second = entry.arguments[1], value = entry.arguments[2];
	enum lock futex = LOCK_NONE;

	switch (entry.call) {
	case CALL_FUTEX:
		futex = futex_lock(second);
		break;
	case CALL_RESTART: /* after a stop, with the first call's arguments */
		futex = LOCK_FUTEX_RESTARTED;
		break;
	case CALL_FUTEX_WAIT:
		futex = LOCK_FUTEX_BITSET;
		value = second;
		break;
	case CALL_FUTEX_WAITV:
		futex = LOCK_FUTEX_BITSET;
		value = 0;
		address = second == 1 && task->pid == current_task()->pid ? user_word(address + WAITV_ADDRESS_OFFSET) : 0;
		break;
	case CALL_SEMOP:
	case CALL_SEMTIMEDOP:
		s->cause.lock = LOCK_SYSV;
		s->cause.object = (u32)address;
		return true;
	case CALL_FCNTL:
		if (second != F_SETLKW && second != F_OFD_SETLKW)
			return false;
		__attribute__((fallthrough));
	case CALL_FLOCK:
		note_file(s, task, entry.call == CALL_FLOCK ? LOCK_FLOCK : LOCK_FCNTL, address);
		return true;
	}
	note_futex(s, task, futex, address, value);
	return futex;
}

/* The key of the history of the lock in the cause. Zero for a futex that has no holder by the look of its
 * value, as those of condition variables and semaphores. */
INLINE u64 history_of_user_lock(struct scratch *s, struct task_struct *task)
{
	struct entry entry = arch_entry(task);
	u32 operation = entry.arguments[1], value = entry.arguments[2];
	u64 lock = 0;

	if (s->cause.lock == LOCK_FLOCK || s->cause.lock == LOCK_FCNTL)
		lock = mix(WORD_OF(open_file(task, entry.arguments[0]), file, f_inode), s->cause.lock);
	else if (entry.call == CALL_FUTEX && (s->cause.lock == LOCK_FUTEX_PI || value - 1 < FUTEX_VALUE_LARGE - 1 || value & FUTEX_OWNED))
		lock = mix(s->cause.parked_for ?: entry.arguments[0], operation & FUTEX_PRIVATE ? s->cause.pid : 0);
	return hashed_id(lock) & ~HISTORY_OF_SERVER;
}

/* Outside lockwait a futex is only an object, and so has to keep within the quota. */
GLOBAL u64 identify_lock_object(struct scratch *s)
{
	if (!s)
		return 0;

	u64 id = hashed_id(HASH_FROM(&s->cause, scope));

	/* The locks of a runtime are few, and the waits that a sweep finds there have yet to be told apart. */
	if (s->cause.lock >= LOCK_GIL || (s->cause.instance && s->cause.task))
		return identify_cause(s);
	if (was_seen(id))
		return id;
	if (!admit(id, OBJECT_LOCK, s->cause.pid, false))
		s->cause.object = s->cause.parked_for = s->cause.scope = 0;
	return identify_cause(s);
}
