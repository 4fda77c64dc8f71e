/* Built twice, to libraries of one layout whose function differs in name and in frame size. */
#include "truth.h"

static FRAME void NAME(void)
{
	volatile char buffer[BUFFER];

	buffer[0] = 1;
	for (int round = 0; round < 10; round++)
		nap_surely(buffer[0] * MS);
}

void run(void)
{
	NAME();
}
