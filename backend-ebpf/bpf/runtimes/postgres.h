/* PostgreSQL. A backend keeps its wait event and its query in two exported variables, so reading
 * them at a switch needs no uprobe. User space recognises the executable and says where they are. */
#pragma once
#include "locks/cause.h"

INLINE u64 inode_stamp(struct inode *inode)
{
	return mix(FOLLOW(inode, i_ino), FOLLOW(inode, i_size) << 32);
}

INLINE struct server *server_of(struct task_struct *task)
{
	struct control *shared = get_control();

	if (!shared || !shared->servers_known || !has_user_stack(task))
		return NULL;

	struct inode *inode = program_inode(task);
	struct server *server = lookup_by_address(&servers, inode);

	return server && server->stamp == inode_stamp(inode) ? server : NULL;
}

INLINE void note_server(struct scratch *s, struct task_struct *task)
{
	s->cause.scope = s->cause.pid;
	s->cause.server = (u64)program_inode(task);
	s->cause.code_start = FOLLOW(task->mm, start_code);
}

/* The kinds of heavyweight locks whose tags begin with a database and a relation: relation, extend, page and tuple. */
#define RELATION_TAGS 0x1b
/* In every version, an LWLock with a lower number is the only one of its name. */
#define SINGLE_LWLOCKS 48

/* The address of the heavyweight lock that the running backend waits for, or zero. */
INLINE u64 awaited_lock(struct scratch *s, struct server *server)
{
	bool waits = s->cause.wait_event >> EVENT_CLASS_SHIFT == EVENT_CLASS_LOCK && server->backend;

	return waits ? user_word(user_word(s->cause.code_start + server->backend) + server->awaited_lock) : 0;
}

/* Notes the relation that is locked, and gives the key of the lock's history, or zero. The place of its code tells
 * a server from others. `history_key` in inspector/owners.rs is the twin for heavyweight locks. */
INLINE u64 read_server_lock(struct scratch *s, struct server *server)
{
	u64 lock = awaited_lock(s, server);
	u16 number = s->cause.wait_event;

	if (lock && number < 8 && RELATION_TAGS >> number & 1)
		s->cause.object = user_word(lock);
	if (lock)
		return hashed_id(mix(s->cause.code_start, lock)) | HISTORY_OF_SERVER;
	if (s->cause.wait_event >> EVENT_CLASS_SHIFT == EVENT_CLASS_LWLOCK && number < SINGLE_LWLOCKS)
		return hashed_id(mix(s->cause.code_start, number)) & ~HISTORY_OF_SERVER;
	return 0;
}

INLINE void read_wait_event(struct scratch *s, struct task_struct *task, struct server *server)
{
	note_server(s, task);
	if (server->wait_event)
		read_user(&s->cause.wait_event, sizeof(u32), user_word(s->cause.code_start + server->wait_event));
}

INLINE bool waits_for_server_lock(struct scratch *s)
{
	u32 class = s->cause.wait_event >> EVENT_CLASS_SHIFT;

	return class == EVENT_CLASS_LWLOCK || class == EVENT_CLASS_LOCK;
}

/* Between statements the query is empty. */
INLINE void read_query(struct scratch *s, struct task_struct *task)
{
	struct server *server = watches(WATCH_QUERIES) ? server_of(task) : NULL;

	if (!server || !server->query)
		return;

	u64 text = user_word(FOLLOW(task->mm, start_code) + server->query);
	long bytes = 1;

	s->cause.server = (u64)program_inode(task);
	s->query[0] = 0;
	if (text)
		bytes = read_user_string(s->query, QUERY_BYTES, text);
	s->cause.query_bytes = bytes > 0 ? bytes : 0;
}

/* The cause that says what the running thread of a server does. */
INLINE u64 own_server_state(struct scratch *s, struct task_struct *task, struct thread *thread, struct server *server, u64 now)
{
	begin_cause(s, thread, now);
	read_wait_event(s, task, server);
	thread->history = read_server_lock(s, server);
	read_query(s, task);
	return identify_cause(s);
}
