/* What the benchmarks trace, beside the storm: costs MODE [NUMBER]..
 * Each waits for a line, works, says `done`, and stays for a tracer to name its frames. */
#include "truth.h"

#include <signal.h>
#include <sys/wait.h>

#define DEPTH 16
#define SHORTEST_GAP_NS 700
#define LONGEST_GAP_NS 200000

static char **arguments;

static long number(int index)
{
	return atol(arguments[2 + index]);
}

static void descend(unsigned path, int depth, void (*work)(void));

FRAME void zero(unsigned path, int depth, void (*work)(void))
{
	descend(path, depth, work);
}

FRAME void one(unsigned path, int depth, void (*work)(void))
{
	descend(path, depth, work);
}

/* Each `path` is a stack of its own. */
static FRAME void descend(unsigned path, int depth, void (*work)(void))
{
	depth ? (path & 1 ? one : zero)(path >> 1, depth - 1, work) : work();
}

static void linger(void)
{
	tell("done", 0);
	await_go();
}

static volatile sig_atomic_t is_over;

static void end(int signal)
{
	is_over = signal;
}

/* Until SIGINT, system calls that never sleep. Their speed is the machine's at that moment. */
static void pace(void)
{
	int ends[2];
	long long turns = 0;
	char byte = 0;

	MUST(pipe(ends) == 0 && signal(SIGINT, end) != SIG_ERR);
	await_go();

	long long cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (; !is_over; turns++)
		MUST(write(ends[1], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1);
	tell("cpu", clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu);
	tell("turns", turns);
}

FRAME void doze(void)
{
	long long cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID), slept = nap(MS).most;

	tell("time", slept - (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu));
}

static void child(void)
{
	descend(0, DEPTH / 2, doze);
}

static long long family_cpu(void)
{
	struct rusage used;

	getrusage(RUSAGE_CHILDREN, &used);
	return clock_ns(CLOCK_PROCESS_CPUTIME_ID) + (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 * MS +
	       (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000;
}

/* COUNT processes, four at a time, that each exec and sleep once. */
static void forks(void)
{
	await_go();

	long long cpu = family_cpu();

	for (long started = 0; started < number(0); started++) {
		if (started >= 4)
			wait(NULL);
		if (fork() == 0)
			MUST(execl(arguments[0], arguments[0], "child", NULL) == 0);
	}
	while (wait(NULL) > 0)
		;
	tell("cpu", family_cpu() - cpu);
	tell("turns", number(0));
	linger();
}

/* COUNT processes, each of which forks the next and exits. The last one sleeps. */
FRAME void relay(void)
{
	await_go();
	for (long left = number(0); left > 0; left--)
		if (fork())
			_exit(0);
	child();
}

/* An interrupt shows as a gap between two readings of the clock. The long gaps are other tasks'. */
FRAME void watch_clock(void)
{
	long long cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID), last = now(), until = last + number(0) * MS, gaps = 0;

	for (long long time; (time = now()) < until; last = time)
		if (time - last >= SHORTEST_GAP_NS && time - last < LONGEST_GAP_NS)
			gaps += time - last;
	cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu;
	tell("time", cpu);
	tell("cpu", gaps);
	tell("turns", cpu / MS);
}

/* For MILLISECONDS. */
static void interrupts(void)
{
	await_go();
	descend(0, DEPTH / 2, watch_clock);
	linger();
}

static long long deadline, sleeps;

/* However many threads there are, together they sleep 10,000 times a second. */
FRAME void rest(void)
{
	idle_for(number(0) * MS / 10);
}

FRAME void *member(void *first)
{
	long long before = sleeps_so_far();

	for (long path = (long)first; now() < deadline; path += number(0))
		descend(path % number(1), DEPTH, rest);
	__atomic_fetch_add(&sleeps, sleeps_so_far() - before, __ATOMIC_RELAXED);
	return NULL;
}

/* THREADS threads sleep under STACKS stacks for MILLISECONDS. */
static void crowd(void)
{
	pthread_t *threads = calloc(number(0), sizeof(*threads));

	MUST(threads);
	await_go();
	deadline = now() + number(2) * MS;
	for (long at = 0; at < number(0); at++)
		MUST(pthread_create(&threads[at], NULL, member, (void *)at) == 0);
	for (long at = 0; at < number(0); at++)
		pthread_join(threads[at], NULL);
	tell("sleeps", sleeps);
	linger();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "pace", pace },	      { "forks", forks }, { "child", child },
		{ "interrupts", interrupts }, { "crowd", crowd }, { "relay", relay },
		{ NULL, NULL },
	};

	arguments = argv;
	return run_mode(modes, argc, argv);
}
