/* Which threads are traced. This runs for every switch of the machine, so for another process it
 * is a few loads and no call. */
#pragma once
#include "accounting/maps.h"

#define MAX_CGROUP_DEPTH 32
#define UPID_BYTES 16

/* The number that `pid` has in xprof's own pid namespace, or 0 if it has none there. */
INLINE u32 visible_number(struct pid *pid)
{
	struct control *shared = get_control();
	struct { int nr; u64 ns; } upid = {};

	if (!shared || FOLLOW(pid, level) < shared->own_pid_level)
		return 0;

	u64 numbers = as_number(pid->numbers);

	read_kernel(&upid, sizeof(upid), (void *)(numbers + shared->own_pid_level * sizeof(upid)));
	return upid.ns == shared->own_pid_namespace ? upid.nr : 0;
}

/* The same for a task of which only the address is known. */
GLOBAL u32 visible_tid_at(u64 task)
{
	struct control *shared = get_control();
	u64 pid = WORD_OF(task, task_struct, thread_pid);

	if (!shared || (u32)WORD_OF(pid, pid, level) < shared->own_pid_level)
		return 0;

	u64 upid = pid + OFFSET(pid, numbers) + shared->own_pid_level * UPID_BYTES;

	return WORD_OF(upid, upid, ns) == shared->own_pid_namespace ? WORD_OF(upid, upid, nr) : 0;
}

INLINE u32 visible_tid(struct task_struct *task)
{
	return visible_number(task->thread_pid);
}

INLINE u32 visible_pid(struct task_struct *task)
{
	return visible_tid(task->group_leader);
}

INLINE bool is_wanted_name(u64 first, u64 second)
{
	const volatile u64 *wanted = (const volatile u64 *)config.name;

	return first == wanted[0] && second == wanted[1];
}

INLINE bool in_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = task->cgroups->dfl_cgrp;

	for (int depth = 0; depth < MAX_CGROUP_DEPTH; depth++) {
		if (cgroup->kn->id == config.cgroup_id)
			return true;
		if (!cgroup->self.parent)
			break;
		cgroup = cgroup->self.parent->cgroup;
	}
	return false;
}

INLINE bool in_tree(struct task_struct *task)
{
	struct member *member = is_marked(task) ? lookup_by_address(&members, task->signal) : NULL;

	return member && !(member->held && member->held_exec_id == task->self_exec_id);
}

INLINE void join_tree(struct task_struct *task)
{
	struct control *shared = get_control();
	void *process = task->signal;
	struct member member = { .held_exec_id = task->self_exec_id, .pid = visible_pid(task) };

	member.held = member.pid == config.held_pid;
	set_mark(task, true);
	if (!map_lookup(&members, &process) && map_update(&members, &process, &member, UPDATE_ANY))
		COUNT(untracked, 1);
	if (shared)
		__sync_fetch_and_add(&shared->joined, 1);
}

INLINE bool runs_wanted_binary(struct task_struct *task)
{
	struct control *shared = get_control();
	struct inode *inode = program_inode(task);
	struct super_block *disk = FOLLOW(inode, i_sb);
	u64 number = file_number(FOLLOW(disk, s_dev), FOLLOW(inode, i_ino), FOLLOW(inode, i_generation));

	for (u32 i = 0; shared && i < MAX_BINARIES && i < config.binary_count; i++)
		if (shared->binaries[i] == number || shared->binaries[i] == (u64)inode)
			return inode;
	return false;
}

/* The filters that a thread can stop matching. */
INLINE bool matches_filters(struct task_struct *task)
{
	struct task_struct *leader = task->group_leader;

	if (config.filters & FILTER_NAME && !is_wanted_name(name_word(leader, 0), name_word(leader, 1)))
		return false;
	if (config.filters & FILTER_BINARY && !runs_wanted_binary(task))
		return false;
	return !(config.filters & FILTER_CGROUP) || in_cgroup(task);
}

INLINE bool is_xprof(struct task_struct *task)
{
	struct control *shared = get_control();

	return !shared || (u32)task->tgid == shared->own_tgid;
}

/* False only if the task neither has an entry nor is due one. */
INLINE bool may_be_target(struct task_struct *task)
{
	return is_marked(task) || (!(config.filters & FILTER_TREE) && task->pid && matches_filters(task));
}

INLINE bool is_target(struct task_struct *task)
{
	if (!task->pid || (config.filters & FILTER_TREE && !in_tree(task)) || !matches_filters(task))
		return false;
	return !is_xprof(task) && !task->exit_state;
}
