/* Two threads on one CPU pass a byte back and forth, 16 calls deep: storm ROUNDS [wait [linger]]. */
#include "truth.h"

#define DEPTH 16

static int there[2], back[2];
static long rounds;

FRAME void exchange(int from, int to)
{
	char byte = 0;

	for (long round = 0; round < rounds; round++)
		MUST(read(from, &byte, 1) == 1 && write(to, &byte, 1) == 1);
}

FRAME void descend(int depth, int from, int to)
{
	depth > 1 ? descend(depth - 1, from, to) : exchange(from, to);
}

FRAME void *partner(void *unused)
{
	descend(DEPTH, there[0], back[1]);
	/* The kernel's count of this thread's switches would end with the thread. */
	pause();
	return unused;
}

static long long switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

int main(int argc, char **argv)
{
	MUST(argc > 1 && pipe(there) == 0 && pipe(back) == 0);
	rounds = atol(argv[1]);
	stay_on_cpu(sched_getcpu());
	if (argc > 2)
		await_go();

	long long start = now(), cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID), before = switches();

	start_thread(partner);
	MUST(write(there[1], "", 1) == 1);
	descend(DEPTH, back[0], there[1]);
	tell("switches", switches() - before);
	tell("cpu", clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu);
	tell("elapsed", now() - start);
	if (argc > 3) {
		tell("done", 0);
		await_go();
	}
}
