/* Waits at one call site for different things. Each is told under the name of its object. */
#include "asleep.h"
#include <arpa/inet.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#define SLOW_MS 200
#define QUICK_MS 50

static char block[1 << 20];
static char **arguments;

/* Tells the time for which `call` was off the CPU. */
#define TIMED(name, call)                                              \
	do {                                                           \
		long long start = now(), cpu = cpu_time();             \
		call;                                                  \
		tell(name, now() - start - (cpu_time() - cpu));        \
	} while (0)

static int listen_on_loopback(struct sockaddr_in *address)
{
	socklen_t length = sizeof(*address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	*address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	MUST(!bind(listener, (void *)address, length) && !listen(listener, 16) && !getsockname(listener, (void *)address, &length));
	return listener;
}

/* A process that answers each byte after `ms`. With `is_listener` it first accepts a connection. */
static void start_peer(const char *name, int from, int to, int is_listener, int ms)
{
	char byte;

	if (fork())
		return;
	prctl(PR_SET_PDEATHSIG, 9), prctl(PR_SET_NAME, name);
	if (is_listener)
		from = to = accept(from, NULL, NULL);
	while (read(from, &byte, 1) == 1)
		idle_for(ms * MS), MUST(write(to, &byte, 1) == 1);
	_exit(0);
}

static int connect_to_peer(const char *name, int ms)
{
	struct sockaddr_in address;
	int listener = listen_on_loopback(&address), client = socket(AF_INET, SOCK_STREAM, 0);

	start_peer("peer", listener, 0, 1, ms);
	MUST(connect(client, (void *)&address, sizeof(address)) == 0);
	tell(name, ntohs(address.sin_port));
	return client;
}

FRAME void ask(int to, int from)
{
	char byte = 0;

	MUST(write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1);
}

FRAME void ask_by_poll(int asked, int other)
{
	struct pollfd both[] = { { other, POLLIN, 0 }, { asked, POLLIN, 0 } };

	MUST(write(asked, "", 1) == 1 && poll(both, 2, -1) == 1 && read(asked, block, 1) == 1);
}

FRAME void ask_by_epoll(int asked, int other)
{
	struct epoll_event event = { .events = EPOLLIN };
	int both = epoll_create1(0);

	MUST(!epoll_ctl(both, EPOLL_CTL_ADD, other, &event) && !epoll_ctl(both, EPOLL_CTL_ADD, asked, &event));
	MUST(write(asked, "", 1) == 1 && epoll_wait(both, &event, 1, -1) == 1 && read(asked, block, 1) == 1);
}

FRAME void run_helper(const char *seconds)
{
	if (!fork())
		execlp("sleep", "sleep", seconds, NULL), _exit(1);
	wait(NULL);
}

static void peers(void)
{
	struct sockaddr_un path = { AF_UNIX, "service" };
	int slow = connect_to_peer("slow port", SLOW_MS), quick = connect_to_peer("quick port", QUICK_MS);
	int there[2], back[2], service = socket(AF_UNIX, SOCK_STREAM, 0), local = socket(AF_UNIX, SOCK_STREAM, 0);

	MUST(!pipe(there) && !pipe(back) && !bind(service, (void *)&path, sizeof(path)) && !listen(service, 1));
	start_peer("filter", there[0], back[1], 0, SLOW_MS);
	start_peer("service", service, 0, 1, SLOW_MS);
	MUST(connect(local, (void *)&path, sizeof(path)) == 0);
	for (int i = 0; i < 2; i++) {
		int asked = i ? slow : quick, other = i ? quick : slow;

		TIMED(i ? "slow" : "quick", (ask(asked, asked), ask_by_poll(asked, other), ask_by_epoll(asked, other)));
		TIMED(i ? "slow child" : "quick child", run_helper(i ? "0.4" : "0.2"));
	}
	TIMED("pipe", ask(there[1], back[0]));
	TIMED("unix", ask(local, local));
	TIMED("timer", idle_for(SLOW_MS * MS));
}

FRAME void save(int file, int megabytes)
{
	for (int written = 1; written <= megabytes; written++)
		MUST(write(file, block, sizeof(block)) > 0 && (written % 20 || fsync(file) == 0));
}

/* The thread's CPU clock leaves out the time that interrupts and a hypervisor take from it, which is much
 * beside a short wait for a disk. perf's task clock includes that time, and also the switches themselves. */
static void time_saving(const char *name, int file, int megabytes)
{
	struct perf_event_attr task_clock = { PERF_TYPE_SOFTWARE, sizeof(task_clock), .config = PERF_COUNT_SW_TASK_CLOCK };
	int counter = syscall(SYS_perf_event_open, &task_clock, 0, -1, -1, 0);
	long long before, after;

	MUST(read(counter, &before, sizeof(before)) > 0);

	long long start = now(), cpu = cpu_time();

	save(file, megabytes);
	cpu = cpu_time() - cpu;

	long long passed = now() - start;

	MUST(read(counter, &after, sizeof(after)) > 0 && close(counter) == 0);
	tell_bracket(name, (struct bracket){ passed - (after - before), passed - cpu });
}

FRAME void touch_pages(volatile char *pages)
{
	for (size_t at = 0; at < 4 * sizeof(block); at += 4096)
		(void)pages[at];
}

/* In the folder that is given. */
static void files(void)
{
	MUST(chdir(arguments[2]) == 0);

	int small = open("small", O_CREAT | O_RDWR, 0600), journal = open("journal", O_CREAT | O_RDWR, 0600);
	char *pages = mmap(NULL, 4 * sizeof(block), PROT_READ, MAP_SHARED, small, 0);

	time_saving("small", small, 20);
	time_saving("journal", journal, 60);
	MUST(!posix_fadvise(small, 0, 0, POSIX_FADV_DONTNEED) && !madvise(pages, 4 * sizeof(block), MADV_RANDOM));
	touch_pages(pages);
}

FRAME void *greet(void *argument)
{
	for (int client; (client = accept((long)argument, NULL, NULL)) >= 0; close(client))
		MUST(read(client, block, 1) == 1 && write(client, "", 1) == 1);
	return NULL;
}

/* So many connections, and then as many FIFOs, which are files whose waits need no disk. */
static void many(void)
{
	struct sockaddr_in address;
	struct linger abruptly = { 1, 0 };
	pthread_t server;
	char name[32];

	MUST(!pthread_create(&server, NULL, greet, (void *)(long)listen_on_loopback(&address)) && !mkdir("spool", 0700));
	tell("port", ntohs(address.sin_port));
	for (int i = 0; i < atoi(arguments[2]); i++) {
		int client = socket(AF_INET, SOCK_STREAM, 0);

		MUST(!connect(client, (void *)&address, sizeof(address)) && !setsockopt(client, SOL_SOCKET, SO_LINGER, &abruptly, sizeof(abruptly)));
		sched_yield(), ask(client, client), close(client);
		snprintf(name, sizeof(name), "spool/%d", i);
		MUST(mkfifo(name, 0600) == 0);

		struct pollfd fifo = { open(name, O_RDWR), POLLIN, 0 };

		ppoll(&fifo, 1, &(struct timespec){ 0, 1000 }, NULL), close(fifo.fd), unlink(name);
	}
}

static pthread_mutex_t guard;
static pthread_cond_t news;
static sem_t jobs;
static int database;

#define THREAD(name, call)             \
	FRAME void *name(void *unused) \
	{                              \
		call;                  \
		return unused;         \
	}

THREAD(idle_pool, pthread_mutex_lock(&guard); pthread_cond_wait(&news, &guard))
THREAD(idle_counter, sem_wait(&jobs))
THREAD(idle_acceptor, accept(listen_on_loopback(&(struct sockaddr_in){}), NULL, NULL))
THREAD(idle_loop, epoll_wait(epoll_create1(0), &(struct epoll_event){}, 1, -1))
THREAD(request_in_read, ask(database, database))
THREAD(request_in_poll, poll(&(struct pollfd){ database, POLLIN, 0 }, 1, -1))

static void idlers(void)
{
	void *(*bodies[])(void *) = { idle_pool, idle_counter, idle_acceptor, idle_loop, request_in_read, request_in_poll };

	database = connect_to_peer("port", 3600000);
	for (size_t i = 0; i < sizeof(bodies) / sizeof(*bodies); i++)
		start_thread(bodies[i]);
	await_asleep(getpid());
	tell("stuck", getpid());
	pause();
}

int main(int argc, char **argv)
{
	const struct mode modes[] = { { "peers", peers }, { "files", files }, { "many", many }, { "idlers", idlers }, {} };

	arguments = argv;
	return run_mode(modes, argc, argv);
}
