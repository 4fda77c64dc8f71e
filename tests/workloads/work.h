/* The least and the most of a thread's time on the CPU, and of its life. */
#pragma once
#include "asleep.h"

#define STEP_TURNS 50000
/* A step that takes this many times as long as the quickest one was stalled, as by a hypervisor. */
#define STALL_FACTOR 4

/* How many unbroken stretches `spin` has run in. A sampler may be one sample out in each. */
static __thread long long stretches;

INLINE long long switches_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* Uses `ns` of CPU time. Returns the time of the steps that surely ran in the caller's own code. */
INLINE long long spin(long long ns)
{
	static __thread long long quickest = 1000 * MS;
	long long end = cpu_time() + ns, switches = switches_so_far(), least = 0;

	for (stretches++; cpu_time() < end;) {
		long long start = now();

		for (volatile int turn = 0; turn < STEP_TURNS;)
			turn = turn + 1;

		long long step = now() - start, before = switches;

		switches = switches_so_far();
		if (step < quickest)
			quickest = step;
		if (switches == before && step < STALL_FACTOR * quickest)
			least += step;
		else
			stretches++;
	}
	return least;
}

/* How long the scheduler says this thread has waited for a CPU. FreeBSD has no such account. */
INLINE long long run_delay(void)
{
	long long delay = 0;
#ifdef __linux__
	FILE *stats = fopen("/proc/thread-self/schedstat", "r");

	MUST(stats && fscanf(stats, "%*d %lld", &delay) == 1);
	fclose(stats);
#endif
	return delay;
}

/* Adds the time on the CPU of `work`, which returns what `spin` did. */
INLINE void add_work(struct bracket *sum, long long (*work)(void))
{
	long long start = now(), delay = run_delay();

	sum->least += work();
	sum->most -= run_delay() - delay;
	sum->most += now() - start;
}

/* A thread runs on after it has let pthread_join return, and even for a moment after it has left /proc. */
INLINE void await_exits(void)
{
	await_asleep(getpid());
	idle_for(20 * MS);
}

/* Runs a thread from its start to its end, and tells the most of its `life`. */
INLINE void live(void *(*body)(void *))
{
	long long start = now();

	pthread_join(start_thread(body), NULL);
	await_exits();
	tell_most("life", now() - start);
}
