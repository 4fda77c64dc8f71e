/* Sleeps once under a known call chain: chain MILLISECONDS [wait | then COMMAND ARG..].
 * With `wait` it starts only at the test's word; with `then` it goes on as another program. */
#include "truth.h"

INLINE struct bracket inlined_helper(long long ms)
{
	return nap(ms * MS);
}

static FRAME struct bracket inner(long long ms)
{
	return inlined_helper(ms);
}

static FRAME struct bracket middle(long long ms)
{
	return inner(ms);
}

FRAME struct bracket outer(long long ms)
{
	return middle(ms);
}

int main(int argc, char **argv)
{
	MUST(argc > 1);
	if (argc == 3)
		await_go();
	tell_naps("slept", outer(atoll(argv[1])));
	if (argc > 3)
		MUST(execv(argv[3], argv + 3) == 0);
}
