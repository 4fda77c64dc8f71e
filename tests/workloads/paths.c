/* Sleeps once under each of COUNT different call paths: paths COUNT [wait]. */
#include "truth.h"

#define DEPTH 18

static void descend(unsigned path, int depth);
static long long slept;

/* A very short sleep may be over before the thread leaves the CPU. */
FRAME void leaf(void)
{
	long long before = sleeps_so_far();

	while (sleeps_so_far() == before)
		slept += nap(1000);
}

FRAME void zero(unsigned path, int depth)
{
	descend(path, depth);
}

FRAME void one(unsigned path, int depth)
{
	descend(path, depth);
}

static FRAME void descend(unsigned path, int depth)
{
	if (depth == DEPTH)
		leaf();
	else if (path >> depth & 1)
		one(path, depth + 1);
	else
		zero(path, depth + 1);
}

int main(int argc, char **argv)
{
	MUST(argc > 1);
	unsigned count = atoi(argv[1]);

	if (argc > 2)
		await_go();
	for (unsigned path = 0; path < count; path++) {
		descend(path, 0);
		if (path == 1000)
			tell("under way", path);
	}
	tell("sleeps", count);
	tell("slept", slept);
}
