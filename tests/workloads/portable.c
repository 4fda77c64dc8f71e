/*
 * What every backend must see, on Linux and on FreeBSD: portable MODE. It keeps frame pointers, and
 * waits in system calls of its own, since a C library without them would break the chain.
 */
#include "queued.h"
#include "states.h"
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#ifdef __FreeBSD__
#include <sys/event.h>
#else
#include <sys/epoll.h>
#endif

#define HOLD (200 * MS)

/* A stub without a frame hides its caller, which is this one rather than one that a test looks for. */
FRAME long call(long number, long a, long b, long c, long d)
{
	return syscall(number, a, b, c, d, 0L);
}

FRAME struct bracket doze(long long ns)
{
	struct timespec length = as_timespec(ns);
	struct bracket slept = before_sleep(ns);

	call(SYS_nanosleep, (long)&length, 0, 0, 0);
	return after_sleep(slept);
}

/*
 * DTrace names frames as it prints them, so the process must outlive the print that is under way
 * and the next. Emulated on a busy machine, one takes 2 s.
 */
INLINE void linger(void)
{
	const char *backend = getenv("XPROF_TEST_BACKEND");
	int is_slow = getenv("XPROF_GUEST") && backend && !strcmp(backend, "dtrace");

	tell_naps("linger", doze((is_slow ? 6000 : 1500) * MS));
}

FRAME void *hang(void *unused)
{
	doze(3600000 * MS);
	return unused;
}

/* Defines a function that sleeps, and tells how long under its own name. */
#define SLEEPER(name, ns) \
	FRAME void name(void) { tell_naps(#name, doze(ns)); }

SLEEPER(short_rest, 20 * MS)
SLEEPER(long_rest, 400 * MS)
SLEEPER(sleep_once, 400 * MS)
SLEEPER(lies_inside, HOLD)

FRAME long long heavy_work(void)
{
	return spin(60 * MS);
}

FRAME long long light_work(void)
{
	return spin(20 * MS);
}

FRAME void *worker(void *unused)
{
	long long start = now();
	struct bracket heavy = { 0, 0 }, light = { 0, 0 };

	for (int round = 0; round < 10; round++) {
		add_work(&heavy, heavy_work);
		add_work(&light, light_work);
		short_rest();
	}
	long_rest();
	tell_bracket("heavy_work", heavy);
	tell_bracket("light_work", light);
	tell("stretches", stretches);
	tell_least("life", now() - start);
	return unused;
}

static void mixed(void)
{
	live(worker);
	linger();
}

/* It starts at the test's word, and outlives the trace. */
static void rounds(void)
{
	await_go();
	live(worker);
	tell("done", 1);
	hang(NULL);
}

static void states(void)
{
	await_go();
	sleep_once();
	wait_for_vfork();
	stop_itself();
	share_one_cpu();
	tell("done", 1);
	hang(NULL);
}

static int early[2];

FRAME void *began_before(void *unused)
{
	char byte;

	call(SYS_read, early[0], (long)&byte, 1, 0);
	tell_most("began_before_end", unix_now());
	return unused;
}

FRAME void *ends_after(void *unused)
{
	tell_least("ends_after_start", unix_now());
	return hang(unused);
}

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, forgotten = PTHREAD_MUTEX_INITIALIZER;

WAITER(never_let_in, pthread_mutex_lock(&forgotten))

/* One wait for each way of lying across a window that opens before `go`. */
static void edges(void)
{
	MUST(pipe(early) == 0);
	pthread_mutex_lock(&forgotten);
	start_thread(never_let_in);
	start_thread(began_before);
	await_asleep(getpid());
	await_go();
	lies_inside();
	tell_least("began_before_end", unix_now());
	MUST(write(early[1], "", 1) == 1);
	start_last_wait(ends_after);
	hang(NULL);
}

static sem_t tickets;
static int set, latch[2];

/* PostgreSQL's names for its way to a heavyweight lock, and to a lightweight one. */
FRAME void WaitLatch(void)
{
#ifdef __FreeBSD__
	struct kevent event;

	EV_SET(&event, latch[0], EVFILT_READ, EV_ADD, 0, 0, NULL);
	MUST(kevent(kqueue(), &event, 1, &event, 1, &(struct timespec){ 0, HOLD }) == 0);
#else
	struct epoll_event event;

	call(SYS_epoll_pwait, epoll_create(1), (long)&event, 1, HOLD / MS);
#endif
}

FRAME void ProcSleep(void)
{
	WaitLatch();
}

WAITER(XactLockTableWait, ProcSleep())
WAITER(LWLockAcquire, call(SYS_semop, set, (long)&(struct sembuf){ 0, -1, 0 }, 1, 0))
WAITER(wait_for_client, WaitLatch())
WAITER(wait_mutex, pthread_mutex_lock(&ledger); pthread_mutex_unlock(&ledger))
WAITER(wait_semaphore, sem_wait(&tickets))
WAITER(wait_sysv, call(SYS_semop, set, (long)&(struct sembuf){ 0, -1, 0 }, 1, 0))

FRAME void release_sysv(void)
{
	call(SYS_semop, set, (long)&(struct sembuf){ 0, 1, 0 }, 1, 0);
}

FRAME void *wait_mutex_for_good(void *unused)
{
	tell_least("ends_after_start", unix_now());
	pthread_mutex_lock(&ledger);
	return unused;
}

/* The last wait is still open when the test ends the trace. */
static void locks(void)
{
	MUST(pipe(latch) == 0 && (set = semget(IPC_PRIVATE, 1, 0600)) >= 0);
	sem_init(&tickets, 0, 0);
	pthread_mutex_lock(&forgotten);
	start_thread(never_let_in);
	await_asleep(getpid());
	await_go();
	pthread_mutex_lock(&ledger);
	AGAINST(wait_mutex, HOLD, pthread_mutex_unlock(&ledger));
	AGAINST(wait_semaphore, HOLD, sem_post(&tickets));
	AGAINST(wait_sysv, HOLD, release_sysv());
	AGAINST(LWLockAcquire, HOLD, release_sysv());
	TIMING_OUT(XactLockTableWait, HOLD);
	TIMING_OUT(wait_for_client, HOLD);
	tell("set", set);
	tell("tickets", (long)&tickets);
	semctl(set, 0, IPC_RMID);
	pthread_mutex_lock(&ledger);
	start_last_wait(wait_mutex_for_good);
	hang(NULL);
}

FRAME void take(int listener)
{
	MUST(call(SYS_accept, listener, 0, 0, 0) >= 0);
}

/* Returns when the connection joined the queue. */
static struct bracket connect_to(int listener)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);

	MUST(getsockname(listener, (void *)&address, &size) == 0);

	int client = socket(address.ss_family, SOCK_STREAM, 0);
	long long start = now();

	MUST(connect(client, (void *)&address, size) == 0);
	return (struct bracket){ start, await_queued(client, start) };
}

static int listen_on(const void *address, socklen_t size)
{
	int listener = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);

	MUST(bind(listener, address, size) == 0 && listen(listener, 16) == 0);
	return listener;
}

/* One connection from before the trace, three at once, and one that is left waiting. */
FRAME void serve(int listener, const char *name, const char *left)
{
	struct bracket queued[3];

	take(listener);
	for (int i = 0; i < 3; i++)
		queued[i] = connect_to(listener);
	for (int i = 0; i < 3; i++) {
		doze(HOLD / 2);

		long long asked = now();

		take(listener);
		tell_bracket(name, between(queued[i], (struct bracket){ asked, now() }));
	}
	MOMENT(left, connect_to(listener));
}

static int on_idle;

FRAME void *accept_from_before(void *unused)
{
	take(on_idle);
	return unused;
}

static void queues(void)
{
	struct sockaddr_un idle = { .sun_family = AF_UNIX, .sun_path = "idle.sock" };
	struct sockaddr_un local = { .sun_family = AF_UNIX, .sun_path = "portable.sock" };
	struct sockaddr_in inet = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(inet);
	int on_unix = listen_on(&local, sizeof(local)), on_tcp = listen_on(&inet, size);

	MUST(getsockname(on_tcp, (void *)&inet, &size) == 0);
	tell("port", ntohs(inet.sin_port));
	connect_to(on_unix);
	connect_to(on_tcp);
	on_idle = listen_on(&idle, sizeof(idle));
	start_thread(accept_from_before);
	await_asleep(getpid());
	await_go();
	connect_to(on_idle);
	serve(on_unix, "unix", "unix_left");
	serve(on_tcp, "tcp", "tcp_left");
	doze(HOLD);
	MOMENT("tcp_closed", close(on_tcp));
	doze(HOLD);
	tell("done", 1);
	hang(NULL);
}

#define STEP (50 * MS)

FRAME void timed_call(int depth)
{
	doze(STEP);
	if (depth)
		timed_call(depth - 1);
}

FRAME void call_twice(void)
{
	long long start = now();

	timed_call(1);
	timed_call(7);
	tell_bracket("call_twice", (struct bracket){ (2 + 8) * STEP, now() - start });
}

static void calls(void)
{
	await_go();
	call_twice();
	linger();
}

/* Its child outlives it. */
static void family(void)
{
	await_go();
	if (!fork()) {
		doze(HOLD);
		sleep_once();
		linger();
	}
}

static void once(void)
{
	sleep_once();
	linger();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "mixed", mixed },   { "states", states }, { "edges", edges },	  { "locks", locks },
		{ "queues", queues }, { "calls", calls },   { "family", family }, { "once", once },
		{ "rounds", rounds }, { 0 },
	};

	return run_mode(modes, argc, argv);
}
