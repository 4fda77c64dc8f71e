/* Servers whose connections wait to be accepted: `queues MODE SOCKET-KIND`. A client sends the
 * times between which it joined the queue, so that the server can tell each `latency`. */
#include "queued.h"
#include "ring.h"
#include "work.h"
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#define BURSTS 4
#define BURST 8
#define WORKERS 4
#define INHERITED_FD 20
#define IPPROTO_MULTIPATH 262

static const char *kind;
static union {
	struct sockaddr any;
	struct sockaddr_un local;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
} address;
static socklen_t address_bytes = sizeof(struct sockaddr_un);
static int listener;
/* A pipe on which a server says that it is ready for the next burst, if it does. */
static int pace[2];

static int is(const char *name)
{
	return !strcmp(kind, name);
}

static void choose_address(void)
{
	if (is("tcp") || is("mptcp")) {
		address.v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	} else if (is("tcp6")) {
		address.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_addr = in6addr_loopback };
	} else {
		char *name = address.local.sun_path + is("abstract");

		address.any.sa_family = AF_UNIX;
		sprintf(name, "xprof-%d.sock", getpid());
		address_bytes = name + strlen(name) - (char *)&address;
	}
}

static int new_socket(int flags)
{
	int type = is("seqpacket") ? SOCK_SEQPACKET : SOCK_STREAM;
	int fd = socket(address.any.sa_family, type | flags, is("mptcp") ? IPPROTO_MULTIPATH : 0);

	MUST(fd >= 0);
	return fd;
}

static void set_option(int fd, int level, int option, int value)
{
	MUST(setsockopt(fd, level, option, &value, sizeof(value)) == 0);
}

static void bind_and_listen(int fd, int backlog)
{
	listener = fd;
	MUST(bind(listener, &address.any, address_bytes) == 0 && listen(listener, backlog) == 0);
	if (address.any.sa_family != AF_UNIX) {
		MUST(getsockname(listener, &address.any, &address_bytes) == 0);
		tell("port", ntohs(address.v4.sin_port));
	}
}

static void open_shop(int backlog)
{
	bind_and_listen(new_socket(0), backlog);
	await_go();
}

static int connected(void)
{
	int fd = new_socket(0);

	MUST(connect(fd, &address.any, address_bytes) == 0);
	return fd;
}

static void send_arrival(int fd, long long since)
{
	send_time(fd, await_queued(fd, since));
}

/* The client has closed before the server accepts. */
static void visit(void)
{
	long long start = now();
	int fd = connected();

	send_arrival(fd, start);
	close(fd);
}

static pid_t in_child(void (*body)(void))
{
	pid_t child = fork();

	if (!child) {
		body();
		_exit(0);
	}
	return child;
}

static void await_children(void)
{
	int status;

	while (wait(&status) > 0)
		MUST(status == 0);
}

static void send_bursts(void)
{
	close(listener);
	for (int burst = 0; burst < BURSTS; burst++) {
		char byte;

		MUST(!pace[0] || !burst || read(pace[0], &byte, 1) == 1);
		idle_for(pace[0] ? 20 * MS : 200 * MS);
		for (int i = 0; i < BURST; i++)
			visit();
	}
}

/* For --blame: a time throughout which a connection was `queued`, or a worker was `handling` another. */
static void tell_period(const char *name, long long from, long long until)
{
	dprintf(STDOUT_FILENO, "%s from %lld\n%s until %lld\n", name, from, name, until);
}

/* The next connection can have joined the queue no sooner than this. */
static long long room_since;
static int tells_periods = 1;

static void receive(int fd, struct bracket accepted)
{
	struct bracket arrived;

	MUST(read(fd, &arrived.least, sizeof(long long)) > 0 && read(fd, &arrived.most, sizeof(long long)) > 0);
	if (arrived.least < room_since)
		arrived.least = room_since;
	tell_bracket("latency", between(arrived, accepted));
	if (tells_periods)
		tell_period("queued", arrived.most, accepted.least);
	close(fd);
}

/* Accepts by way of `call`. Gives whether there was a connection. */
#define TAKE_BY(call)                                                      \
	({                                                                 \
		long long asked = now();                                   \
		int taken = call;                                          \
		if (taken >= 0)                                            \
			receive(taken, (struct bracket){ asked, now() });  \
		taken >= 0;                                                \
	})

FRAME void take(void)
{
	MUST(TAKE_BY(accept(listener, NULL, NULL)));
}

INLINE void handle_asleep(long long ns)
{
	long long until = now() + ns, slept = nap(ns).least;

	tell_period("handling", until - slept, until);
}

FRAME void slow_handler(void)
{
	handle_asleep(20 * MS);
}

FRAME void busy_handler(void)
{
	long long start = now();

	spin(20 * MS);
	tell_period("handling", start, now());
}

/* It takes longer than all the handlers, but nothing is queued meanwhile. */
FRAME void housekeeping(void)
{
	idle_for(100 * MS);
}

FRAME void *bystander(void *unused)
{
	for (;;)
		idle_for(5 * MS);
	return unused;
}

FRAME void serve(void (*handler)(void))
{
	MUST(pipe(pace) == 0);
	start_thread(bystander);
	in_child(send_bursts);
	for (int burst = 0; burst < BURSTS; burst++) {
		for (int i = 0; i < BURST; i++)
			take(), handler();
		housekeeping();
		MUST(write(pace[1], "", 1) == 1);
	}
	await_children();
}

static void slow(void)
{
	open_shop(64);
	serve(slow_handler);
}

static void busy(void)
{
	open_shop(64);
	serve(busy_handler);
}

/* The listener is made only once the trace is running. */
static void late(void)
{
	await_go();
	bind_and_listen(new_socket(0), 64);
	serve(slow_handler);
}

FRAME void work(void)
{
	for (int i = 0; i < BURSTS * BURST / WORKERS; i++)
		take(), slow_handler(), slow_handler(), slow_handler(), slow_handler();
}

/* The workers are already blocked in accept as the trace starts. */
static void prefork(void)
{
	bind_and_listen(new_socket(0), 64);
	for (int i = 0; i < WORKERS; i++)
		await_asleep(in_child(work));
	await_go();
	in_child(send_bursts);
	await_children();
}

static void (*own_handler)(void);

FRAME void work_until_quiet(void)
{
	struct timeval patience = { .tv_sec = 2 };

	setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	while (TAKE_BY(accept4(listener, NULL, NULL, SOCK_CLOEXEC)))
		own_handler();
}

FRAME void quick_handler(void)
{
}

FRAME void slower_handler(void)
{
	slow_handler(), slow_handler(), slow_handler();
}

/* Each worker has a socket of its own, and one of them is slow. */
static void reuseport(void)
{
	await_go();
	for (int i = 0; i < 2; i++) {
		int fd = new_socket(0);

		set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
		bind_and_listen(fd, 64);
		own_handler = i ? slower_handler : quick_handler;
		tells_periods = own_handler == slower_handler;
		in_child(work_until_quiet);
	}
	in_child(send_bursts);
	await_children();
}

static void polling(void)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int poller = epoll_create1(0);

	bind_and_listen(new_socket(SOCK_NONBLOCK), 64);
	epoll_ctl(poller, EPOLL_CTL_ADD, listener, &event);
	await_go();
	in_child(send_bursts);
	for (int count = 0; count < BURSTS * BURST;) {
		epoll_wait(poller, &event, 1, -1);
		for (; TAKE_BY(accept4(listener, NULL, NULL, 0)); count++)
			slow_handler();
	}
	await_children();
}

static void through_ring(struct io_uring_sqe request)
{
	open_shop(64);
	open_ring();
	request.opcode = IORING_OP_ACCEPT;
	request.fd = listener;
	for (int i = 0; i < BURST; i++)
		visit();
	idle_for(200 * MS);

	struct bracket accepted[BURST];
	int fds[BURST];

	for (int i = 0; i < BURST; i++) {
		int is_asked = i && request.ioprio;

		accepted[i].least = is_asked ? accepted[0].least : now();
		MUST((fds[i] = run_ring(is_asked ? NULL : &request)) >= 0);
		accepted[i].most = now();
	}
	for (int i = 0; i < BURST && !request.file_index; i++)
		receive(fds[i], accepted[i]);
}

static void ring_single(void)
{
	through_ring((struct io_uring_sqe){});
}

static void ring_multishot(void)
{
	through_ring((struct io_uring_sqe){ .ioprio = IORING_ACCEPT_MULTISHOT });
}

/* The connections get no descriptors. */
static void ring_direct(void)
{
	through_ring((struct io_uring_sqe){ .file_index = 1 });
}

/* A backlog of 2 holds 3. Two more clients wait for room, which is not time in the queue. */
static void full(void)
{
	open_shop(2);
	for (int i = 0; i < 3; i++)
		visit();
	for (int i = 0; i < 2; i++)
		await_asleep(in_child(visit));
	for (int i = 0; i < 4 && address.any.sa_family == AF_UNIX; i++)
		MUST(connect(new_socket(SOCK_NONBLOCK), &address.any, address_bytes) && errno == EAGAIN);

	long long asked[5];

	for (int i = 0; i < 5; i++) {
		idle_for(300 * MS);
		asked[i] = now();
		room_since = i < 3 ? 0 : asked[i - 3];
		take();
	}
	await_children();
}

/* The connection becomes acceptable only with its data. */
static void deferred(void)
{
	open_shop(64);
	set_option(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, 5);

	int fd = connected();

	idle_for(300 * MS);
	send_arrival(fd, now());
	idle_for(300 * MS);
	take();
}

/* The kernel keeps a reset connection in the queue. */
static void reset(void)
{
	struct linger abruptly = { .l_onoff = 1 };

	open_shop(64);

	long long start = now();
	int fd = connected();
	struct bracket arrived = { start, await_queued(fd, start) };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &abruptly, sizeof(abruptly));
	close(fd);
	idle_for(300 * MS);
	start = now();
	MUST(accept(listener, NULL, NULL) >= 0);
	tell_bracket("latency", between(arrived, (struct bracket){ start, now() }));
}

FRAME void hang(void)
{
	pause();
}

/* Of three connections older than the trace, one is accepted. Then a fourth comes. */
static void edges(void)
{
	bind_and_listen(new_socket(0), 64);
	for (int i = 0; i < 3; i++)
		visit();
	await_go();
	idle_for(100 * MS);
	MOMENT("accepted", MUST(accept(listener, NULL, NULL) >= 0));
	MOMENT("arrived", visit());
	idle_for(100 * MS);
	tell("done", 1);
	hang();
}

/* It stops with three connections queued. Then it accepts one, and leaves the others. */
static void halting(void)
{
	open_shop(64);
	MOMENT("arrived", (visit(), visit(), visit()));
	await_go();
	idle_for(300 * MS);
	take();
	await_go();
	idle_for(300 * MS);
	MOMENT("closed", close(listener));
}

static void stuck(void)
{
	bind_and_listen(new_socket(0), 64);
	visit();
	tell("ready", getpid());
	hang();
}

/* Ten listeners follow each other, most likely at one place in the kernel's memory. */
static void closing(void)
{
	await_go();
	for (int round = 0; round < 10; round++) {
		bind_and_listen(new_socket(0), 64);

		struct bracket arrived = { .least = now() }, closed;

		visit(), visit();
		arrived.most = now();
		idle_for(50 * MS);
		closed.least = now();
		close(listener);
		closed.most = now();
		for (int i = 0; i < 2; i++)
			tell_bracket("latency", between(arrived, closed));
		unlink(address.local.sun_path);
		idle_for(30 * MS);
	}
}

/* As with socket activation, another program starts with the listener, and a connection is queued. */
static void activated(void)
{
	open_shop(64);
	visit();
	MUST(dup2(listener, INHERITED_FD) == INHERITED_FD);
	execl("./activated", "activated", "heir", kind, NULL);
}

FRAME void slow_start(void)
{
	handle_asleep(500 * MS);
}

static void heir(void)
{
	listener = INHERITED_FD;
	slow_start();
	take();
}

/* It gets the listener too late for any hook, and closes it without accepting. */
static void renamed(void)
{
	open_shop(64);
	visit();
	prctl(PR_SET_NAME, getenv("NEW_NAME"));
	idle_for(300 * MS);
	close(listener);
}

static void accept_one(void)
{
	take(), slow_handler();
}

/* For most of the wait there is no worker. */
static void respawn(void)
{
	open_shop(64);
	visit(), visit();
	tell("unattended", 2 * nap(600 * MS).least);
	for (int i = 0; i < 2; i++)
		in_child(accept_one), await_children();
}

/* Ten connects are refused, and then the backlog grows. */
static void grown(void)
{
	open_shop(0);
	visit();
	for (int i = 0; i < 10; i++)
		MUST(connect(new_socket(SOCK_NONBLOCK), &address.any, address_bytes) && errno == EAGAIN);
	listen(listener, 64);
}

static void call_in(void)
{
	close(connected());
	close(accept(listener, NULL, NULL));
}

/* More connections than the buffer holds. */
static void flood(void)
{
	open_shop(64);
	for (int i = 0; i < 150000; i++)
		call_in();
}

static void time_turns(void (*turn)(void), int turns)
{
	open_shop(64);

	long long start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (int i = 0; i < turns; i++)
		turn();
	tell("cpu", clock_ns(CLOCK_THREAD_CPUTIME_ID) - start);
	tell("turns", turns);
	tell("accepts", turn == call_in ? turns : 0);
	tell("done", 0);
	hang();
}

static void ask_for_parent(void)
{
	getppid();
}

static void calls(void)
{
	time_turns(ask_for_parent, 1000000);
}

static void churn(void)
{
	time_turns(call_in, 10000);
}

int main(int argc, char **argv)
{
	const struct mode modes[] = {
		{ "slow", slow },	    { "busy", busy },
		{ "late", late },	    { "prefork", prefork },
		{ "reuseport", reuseport }, { "polling", polling },
		{ "ring", ring_single },    { "multishot", ring_multishot },
		{ "direct", ring_direct },  { "full", full },
		{ "deferred", deferred },   { "reset", reset },
		{ "edges", edges },	    { "stuck", stuck },
		{ "closing", closing },	    { "activated", activated },
		{ "flood", flood },	    { "calls", calls },
		{ "churn", churn },	    { "heir", heir },
		{ "renamed", renamed },	    { "respawn", respawn },
		{ "grown", grown },	    { "halting", halting },
		{},
	};

	MUST(argc == 3);
	kind = argv[2];
	choose_address();
	return run_mode(modes, argc, argv);
}
