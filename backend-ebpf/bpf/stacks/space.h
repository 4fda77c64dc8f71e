/* Address spaces. Rules and stack ids are keyed by a space's id, so giving it a new id
 * forgets all of them at once. That has to happen before an address can mean other code. */
#pragma once
#include "accounting/maps.h"

INLINE u64 new_space_id(void)
{
	return mix(mix(0, new_id()), MIX_FACTOR);
}

/* Less code means that some was unmapped. More code is harmless, except in a forked
 * child, whose parent or siblings may map something else at the same place. */
INLINE void follow_code_size(struct space *space, struct task_struct *task)
{
	u64 pages = FOLLOW(task->mm, exec_vm);

	if (pages == space->code_pages)
		return;
	if (pages < space->code_pages || space->borrowed) {
		space->id = new_space_id();
		space->borrowed = false;
	}
	space->code_pages = pages;
	space->version = mix(space->version, pages);
}

INLINE u32 code_epoch(u32 pid)
{
	struct control *shared = get_control();

	return shared ? shared->code_epochs[pid % CODE_EPOCHS] : 0;
}

/* If the map is full, each call gives a new id: every stack is then copied, and right. */
INLINE u64 current_space(struct task_struct *task, u32 pid, u64 *version)
{
	void *process = task->signal;
	struct space *space = map_lookup(&spaces, &process);
	u32 epoch = code_epoch(pid);

	if (space && space->exec_id == task->self_exec_id) {
		follow_code_size(space, task);
		if (space->epoch != epoch) {
			space->id = new_space_id();
			space->epoch = epoch;
			space->borrowed = false;
		}
		*version = space->version;
		return space->id;
	}

	struct space fresh = {
		.id = new_space_id(),
		.exec_id = task->self_exec_id,
		.code_pages = FOLLOW(task->mm, exec_vm),
		.epoch = epoch,
	};

	*version = fresh.version = fresh.id;
	map_update(&spaces, &process, &fresh, UPDATE_ANY);
	return fresh.id;
}

/* Lets a forked child use what was taught for its parent. Without room it learns anew. */
INLINE void inherit_space(struct task_struct *parent, u32 parent_pid, struct task_struct *child,
			  u32 child_pid)
{
	void *process = child->signal;
	struct space borrowed = {
		.exec_id = child->self_exec_id,
		.code_pages = FOLLOW(child->mm, exec_vm),
		.epoch = code_epoch(child_pid),
		.borrowed = true,
	};

	borrowed.id = current_space(parent, parent_pid, &borrowed.version);
	map_update(&spaces, &process, &borrowed, UPDATE_ANY);
}
