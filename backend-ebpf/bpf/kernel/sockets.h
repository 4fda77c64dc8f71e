/* Reading sockets. Their addresses are plain numbers here, so one that has been freed does no harm. */
#pragma once
#include "accounting/maps.h"

#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_SEQPACKET 5
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262
/* Unix sockets use these too. */
enum { TCP_ESTABLISHED = 1, TCP_SYN_RECV = 3, TCP_FIN_WAIT1 = 4, TCP_CLOSE = 7, TCP_LAST_ACK = 9, TCP_LISTEN = 10 };

BEGIN_KERNEL_TYPES

struct in6_addr {};
struct sockaddr_un {};

struct sk_buff {
	struct sk_buff *next;
	struct sock *sk;
	unsigned int len;
};

struct sk_buff_head {
	struct sk_buff *next;
	u32 qlen;
};

struct sock_common {
	u32 skc_daddr;
	u32 skc_rcv_saddr;
	u16 skc_dport;
	unsigned short skc_family;
	unsigned char skc_state;
	struct in6_addr skc_v6_daddr;
	struct in6_addr skc_v6_rcv_saddr;
};

typedef struct {
	int counter;
} atomic_t;

struct sock {
	struct sock_common __sk_common;
	struct sk_buff_head sk_receive_queue;
	struct socket *sk_socket;
	atomic_t sk_drops;
	u32 sk_ack_backlog;
	u32 sk_max_ack_backlog;
	u16 sk_protocol;
	u16 sk_type;
	u8 sk_shutdown;
};

struct socket {
	struct file *file;
	struct sock *sk;
};

/* As in the kernel, a struct that extends another begins with it. The simulator needs that. */
struct socket_alloc {
	struct socket socket;
	struct inode vfs_inode;
};

struct inet_sock {
	struct sock sk;
	u16 inet_sport;
};

struct request_sock {
	struct request_sock *dl_next;
	struct sock *sk;
};

struct request_sock_queue {
	struct request_sock *rskq_accept_head;
};

struct inet_connection_sock {
	struct inet_sock icsk_inet;
	struct request_sock_queue icsk_accept_queue;
};

struct tcp_sock {
	struct inet_connection_sock inet_conn;
	struct list_head tsorted_sent_queue;
	struct {
		u64 time;
	} rcvq_space;
};

struct mptcp_sock {
	struct inet_connection_sock sk;
	struct sock *first;
};

typedef struct refcount_struct {
	atomic_t refs;
} refcount_t;

struct unix_address {
	refcount_t refcnt;
	int len;
	struct sockaddr_un name[0];
};

struct unix_sock {
	struct sock sk;
	struct unix_address *addr;
	struct path path;
	struct sock *peer;
	struct sock *listener;
};

END_KERNEL_TYPES

/* The family comes first in a socket address. */
#define FAMILY_BYTES 2

INLINE u16 family_of(u64 sock)
{
	return WORD_OF(sock, sock, __sk_common.skc_family);
}

INLINE u8 state_of(u64 sock)
{
	return WORD_OF(sock, sock, __sk_common.skc_state);
}

INLINE bool is_unix(u64 sock)
{
	return watches(WATCH_UNIX_QUEUES) && family_of(sock) == AF_UNIX;
}

INLINE u16 port_of(u64 sock)
{
	return __builtin_bswap16(WORD_OF(sock, inet_sock, inet_sport));
}

/* Only the accept gives a connection its `struct socket`. */
INLINE bool is_grafted(u64 sock)
{
	return WORD_OF(sock, sock, sk_socket);
}

/* Tells a socket from a later one at the same address. */
INLINE u64 inode_number_of(u64 sock)
{
	return WORD_OF(WORD_OF(sock, sock, sk_socket), socket_alloc, vfs_inode.i_ino);
}

/* The socket that takes part in queueing, or zero if `sock` is of no kind that is asked for.
 * For multipath TCP, which Go listens with, that is its first subflow. */
GLOBAL u64 watched_socket(u64 sock)
{
	u16 family = family_of(sock), type = WORD_OF(sock, sock, sk_type), protocol = WORD_OF(sock, sock, sk_protocol);

	if (family == AF_UNIX)
		return watches(WATCH_UNIX_QUEUES) && (type == SOCK_STREAM || type == SOCK_SEQPACKET) ? sock : 0;
	if (!watches(WATCH_TCP_QUEUES) || (family != AF_INET && family != AF_INET6) || type != SOCK_STREAM)
		return 0;
	if (TYPE_HAS(mptcp_sock, first) && protocol == IPPROTO_MPTCP)
		sock = WORD_OF(sock, mptcp_sock, first);
	else if (protocol != IPPROTO_TCP)
		return 0;
	return !config.port || port_of(sock) == config.port ? sock : 0;
}

INLINE u64 socket_of_file(u64 file)
{
	u64 socket = WORD_OF(file, file, private_data);

	return socket && WORD_OF(socket, socket, file) == file ? watched_socket(WORD_OF(socket, socket, sk)) : 0;
}

INLINE u64 socket_at(u32 fd)
{
	return socket_of_file(open_file(current_task(), fd));
}

/* The key of a listener's queue. A unix listener shares its address with its connections, which
 * before Linux 6.10 is all that leads from one of them to it. */
INLINE u64 queue_of(u64 listener)
{
	return is_unix(listener) ? WORD_OF(listener, unix_sock, addr) : listener;
}

/* The listener of a TCP connection that has just been cloned from it, or zero. An empty list's head
 * points at itself, so for a moment its copy points into the listener. */
INLINE u64 cloned_from(u64 sock)
{
	u64 listener = WORD_OF(sock, tcp_sock, tsorted_sent_queue.next) - OFFSET(tcp_sock, tsorted_sent_queue);

	return listener != sock && state_of(listener) == TCP_LISTEN && port_of(listener) == port_of(sock) ? listener : 0;
}

/* When a TCP connection joined its queue, or zero. The kernel starts to measure the reader's pace then,
 * in microseconds of the probes' clock, and only a read changes the stamp. */
INLINE u64 established_at(u64 sock)
{
	return TYPE_HAS(tcp_sock, rcvq_space.time) && !is_unix(sock) ? WORD_OF(sock, tcp_sock, rcvq_space.time) * 1000 : 0;
}

INLINE void read_queue_state(u64 listener, struct queue_state *state)
{
	if (state_of(listener) != TCP_LISTEN)
		return;
	state->is_known = true;
	state->backlog = WORD_OF(listener, sock, sk_max_ack_backlog);
	if (is_unix(listener)) {
		state->depth = WORD_OF(listener, sock, sk_receive_queue.qlen);
	} else {
		state->depth = WORD_OF(listener, sock, sk_ack_backlog);
		state->drops = WORD_OF(listener, sock, sk_drops);
	}
}

INLINE void read_address(u64 sock, struct listener_record *record)
{
	record->family = family_of(sock);
	if (is_unix(sock)) {
		u64 address = WORD_OF(sock, unix_sock, addr);
		u64 bytes = (u32)WORD_OF(address, unix_address, len) - FAMILY_BYTES;
		u64 dentry = WORD_OF(sock, unix_sock, path.dentry);

		PIN(bytes);
		if (bytes <= ADDRESS_BYTES)
			read_kernel(record->address, bytes, (void *)(address + OFFSET(unix_address, name) + FAMILY_BYTES));
		record->file_inode = WORD_OF(WORD_OF(dentry, dentry, d_inode), inode, i_ino);
		record->file_device = (u32)WORD_OF(WORD_OF(dentry, dentry, d_sb), super_block, s_dev);
		return;
	}
	record->port = port_of(sock);
	if (TYPE_HAS(sock, __sk_common.skc_v6_rcv_saddr) && record->family == AF_INET6)
		read_kernel(record->address, 16, (void *)(sock + OFFSET(sock, __sk_common.skc_v6_rcv_saddr)));
	else
		read_kernel(record->address, 4, (void *)(sock + OFFSET(sock, __sk_common.skc_rcv_saddr)));
}
