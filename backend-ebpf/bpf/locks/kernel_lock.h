/* Which kernel lock an address is. Where a struct that holds such a lock would start, its
 * pointers must lead back to it. */
#pragma once
#include "locks/cause.h"

#define IDLE_NAME 0x2f72657070617773 /* "swapper/" */
/* The low bits of a task's `blocker` give the lock's type. */
#define BLOCKER_TYPE_MASK 3
enum { BLOCKER_MUTEX, BLOCKER_SEMAPHORE };
/* The low bits of an owner are flags. An rwsem's first says that readers have it, of whom it knows only one. */
#define OWNER_FLAGS 7
#define RWSEM_READER_OWNED 1

INLINE bool is_spinning_lock(u32 flags)
{
	return (flags & (FLAG_SPIN | FLAG_MUTEX)) == FLAG_SPIN;
}

INLINE bool is_address_space(u64 mm, u64 task)
{
	if (mm == WORD_OF(task, task_struct, mm))
		return true;
	return HAS_FIELD(((struct mm_struct *)0)->owner) && WORD_OF(WORD_OF(mm, mm_struct, owner), task_struct, mm) == mm;
}

INLINE enum lock_name name_spinlock(u64 address, u64 task)
{
	u64 idle = WORD_OF(address - OFFSET(rq, __lock), rq, idle);

	if (WORD_OF(idle, task_struct, comm) == IDLE_NAME && !(u32)WORD_OF(idle, task_struct, pid) &&
	    WORD_OF(address - OFFSET(rq, __lock), rq, stop))
		return NAMED_RUN_QUEUE;
	if (address - OFFSET(sighand_struct, siglock) == WORD_OF(task, task_struct, sighand))
		return NAMED_SIGLOCK;
	if (is_address_space(address - OFFSET(mm_struct, page_table_lock), task))
		return NAMED_PAGE_TABLE_LOCK;
	return NAMED_NOT;
}

/* Puts the lock that the task at the address `task` waits for into the cause. */
GLOBAL long note_kernel_lock(struct scratch *s, u64 task, u64 address, u32 flags)
{
	if (!s || !address)
		return 0;

	struct cause_record *cause = &s->cause;
	u64 inode = address - OFFSET(inode, i_rwsem);

	if (is_spinning_lock(flags))
		cause->name = name_spinlock(address, task);
	else if (is_address_space(address - OFFSET(mm_struct, mmap_lock), task))
		cause->name = NAMED_MMAP_LOCK;
	else if (WORD_OF(WORD_OF(inode, inode, i_mapping), address_space, host) == inode)
		cause->name = NAMED_I_RWSEM;

	if (cause->name == NAMED_I_RWSEM)
		cause->object = WORD_OF(inode, inode, i_ino);
	else if (!cause->name)
		cause->object = address;
	return 0;
}

/* The lock that a sleeping task waits for, on kernels that note it. Else zero. */
INLINE u64 noted_blocker(u64 task)
{
	struct task_struct *any = NULL;
	u64 lock = WORD_OF(WORD_OF(task, task_struct, pi_blocked_on), rt_mutex_waiter, lock);

	if (!lock && HAS_FIELD(any->blocked_on))
		lock = WORD_OF(task, task_struct, blocked_on);
	if (!lock && HAS_FIELD(any->blocker))
		lock = WORD_OF(task, task_struct, blocker) & ~BLOCKER_TYPE_MASK;
	return lock;
}

/* The address of the task that holds a lock with these flags of contention_begin, or zero. */
GLOBAL u64 kernel_lock_owner(u64 lock, u32 flags)
{
	if (flags & FLAG_MUTEX && TYPE_HAS(mutex, owner))
		return WORD_OF(lock, mutex, owner) & ~OWNER_FLAGS;
	if (flags == FLAG_RT)
		return WORD_OF(lock, rt_mutex_base, owner) & ~OWNER_FLAGS;
	if ((flags != FLAG_READ && flags != FLAG_WRITE) || !TYPE_HAS(rw_semaphore, owner))
		return 0;

	u64 owner = WORD_OF(lock, rw_semaphore, owner);

	return owner & RWSEM_READER_OWNED ? 0 : owner & ~OWNER_FLAGS;
}

/* Those flags for the lock that noted_blocker gives. */
INLINE u32 noted_flags(u64 task)
{
	if (WORD_OF(task, task_struct, pi_blocked_on))
		return FLAG_RT;
	if (!TYPE_HAS(task_struct, blocker) || (TYPE_HAS(task_struct, blocked_on) && WORD_OF(task, task_struct, blocked_on)))
		return FLAG_MUTEX;

	u64 type = WORD_OF(task, task_struct, blocker) & BLOCKER_TYPE_MASK;

	return type == BLOCKER_MUTEX ? FLAG_MUTEX : type == BLOCKER_SEMAPHORE ? 0 : FLAG_WRITE;
}
