/* Two CPUs get the packet that completes a handshake at the same moment. Each clones the listener,
 * and one throws its clone away. It needs a network namespace of its own, for its raw socket. */
#include "truth.h"
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define CONNECTIONS 2000

static struct sockaddr_in address = { .sin_family = AF_INET };
static union {
	struct tcphdr header;
	unsigned short words[sizeof(struct tcphdr) / 2 + 1];
} packet;
static _Atomic int released, sent;

static void set_option(int fd, int option, int value)
{
	MUST(setsockopt(fd, IPPROTO_TCP, option, &value, sizeof(value)) == 0);
}

static unsigned next_number(int fd, int queue)
{
	unsigned number;
	socklen_t bytes = sizeof(number);

	set_option(fd, TCP_REPAIR_QUEUE, queue);
	MUST(getsockopt(fd, IPPROTO_TCP, TCP_QUEUE_SEQ, &number, &bytes) == 0);
	return htonl(number);
}

/* The first two bytes of data that `client` would send. */
static void write_packet(int client)
{
	struct sockaddr_in own;
	socklen_t bytes = sizeof(own);
	unsigned sum = 2 * (htons(0x7f00) + htons(1)) + htons(IPPROTO_TCP) + htons(sizeof(packet));

	getsockname(client, (struct sockaddr *)&own, &bytes);
	set_option(client, TCP_REPAIR, 1);
	packet.header = (struct tcphdr){ .source = own.sin_port, .dest = address.sin_port, .doff = 5, .ack = 1, .window = 0xffff };
	packet.header.seq = next_number(client, TCP_SEND_QUEUE);
	packet.header.ack_seq = next_number(client, TCP_RECV_QUEUE);
	for (size_t i = 0; i < sizeof(packet) / 2; i++)
		sum += packet.words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	packet.header.check = ~(sum + (sum >> 16));
}

static void send_packet(int raw)
{
	MUST(sendto(raw, &packet, sizeof(packet), 0, (struct sockaddr *)&address, sizeof(address)) > 0);
}

static void *twin(void *unused)
{
	for (int raw = socket(AF_INET, SOCK_RAW, IPPROTO_TCP); sent < CONNECTIONS; sent++) {
		while (released == sent)
			;
		send_packet(raw);
	}
	return unused;
}

int main(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0), raw = socket(AF_INET, SOCK_RAW, IPPROTO_TCP);
	socklen_t bytes = sizeof(address);

	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	set_option(listener, TCP_DEFER_ACCEPT, 60);
	MUST(!bind(listener, (struct sockaddr *)&address, bytes) && !listen(listener, 64));
	getsockname(listener, (struct sockaddr *)&address, &bytes);
	start_thread(twin);
	for (int i = 0; i < CONNECTIONS; i++) {
		int client = socket(AF_INET, SOCK_STREAM, 0);

		MUST(connect(client, (struct sockaddr *)&address, bytes) == 0);
		write_packet(client);
		released++;
		send_packet(raw);
		while (sent < released)
			;
		close(accept(listener, NULL, NULL));
		close(client);
	}
	tell("accepts", CONNECTIONS);
}
