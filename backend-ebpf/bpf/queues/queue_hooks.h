/* Where connections are seen to come and go. TCP's arrivals have a tracepoint. The rest is seen
 * from kernel functions where BPF may attach to those, and otherwise from system calls. */
#pragma once
#include "queues/queue_walks.h"
#include "queues/unix_connect.h"

#define IORING_OP_ACCEPT 13

BEGIN_KERNEL_TYPES

struct io_kiocb {
	struct file *file;
	u8 opcode;
};

struct io_uring_cqe {
	s32 res;
};

END_KERNEL_TYPES

/* A connection is cloned from its listener just before it joins the queue: at the last packet of
 * the handshake, with TCP_DEFER_ACCEPT at its first data, and with Fast Open at its SYN. */
SEC("tp_btf/inet_sock_set_state")
int xprof_tcp_state(u64 *args)
{
	int from = args[1], to = args[2];
	/* Of two CPUs that finish the same handshake, one throws its clone away. */
	bool is_discarded = from == TCP_SYN_RECV && to == TCP_CLOSE;

	if (from != TCP_LISTEN && to != TCP_FIN_WAIT1 && to != TCP_LAST_ACK && !is_discarded)
		return 0;

	u64 sock = as_number((void *)args[0]);

	if (is_discarded) {
		struct arrival unused = {};

		take_arrival(sock, &unused, monotonic_ns());
	} else if (from != TCP_LISTEN) {
		if (map_lookup(&arrivals, &sock))
			forget_arrival(sock, monotonic_ns());
	} else if (watched_socket(sock) == sock) {
		u64 listener = cloned_from(sock);

		if (to == TCP_SYN_RECV)
			return WORK(note_arrival(sock, listener, listener, monotonic_ns()));
		if (to == TCP_CLOSE)
			close_tcp_listener(sock, monotonic_ns());
	}
	return 0;
}

/* A unix listener that closes drops the empty packets that stand for its queued connections. */
SEC("tp_btf/kfree_skb")
int xprof_dropped(u64 *args)
{
	struct sk_buff *packet = (void *)args[0];

	if (packet->len)
		return 0;

	u64 connection = WORD_OF(as_number(packet), sk_buff, sk);

	if (!is_unix(connection) || is_grafted(connection))
		return 0;

	struct arrival arrival = {};
	u64 now = monotonic_ns();

	if (!take_arrival(connection, &arrival, now))
		return 0;

	struct listener *listener = listener_with_id(arrival.queue, arrival.listener);
	struct thread *closer = listener ? NULL : own_entry(now);
	struct scratch *s = arrival.queue == queue_of(connection) ? claim_scratch() : NULL;

	if (!s)
		return 0;
	if (listener) {
		book_never_accepted(s, listener->id, listener->owner, arrival.since, now);
	} else if (closer) {
		u64 id = new_id();

		announce_listener(s, connection, id);
		book_never_accepted(s, id, closer->key.thread, arrival.since, now);
	}
	release_scratch(s);
	return 0;
}

/* ---- From kernel functions. A call that is already blocked would miss an exit probe, so
 * accepts and arrivals are taken from functions that run after the wait. ---- */

INLINE u64 sock_of(u64 *args, int index)
{
	return WORD_OF(as_number((void *)args[index]), socket, sk);
}

INLINE s32 result_of(u64 *args)
{
	u64 result = 0;

	function_result(args, &result);
	return result;
}

SEC("fentry/security_sock_graft")
int xprof_graft(u64 *args)
{
	u64 connection = watched_socket(as_number((void *)args[0]));

	return connection ? WORK(note_accept(connection)) : 0;
}

SEC("fexit/security_unix_stream_connect")
int xprof_unix_arrival(u64 *args)
{
	u64 listener = as_number((void *)args[1]);

	if (result_of(args) != 0)
		return 0;
	return WORK(note_arrival(as_number((void *)args[2]), queue_of(listener), listener, monotonic_ns()));
}

SEC("fexit/unix_listen")
int xprof_unix_listen(u64 *args)
{
	return note_listening(watched_socket(sock_of(args, 0))), 0;
}

SEC("fexit/inet_csk_listen_start")
int xprof_tcp_listen(u64 *args)
{
	return note_listening(watched_socket(as_number((void *)args[0]))), 0;
}

SEC("fentry/unix_stream_connect")
int xprof_connecting(u64 *args)
{
	return WORK(begin_connect(sock_of(args, 0)));
}

SEC("fexit/unix_stream_connect")
int xprof_connected(u64 *args)
{
	return WORK(end_connect(sock_of(args, 0), result_of(args), as_number((void *)args[1]), args[2]));
}

/* ---- From system calls: by a tracepoint for each, or by the two that all calls pass. ---- */

INLINE int enter_call(void)
{
	struct entry entry = arch_entry(current_task());
	u64 sock = entry.call == CALL_CONNECT ? socket_at(entry.arguments[0]) : 0;

	if (is_unix(sock))
		begin_connect(sock);
	return 0;
}

INLINE int leave_call(void)
{
	struct entry entry = arch_entry(current_task());

	if (entry.call == CALL_CONNECT) {
		u64 sock = socket_at(entry.arguments[0]);

		if (is_unix(sock))
			end_connect(sock, entry.result, entry.arguments[1], entry.arguments[2]);
	} else if (entry.call == CALL_LISTEN) {
		note_listening(socket_at(entry.arguments[0]));
	} else if (entry.result >= 0) {
		u64 connection = socket_at(entry.result);

		if (connection)
			note_accept(connection);
	}
	return 0;
}

SEC("tracepoint")
int xprof_call_in(void *context)
{
	COUNT(entries, 1);
	return WORK(enter_call());
}

SEC("tracepoint")
int xprof_call_out(void *context)
{
	COUNT(entries, 1);
	return WORK(leave_call());
}

SEC("tp_btf/sys_enter")
int xprof_any_call_in(u64 *args)
{
	COUNT(entries, 1);
	return (s32)args[1] == CALL_CONNECT ? WORK(enter_call()) : 0;
}

SEC("tp_btf/sys_exit")
int xprof_any_call_out(u64 *args)
{
	s32 call = arch_call_number((u64 *)args[0]);
	bool is_watched = call == CALL_ACCEPT || call == CALL_ACCEPT4 || call == CALL_LISTEN ||
			  (call == CALL_CONNECT && watches(WATCH_UNIX_QUEUES));

	COUNT(entries, 1);
	return is_watched ? WORK(leave_call()) : 0;
}

/* A multishot request's completions come without it. If the result of one is the descriptor of a
 * connection that is still noted as queued, it is that of an accept. */
INLINE int complete_request(u64 request, s32 result)
{
	if (result < 0 || (request && (u8)WORD_OF(request, io_kiocb, opcode) != IORING_OP_ACCEPT))
		return 0;

	u64 connection = socket_at(result);

	return connection ? WORK(note_accept(connection)) : 0;
}

SEC("tp_btf/io_uring_complete")
int xprof_completion(u64 *args)
{
	return complete_request(args[1], WORD_OF(as_number((void *)args[2]), io_uring_cqe, res));
}

/* Older kernels pass the parts of the completion one by one. */
SEC("tp_btf/io_uring_complete")
int xprof_old_completion(u64 *args)
{
	return complete_request(args[1], args[3]);
}
