/* Sleeps once under each of COUNT different call paths: paths COUNT [wait].
 * With `wait` it starts, and later ends, only at the test's word. */
#include "truth.h"

#define DEPTH 18

static void zero(unsigned path, int depth), one(unsigned path, int depth);

FRAME void leaf(void)
{
	nap_surely(1000);
}

INLINE void descend(unsigned path, int depth)
{
	if (depth == DEPTH)
		leaf();
	else if (path >> depth & 1)
		one(path, depth + 1);
	else
		zero(path, depth + 1);
}

static FRAME void zero(unsigned path, int depth)
{
	descend(path, depth);
}

static FRAME void one(unsigned path, int depth)
{
	descend(path, depth);
}

int main(int argc, char **argv)
{
	MUST(argc > 1);
	unsigned count = atoi(argv[1]);

	if (argc > 2)
		await_go();

	long long start = now();

	for (unsigned path = 0; path < count; path++) {
		descend(path, 0);
		if (path == 1000)
			tell("under way", path);
	}
	tell_least("process", now() - start);
	tell("done", count);
	if (argc > 2)
		await_go();
}
