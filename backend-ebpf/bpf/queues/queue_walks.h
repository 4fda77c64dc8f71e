/* Walks over whole queues: when a listener is first seen, when it closes, and after the window. */
#pragma once
#include "queues/queue.h"

/* After an exec, listeners are looked for among this many descriptors. */
#define INHERITED_FDS 1024

/* Notes a connection that the hooks have missed, or that is older than they are or than what is known
 * of its listener. It may be accepted at any moment. */
INLINE void note_old_arrival(u64 connection, struct queue_walk *walk)
{
	u64 queue = queue_of(walk->listener_sock);
	struct arrival *arrival = map_lookup(&arrivals, &connection), unused = {};
	struct listener *listener = listener_with_id(queue, walk->id);

	if (arrival && listener && !arrival->listener) {
		arrival->queue = queue;
		arrival->listener = walk->id;
		count_in(listener, arrival->since);
	}
	if (arrival)
		return;

	u64 since = 0;

	if (within_window(0, walk->now)) {
		since = listener && !listener->emptied ? established_at(connection) : 0;
		if (!since)
			return;
	}
	note_arrival(connection, queue, walk->listener_sock, since);
	if (is_grafted(connection))
		take_arrival(connection, &unused, since);
}

static long visit_connection(u32 index, struct scratch **context)
{
	struct scratch *s = *context;
	struct queue_walk *walk = &s->queue_walk;
	u64 listener = walk->listener_sock, node = walk->node;
	bool in_unix = is_unix(listener);
	u64 connection = in_unix ? WORD_OF(node, sk_buff, sk) : WORD_OF(node, request_sock, sk);
	struct arrival arrival = {};

	/* The queue is not locked, so a node may be gone. */
	if (!connection || node == listener + OFFSET(sock, sk_receive_queue) ||
	    (in_unix ? queue_of(connection) != queue_of(listener) : port_of(connection) != port_of(listener)))
		return LOOP_STOP;
	walk->node = in_unix ? WORD_OF(node, sk_buff, next) : WORD_OF(node, request_sock, dl_next);
	if (!walk->is_last)
		note_old_arrival(connection, walk);
	else if (take_arrival(connection, &arrival, walk->now) && walk->id)
		book_never_accepted(s, walk->id, walk->owner, arrival.since, walk->now);
	return LOOP_GO_ON;
}

/* The last walk reports the queued connections as never accepted. Others note them. */
GLOBAL long walk_queue(struct scratch *s, u64 sock, u64 now, u64 is_last)
{
	struct listener *listener = live_listener(queue_of(sock));
	struct scratch *context = s;

	if (!s)
		return 0;
	s->queue_walk = (struct queue_walk){ .listener_sock = sock, .now = now, .is_last = is_last };
	if (listener) {
		s->queue_walk.id = listener->id;
		s->queue_walk.owner = listener->owner;
		announce_listener(s, sock, listener->id);
	}
	s->queue_walk.node = is_unix(sock) ? WORD_OF(sock, sock, sk_receive_queue.next) :
					     WORD_OF(sock, inet_connection_sock, icsk_accept_queue.rskq_accept_head);
	loop(MAX_ARRIVALS, visit_connection, &context, 0);
	return 0;
}

/* The running thread holds `sock`, which may be a listener. */
GLOBAL long note_listening(u64 sock)
{
	u64 now = monotonic_ns();
	struct thread *thread = state_of(sock) == TCP_LISTEN ? own_entry(now) : NULL;
	struct scratch *s = thread ? claim_scratch() : NULL;

	if (!s)
		return 0;

	u64 id = adopt_listener(s, sock, thread->key.thread);

	walk_queue(s, sock, now, false);
	hold_listener(current_task(), queue_of(sock), id, false);
	release_scratch(s);
	return 0;
}

static long visit_descriptor(u32 fd, void *unused)
{
	u64 sock = socket_at(fd);

	if (sock)
		note_listening(sock);
	return LOOP_GO_ON;
}

/* A program may be started with its listeners open, as by socket activation. */
SEC("tp_btf/sched_process_exec")
int xprof_inherit(u64 *args)
{
	struct task_struct *task = current_task();
	struct fdtable *table = FOLLOW(task->files, fdt);
	u32 count = FOLLOW(table, max_fds);

	if (is_target(task))
		loop(count < INHERITED_FDS ? count : INHERITED_FDS, visit_descriptor, NULL, 0);
	return 0;
}

INLINE void close_tcp_listener(u64 sock, u64 now)
{
	note_listening(sock);

	struct scratch *s = within_window(0, now) ? claim_scratch() : NULL;

	if (s) {
		walk_queue(s, sock, now, true);
		release_scratch(s);
	}
}

/* Runs over all open files, before the window and after it. */
SEC("iter/task_file")
int xprof_listeners(struct bpf_iter__task_file *context)
{
	struct task_struct *task = context->task;
	struct file *file = context->file;
	struct scratch *s = sweep_scratch();
	u64 sock = task && file ? socket_of_file(as_number(file)) : 0;

	if (!task || !s || !sock || state_of(sock) != TCP_LISTEN)
		return 0;

	u64 now = monotonic_ns();

	if (is_target(task) && visible_tid(task)) {
		struct listener *known = live_listener(queue_of(sock));

		if (!known)
			describe(task, &s->found, now);
		hold_listener(task, queue_of(sock), known ? known->id : adopt_listener(s, sock, s->found.key.thread), false);
	}

	struct listener *listener = live_listener(queue_of(sock));
	bool is_after = within_window(0, now);

	if (!is_after || (listener && !listener->emptied))
		walk_queue(s, sock, now, false);
	if (is_after && listener) {
		listener->emptied = true;
		walk_queue(s, sock, now, true);
	}
	seq_write(context->meta->seq, &now, 1);
	return 0;
}

/* Charges the stretches that are open at the window's end. */
SEC("iter/task")
int xprof_last_charges(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread *thread = task ? thread_of(task) : NULL;

	if (task && thread)
		charge(sweep_scratch(), task, thread, closing_time());
	return 0;
}
