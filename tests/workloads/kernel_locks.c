/* Waits for the kernel's locks. */
#include "jam.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define REGION (64 * 4096)
#define STORM_THREADS 12

static volatile int over;

FRAME char *map_region(void)
{
	return mmap(NULL, REGION, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

FRAME void touch_region(char *region)
{
	for (int at = 0; at < REGION; at += 4096)
		region[at] = 1;
}

FRAME void protect_region(char *region)
{
	mprotect(region, REGION, PROT_READ);
}

FRAME void *churn(void *unused)
{
	while (!over) {
		char *region = map_region();

		touch_region(region);
		protect_region(region);
		munmap(region, REGION);
	}
	return unused;
}

FRAME void *send_signals(void *unused)
{
	while (!over)
		signal(SIGUSR1, SIG_IGN), kill(getpid(), SIGUSR1);
	return unused;
}

/* Each call takes a global mutex. */
FRAME void *list_modules(void *unused)
{
	char text[4096];

	for (int file = open("/proc/modules", O_RDONLY); !over;)
		MUST(pread(file, text, sizeof(text), 0) >= 0);
	return unused;
}

/* Timer interrupts wake these, and so fight over the run queues.
 * Whether those waits are seen is left to chance, so each waits for mmap_lock too. */
FRAME void *doze(void *unused)
{
	while (!over) {
		char *region = map_region();

		idle_for(20000), sched_yield();
		touch_region(region);
		munmap(region, REGION);
	}
	return unused;
}

/* A timer's interrupt wakes it, and so locks its CPU's run queue. */
FRAME void *doze_on_one_cpu(void *unused)
{
	while (!over)
		idle_for(200000);
	return unused;
}

/* Each call locks that run queue too. It asks about the main thread, which no interrupt wakes. */
FRAME void *ask_for_slice(void *cpu)
{
	struct timespec slice;

	stay_on_cpu((int)(long)cpu);
	while (!over)
		MUST(sched_rr_get_interval(getpid(), &slice) == 0);
	return NULL;
}

/* Forks share one reader-writer spinlock, and wait while any process changes its cgroup. */
FRAME void *fork_children(void *unused)
{
	while (!over) {
		if (!fork())
			_exit(0);
		wait(NULL);
	}
	return unused;
}

static void crowd(void *(*body)(void *), int count, long long ns)
{
	pthread_t threads[count];

	await_go();
	for (int i = 0; i < count; i++)
		threads[i] = start_thread(body);
	idle_for(ns);
	over = 1;
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void storm(void)
{
	crowd(churn, STORM_THREADS, 1000 * MS);
}

static void signals(void)
{
	crowd(send_signals, 4, 1000 * MS);
}

static void modules(void)
{
	crowd(list_modules, 6, 2000 * MS);
}

static void forks(void)
{
	crowd(fork_children, 6, 5000 * MS);
}

static void dozers(void)
{
	crowd(doze, 24, 3000 * MS);
}

/* The kernel tells nothing of a spinlock's first waiter, so it takes a holder and two more. */
static void timers(void)
{
	cpu_set_t allowed;
	pthread_t asker;

	MUST(sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) > 1);
	stay_on_cpu(sched_getcpu());
	for (long cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && cpu != sched_getcpu())
			MUST(pthread_create(&asker, NULL, ask_for_slice, (void *)cpu) == 0);
	crowd(doze_on_one_cpu, 4, 3000 * MS);
}

static struct jam *for_ever, *early, *brief;

FRAME void *spans_window(void *unused)
{
	write_to(for_ever);
	return unused;
}

FRAME void *began_before(void *unused)
{
	write_to(early);
	tell_most("began_before_end", unix_now());
	return unused;
}

WAITER(lies_inside, write_to(brief))

FRAME void *ends_after(void *unused)
{
	tell_least("ends_after_start", unix_now());
	write_to(for_ever);
	return unused;
}

/* One wait for each way of lying across a window that opens just before `go`. */
static void edges(void)
{
	for_ever = jam_pipe(), early = jam_pipe(), brief = jam_pipe();
	start_thread(spans_window);
	start_thread(began_before);
	await_asleep(getpid());
	await_go();
	AGAINST(lies_inside, 200 * MS, clear_jam(brief));
	tell_least("began_before_end", unix_now());
	clear_jam(early);
	start_last_wait(ends_after);
	pause();
}

static int shared_file;

FRAME void *append(void *unused)
{
	static char block[1 << 16];

	while (!over)
		MUST(pwrite(shared_file, block, sizeof(block), 0) > 0);
	return unused;
}

static void writers(void)
{
	struct stat status;

	shared_file = open("shared", O_WRONLY | O_CREAT, 0600);
	fstat(shared_file, &status);
	tell("inode", status.st_ino);
	crowd(append, 6, 500 * MS);
}

int main(int argc, char **argv)
{
	const struct mode modes[] = {
		{ "storm", storm },   { "signals", signals }, { "modules", modules },
		{ "dozers", dozers }, { "edges", edges },     { "writers", writers },
		{ "forks", forks },   { "timers", timers },   {},
	};

	return run_mode(modes, argc, argv);
}
