/* Built twice, to libraries of one layout whose function differs in name and in frame size. */
#include "truth.h"

static FRAME long long NAME(void)
{
	volatile char buffer[BUFFER];
	long long slept = 0;

	buffer[0] = 1;
	for (int round = 0; round < 10; round++)
		slept += nap(buffer[0] * MS);
	return slept;
}

long long run(void)
{
	return NAME();
}
