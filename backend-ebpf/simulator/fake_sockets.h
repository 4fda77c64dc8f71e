/* Sockets, written from their facts in the same way as tasks. */
#pragma once

#define LOOPBACK 0x0100007f
#define UNIX_PATH "/simulated"

/* A sock, and all that may point to it. The sock comes first, so it has the same address. */
struct fake_socket {
	union {
		struct sock sock;
		struct tcp_sock tcp;
		struct unix_sock local;
	};
	struct socket_alloc allocation;
	struct file file;
	/* What stands for a connection in a TCP queue, and in a unix queue. */
	struct request_sock request;
	struct sk_buff packet;
	struct unix_address address;
	char address_bytes[FAMILY_BYTES + sizeof(UNIX_PATH)];
};

/* The twin of SocketFacts in src/ffi.rs. */
struct socket_facts {
	struct fake_socket *listener; /* of a connection */
	struct fake_socket *peer;
	struct fake_socket *next; /* in the queue. For a listener, the first */
	u64 state;
	u64 port; /* zero for a unix socket */
	u64 inode_number;
	u64 depth;
	u64 backlog;
	u64 established_us;
	bool has_file;
};

const u64 SOCKET_BYTES = sizeof(struct fake_socket);
const u64 SOCKET_OFFSET = OFFSET(fake_socket, allocation.socket);
const u64 FILE_OFFSET = OFFSET(fake_socket, file);
const u64 PACKET_OFFSET = OFFSET(fake_socket, packet);

static void set_tcp(struct fake_socket *fake, struct fake_socket *listener, const struct socket_facts *facts)
{
	struct request_sock *next = facts->next ? &facts->next->request : NULL;
	/* A fresh clone still has its listener's copy of this list: see cloned_from. */
	struct fake_socket *list_owner = facts->state == TCP_LISTEN ? listener : fake;

	fake->sock.__sk_common.skc_family = AF_INET;
	fake->sock.__sk_common.skc_rcv_saddr = LOOPBACK;
	fake->sock.sk_protocol = IPPROTO_TCP;
	fake->sock.sk_ack_backlog = facts->depth;
	fake->tcp.inet_conn.icsk_inet.inet_sport = __builtin_bswap16(facts->port);
	fake->tcp.inet_conn.icsk_accept_queue.rskq_accept_head = fake == listener ? next : NULL;
	fake->tcp.tsorted_sent_queue.next = &list_owner->tcp.tsorted_sent_queue;
	fake->tcp.rcvq_space.time = facts->established_us;
	fake->request = (struct request_sock){ next, &fake->sock };
}

static void set_unix(struct fake_socket *fake, struct fake_socket *listener, const struct socket_facts *facts)
{
	/* The list is a circle through its head. */
	struct sk_buff *next = facts->next ? &facts->next->packet : (void *)&listener->sock.sk_receive_queue;

	fake->sock.__sk_common.skc_family = AF_UNIX;
	if (fake == listener)
		fake->sock.sk_receive_queue = (struct sk_buff_head){ next, facts->depth };
	fake->local.addr = &listener->address;
	fake->local.peer = (struct sock *)facts->peer;
	fake->local.listener = facts->has_file ? NULL : (struct sock *)facts->listener;
	fake->packet = (struct sk_buff){ next, &fake->sock, 0 };
	fake->address.len = sizeof(fake->address_bytes);
	__builtin_memcpy(fake->address_bytes + FAMILY_BYTES, UNIX_PATH, sizeof(UNIX_PATH));
}

void set_socket(struct fake_socket *fake, const struct socket_facts *facts)
{
	struct socket *socket = &fake->allocation.socket;

	*socket = (struct socket){ &fake->file, &fake->sock };
	fake->allocation.vfs_inode.i_ino = facts->inode_number;
	fake->file.private_data = socket;
	fake->sock.__sk_common.skc_state = facts->state;
	fake->sock.sk_socket = facts->has_file ? socket : NULL;
	fake->sock.sk_type = SOCK_STREAM;
	fake->sock.sk_max_ack_backlog = facts->backlog;
	(facts->port ? set_tcp : set_unix)(fake, facts->listener ?: fake, facts);
}
