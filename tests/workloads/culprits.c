/* Threads that are kept waiting, each by a planted cause. The modes that get stuck say `stuck` once they are. */
#include "asleep.h"
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define INNOCENTS 8

static pthread_mutex_t accounts, audit;
static pthread_rwlock_t catalogue;
static pthread_barrier_t all_hold;
static volatile int is_over;

/* For a mode's main thread, which is no part of the trouble. */
static void watch_for_ever(void)
{
	await_asleep(getpid());
	tell("stuck", getpid());
	pause();
}

FRAME void *innocent(void *unused)
{
	while (!is_over) {
		pthread_mutex_lock(&accounts);
		pthread_mutex_unlock(&accounts);
		idle_for(MS);
	}
	return unused;
}

FRAME void slow_holder(void)
{
	pthread_mutex_lock(&accounts);
	idle_for(200 * MS);
	pthread_mutex_unlock(&accounts);
}

static void convoy(void)
{
	pthread_t threads[INNOCENTS];

	for (int i = 0; i < INNOCENTS; i++)
		threads[i] = start_thread(innocent);
	for (int round = 0; round < 5; round++)
		slow_holder(), idle_for(20 * MS);
	is_over = 1;
	for (int i = 0; i < INNOCENTS; i++)
		pthread_join(threads[i], NULL);
}

/* Takes one lock, and once all the others have theirs, another. */
#define CROSSER(name, first, second)             \
	FRAME void *name(void *unused)           \
	{                                        \
		prctl(PR_SET_NAME, #name);       \
		first;                           \
		pthread_barrier_wait(&all_hold); \
		second;                          \
		return unused;                   \
	}

static void lock_for_an_hour(pthread_mutex_t *mutex)
{
	struct timespec until = as_timespec(unix_now() + 3600000 * MS);

	pthread_mutex_timedlock(mutex, &until);
}

CROSSER(transfer, pthread_mutex_lock(&accounts), pthread_mutex_lock(&audit))
CROSSER(report, pthread_mutex_lock(&audit), pthread_mutex_lock(&accounts))
CROSSER(patient, pthread_mutex_lock(&audit), lock_for_an_hour(&accounts))
CROSSER(browse, pthread_mutex_lock(&audit), pthread_rwlock_rdlock(&catalogue))
CROSSER(publish, pthread_rwlock_wrlock(&catalogue), pthread_mutex_lock(&accounts))
CROSSER(joiner, pthread_mutex_lock(&accounts), pthread_join(start_thread(innocent), NULL))

static void cross(void *(*const *bodies)(void *), int count)
{
	pthread_barrier_init(&all_hold, NULL, count);
	for (int i = 0; i < count; i++)
		start_thread(bodies[i]);
	watch_for_ever();
}

#define CROSS(...) cross((void *(*[])(void *)){ __VA_ARGS__ }, sizeof((void *[]){ __VA_ARGS__ }) / sizeof(void *))

/* musl's plain mutexes keep no owner. */
static void make_mutex(pthread_mutex_t *mutex, int type, int protocol)
{
	pthread_mutexattr_t options;

	pthread_mutexattr_init(&options);
	pthread_mutexattr_settype(&options, type);
	pthread_mutexattr_setprotocol(&options, protocol);
	MUST(pthread_mutex_init(mutex, &options) == 0);
}

static void mutexes(void)
{
	CROSS(transfer, report);
}

static void checked(void)
{
	make_mutex(&accounts, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE);
	make_mutex(&audit, PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE);
	CROSS(transfer, report);
}

static void mixed(void)
{
	make_mutex(&audit, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_INHERIT);
	CROSS(transfer, browse, publish);
}

static void joins(void)
{
	make_mutex(&accounts, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE);
	CROSS(joiner);
}

static void timed(void)
{
	CROSS(transfer, patient);
}

static struct {
	pthread_mutex_t inner, outer;
} pair;

CROSSER(sleeper, pthread_mutex_lock(&pair.inner), idle_for(3600000 * MS))
CROSSER(middle, pthread_mutex_lock(&pair.outer), pthread_mutex_lock(&pair.inner))
CROSSER(last, (void)0, pthread_mutex_lock(&pair.outer))

static void queue(void)
{
	CROSS(sleeper, middle, last);
}

FRAME void spin_for_ever(void)
{
	while (!is_over)
		;
}

static void spinner(void)
{
	pthread_mutex_lock(&accounts);
	start_thread(innocent);
	await_asleep(getpid());
	tell("stuck", getpid());
	spin_for_ever();
}

/* Gives the child's pid, or zero in the child, which ends with its parent. */
static pid_t fork_tied(const char *name)
{
	pid_t child = fork();

	if (!child)
		prctl(PR_SET_PDEATHSIG, 9), prctl(PR_SET_NAME, name);
	return child;
}

FRAME void lock_whole(const char *path)
{
	MUST(flock(open(path, O_CREAT | O_RDWR, 0600), LOCK_EX) == 0);
}

FRAME void lock_byte(int file, int byte)
{
	struct flock range = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	MUST(fcntl(file, F_SETLKW, &range) == 0);
}

/* The kernel refuses a cycle of fcntl's locks alone, so one of the two is flock's. */
static void files(void)
{
	int ranges = open("ranges", O_CREAT | O_RDWR, 0600);

	lock_byte(ranges, 1);

	pid_t child = fork_tied("rival");

	if (!child)
		lock_whole("whole"), lock_byte(ranges, 0), lock_byte(ranges, 1);
	await_asleep(child);
	tell("stuck", getpid());
	lock_whole("whole");
}

FRAME void flood(int pipe)
{
	while (write(pipe, "1234567\n", 8) > 0)
		;
}

static void pipes(void)
{
	int ends[2];

	MUST(pipe(ends) == 0);

	pid_t child = fork_tied("flooder");

	if (!child)
		close(ends[0]), flood(ends[1]);
	close(ends[1]);
	await_asleep(child);
	tell("stuck", getpid());
	waitpid(child, NULL, 0);
}

FRAME void work(long long cpu_ns)
{
	for (long long until = cpu_time() + cpu_ns; cpu_time() < until;)
		;
}

static void worker(void)
{
	stay_on_cpu(sched_getcpu());
	await_go();
	work(300 * MS);
}

/* The main thread is runnable whenever its child runs. */
static void neighbour(void)
{
	clockid_t clock;

	stay_on_cpu(sched_getcpu());

	pid_t child = fork_tied("backup");

	if (!child)
		spin_for_ever();
	MUST(clock_getcpuclockid(child, &clock) == 0);

	long long before = clock_ns(clock);

	work(500 * MS);
	tell("neighbour", clock_ns(clock) - before);
}

int main(int argc, char **argv)
{
	const struct mode modes[] = {
		{ "convoy", convoy }, { "mutexes", mutexes }, { "checked", checked },	  { "mixed", mixed },
		{ "joins", joins },   { "timed", timed },     { "queue", queue },	  { "spinner", spinner },
		{ "files", files },   { "pipes", pipes },     { "neighbour", neighbour }, { "worker", worker },
		{},
	};

	return run_mode(modes, argc, argv);
}
