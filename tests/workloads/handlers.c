/* A signal interrupts a wait for a mutex. Each mode is named for what the handler then does. */
#include "jam.h"
#include <signal.h>
#include <sys/mman.h>

#define HOLD (150 * MS)

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static struct jam *jam;
static void (*action)(void);
static volatile long long since;

/* Tells the time since the last lap as the most of a wait. */
INLINE void lap(const char *name)
{
	long long end = now();

	tell_most(name, end - since);
	since = end;
}

FRAME void *wait_mutex(void *unused)
{
	since = now();
	pthread_mutex_lock(&ledger);
	lap("waited");
	return unused;
}

FRAME void on_signal(int number)
{
	(void)number;
	lap("waited");
	action();
	lap("handled");
}

static pthread_t interrupt_with(void (*body)(void))
{
	jam = jam_pipe();
	action = body;
	signal(SIGUSR1, on_signal);
	pthread_mutex_lock(&ledger);

	pthread_t waiter = start_thread(wait_mutex);

	keep_waiting("waited", getpid(), HOLD);
	pthread_kill(waiter, SIGUSR1);
	return waiter;
}

static void write_to_jam(void)
{
	write_to(jam);
}

FRAME void release_ledger(void)
{
	pthread_mutex_unlock(&ledger);
}

/* Code is unmapped between the two parts of the wait. The lock is still the same one. */
static void blocks(void)
{
	void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t waiter = interrupt_with(write_to_jam);

	keep_waiting("handled", getpid(), HOLD);
	MUST(!munmap(code, 1));
	clear_jam(jam);
	keep_waiting("waited", getpid(), HOLD);
	release_ledger();
	pthread_join(waiter, NULL);
}

static void hangs(void)
{
	pthread_join(interrupt_with(write_to_jam), NULL);
}

static void end_thread(void)
{
	pthread_exit(NULL);
}

static void exits(void)
{
	pthread_join(interrupt_with(end_thread), NULL);
}

static void become_sleep(void)
{
	MUST(execlp("sleep", "sleep", "0.05", (char *)NULL) == 0);
}

static void execs(void)
{
	pthread_join(interrupt_with(become_sleep), NULL);
}

int main(int argc, char **argv)
{
	const struct mode modes[] = {
		{ "blocks", blocks }, { "hangs", hangs }, { "exits", exits }, { "execs", execs }, {},
	};

	return run_mode(modes, argc, argv);
}
