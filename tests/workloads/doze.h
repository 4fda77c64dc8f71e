/* Many short sleeps, so that both the first, copied walk and the later ones in the kernel are tested. */
#pragma once
#include "truth.h"

FRAME __attribute__((used)) static void doze(void)
{
	/* An emulated xprof needs longer to read a stack while its thread still waits. */
	long long length = getenv("XPROF_GUEST") ? 40 * MS : 4 * MS;
	struct bracket slept = {};

	for (int round = 0; round < 50; round++)
		add(&slept, nap(length));
	tell_naps("slept", slept);
}
