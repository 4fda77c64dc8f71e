/* Works in short bursts with sleep between, and tells its CPU time: bursts WORK_US PERIOD_US MILLISECONDS. */
#include "truth.h"

int main(int argc, char **argv)
{
	MUST(argc == 4);
	long long work = atoll(argv[1]) * 1000, period = atoll(argv[2]) * 1000;

	await_go();

	long long used = cpu_time(), end = now() + atoll(argv[3]) * MS;

	for (long long start = now(); start < end; start += period) {
		struct timespec next = as_timespec(start + period);

		for (long long until = now() + work; now() < until;)
			;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	tell("cpu", cpu_time() - used);
	tell("done", 1);
	await_go();
}
