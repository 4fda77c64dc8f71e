/* What a wait is for, told from the system call that the thread is in. As the wait ends, more may be
 * known: which file ended a poll, and which process is at the far end. */
#pragma once
#include "kernel/arch.h"
#include "objects/kernel_frames.h"
#include "scheduling/titles.h"
#include "scheduling/wakeups.h"

#define KNOWN_FILES 4096
#define CURRENT_FOLDER -100
#define POLLED_BY_EPOLL 1
/* After a wait this long, an object that was merged gets a name of its own. */
#define SLOW_NS 20000000

/* `check` is the file's stamp XOR the id, so a half-written entry matches nothing. */
struct known_file {
	u64 check;
	u64 id;
};

DEFINE_MAP(known_files, MAP_ARRAY, 0, KNOWN_FILES, u32, struct known_file);

/* Spares most waits the work of name_file. A snapshot voids these entries along with the trails. */
INLINE u64 object_of_file(struct scratch *s, u64 file, u32 use)
{
	struct control *shared = get_control();
	u64 inode = WORD_OF(file, file, f_inode);

	if (!shared || !inode)
		return 0;

	u64 stamp = mix(mix(file ^ shared->trail_epoch, inode + (use & USE_SENDS)), WORD_OF(inode, inode, i_ino));
	u32 index = stamp % KNOWN_FILES;
	struct known_file *known = map_lookup(&known_files, &index);

	if (!known)
		return 0;

	u64 id = READ_ONCE(known->id);

	/* A file's number is soon used again, unlike that of a pipe or a socket. */
	if (kind_of_object(id) == OBJECT_FILE)
		id = (known->check ^ id) == stamp + (u32)WORD_OF(inode, inode, i_generation) ? id : 0;
	else
		id = (known->check ^ id) == stamp ? id : 0;
	if (id && !(use & USE_IS_SLOW))
		return id;
	id = name_file(s, file, use);
	if (kind_of_object(id) == OBJECT_FILE)
		stamp += (u32)WORD_OF(inode, inode, i_generation);
	/* A unix socket may be about to connect. An id without room for its record has to be sent again. */
	if (id != OBJECT_UNIX && (id < OBJECT_KINDS || was_seen(id)))
		*known = (struct known_file){ stamp ^ id, id };
	return id;
}

static long hash_path_byte(u64 index, struct scratch **context)
{
	struct scratch *s = *context;
	u64 at = index % FILE_NAME_LIMIT;
	u8 byte = ((u8 *)s->object_text)[at];

	s->path.text_hash = mix(s->path.text_hash + 1, byte);
	if (byte == '/') {
		s->path.folder_hash = s->path.text_hash;
		s->path.folder_bytes = at + 1;
	}
	return LOOP_GO_ON;
}

/* The path at `text` in the running thread's memory, from the descriptor `folder`. */
GLOBAL u64 name_given_path(struct scratch *s, s32 folder, u64 text)
{
	struct task_struct *task = current_task();
	struct scratch *context = s;
	long bytes = s ? read_user_string(s->object_text, FILE_NAME_LIMIT, text) : 0;

	if (!s || bytes <= 0)
		return 0;
	begin_object(s, 0);
	s->object.text_bytes = bytes;
	if ((u8)s->object_text[0] == '/')
		s->path = start_of_walk(as_number(task->fs) + OFFSET(fs_struct, root));
	else if (folder == CURRENT_FOLDER)
		s->path = start_of_walk(as_number(task->fs) + OFFSET(fs_struct, pwd));
	else
		s->path = start_of_walk(open_file(task, folder) + OFFSET(file, f_path));
	loop(bytes, hash_path_byte, &context, 0);
	return s->path.dentry ? name_path(s, OBJECT_FILE, 0) : 0;
}

INLINE u64 object_of_polled(struct scratch *s, u64 polled, u32 use)
{
	s->polls.last_sends = false;

	u64 file = polled & POLLED_BY_EPOLL ? epolled_file(polled - POLLED_BY_EPOLL) : polled_file(s, polled);

	return (file ? name_file(s, file, use | (s->polls.last_sends ? USE_SENDS : 0)) : 0) ?: OBJECT_POLL;
}

/* For a thread that is leaving its CPU or is off it. `sp` is an address low on its kernel stack. */
INLINE u64 describe_object(struct scratch *s, struct task_struct *task, struct thread *thread, u64 *registers, void *sp, bool is_own)
{
	struct entry entry = entry_from(registers);
	enum call_class class = class_of(entry.call);
	u64 first = entry.arguments[0];

	if (thread->key.state == STATE_RUNNABLE || thread->key.state == STATE_STOPPED || !has_user_stack(task))
		return 0;
	if (has_descriptor(class))
		return object_of_file(s, open_file(task, first), class == CALL_WRITES ? USE_SENDS : 0);
	if (class == CALL_EPOLLS) {
		thread->polled = open_file(task, first) + POLLED_BY_EPOLL;
		return OBJECT_POLL;
	}
	/* With neither descriptors nor a timeout it waits for a signal. That is how arm64 makes `pause`. */
	if (entry.call == CALL_PPOLL && !entry.arguments[1] && !entry.arguments[2])
		return 0;
	if (class == CALL_POLLS) {
		thread->polled = poll_table_of(s, as_number(task), as_number(sp), as_number(registers));
		return thread->polled ? object_of_polled(s, thread->polled, 0) : OBJECT_TIMER;
	}
	if (is_own && (class == CALL_PATH || class == CALL_PATH_AT))
		return name_given_path(s, class == CALL_PATH ? CURRENT_FOLDER : (s32)first, class == CALL_PATH ? first : entry.arguments[1]);
	/* In any other state the struct may be left from an earlier fault. */
	if (entry.call == CALL_NONE && thread->key.state == STATE_IO)
		return name_file(s, faulted_file(s, as_number(task->mm), as_number(registers)), 0);
	return class == CALL_NAPS ? OBJECT_TIMER : class == CALL_REAPS ? OBJECT_CHILD : 0;
}

/* Whether only the waker can tell what is at the object's far end. */
INLINE bool needs_peer(u64 id)
{
	return kind_of_object(id) == OBJECT_PIPE || id == OBJECT_CHILD || id == OBJECT_UNIX;
}

INLINE void await_object(struct thread *thread, u64 id)
{
	thread->key.object = id;
	if (needs_peer(id))
		ask_for_hook(HOOK_WAKING);
}

/* The running task is waking `task`. A signal comes from anyone, except that a child sends one as it ends. */
INLINE void note_peer(struct task_struct *task, struct thread *thread)
{
	struct task_struct *waker = current_task(), *leader = waker->group_leader;
	bool is_child = waker->flags & PF_EXITING && waker->real_parent->tgid == task->tgid;
	bool wants_child = kind_of_object(thread->key.object) == OBJECT_CHILD;

	if (!waker->pid || (wants_child ? !is_child : has_signal(task)))
		return;
	thread->peer = (struct peer){ { name_word(leader, 0), name_word(leader, 1) }, .is_own = waker->tgid == task->tgid };
	if (wants_child) {
		thread->peer.title = title_hash(waker);
		thread->peer.start_time = leader->start_time;
		thread->peer.pid = visible_pid(waker);
	}
}

INLINE u64 peer_id(u64 base, struct peer *peer)
{
	return object_id(mix(mix(base + peer->is_own * OBJECT_KINDS, peer->name[0]), peer->name[1] ^ peer->title), kind_of_object(base));
}

/* Children with the same command line are one object. Beyond the quota, so are those of one name. */
GLOBAL u64 name_peer(struct scratch *s, struct thread *thread, u64 base)
{
	if (!s || !thread)
		return 0;

	struct peer *peer = &thread->peer;

	if (peer->title && !admit(peer_id(base, peer), OBJECT_CHILD, peer->name[0], false))
		peer->title = peer->pid = 0;
	begin_object(s, 0);
	s->object.base = base;
	s->object.peer = *peer;
	return announce_object(s, peer_id(base, peer));
}

/* Names the object of a poll, or of a slow wait for a descriptor, once more. */
GLOBAL u64 review_object(struct scratch *s, struct thread *thread, u64 file, u32 use)
{
	if (!s || !thread)
		return 0;
	return thread->polled ? object_of_polled(s, thread->polled, use) : object_of_file(s, file, use);
}

/* For a thread that is about to return to its CPU, and so is still in its call. */
INLINE void settle_object(struct scratch *s, struct task_struct *task, struct thread *thread)
{
	u64 id = thread->key.object;
	u32 use = thread->woken_at - thread->since >= SLOW_NS ? USE_IS_SLOW : 0;

	if (thread->polled) {
		id = review_object(s, thread, 0, use);
	} else if (id & OBJECT_MERGED && use) {
		struct entry entry = arch_entry(task);
		enum call_class class = class_of(entry.call);

		if (has_descriptor(class))
			id = review_object(s, thread, open_file(task, entry.arguments[0]), use | (class == CALL_WRITES ? USE_SENDS : 0)) ?: id;
	}
	if (thread->peer.name[0] && needs_peer(id)) {
		u64 known = peer_id(id, &thread->peer);

		id = was_seen(known) ? known : name_peer(s, thread, id);
	}
	await_object(thread, id);
}
