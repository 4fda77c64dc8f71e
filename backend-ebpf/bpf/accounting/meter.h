/* What the probes cost. Reading the clock costs too, so after a CPU's first runs only one in
 * about 32 is timed, and stands for those before it. */
#pragma once
#include "accounting/maps.h"

#define EAGER_READINGS 256
#define SHORTEST_GAP 16
#define GAP_SPREAD 32
/* A longer reading means that the probe, or its virtual CPU, was preempted. */
#define LONGEST_READING_NS 1000000

/* The time, or zero if this run is not to be timed. */
INLINE u64 start_meter(struct meter *meter, bool always)
{
	return ++meter->runs >= meter->gap || always ? monotonic_ns() : 0;
}

/* How long the run took, if it was timed. */
INLINE u64 stop_meter(struct meter *meter, u64 began)
{
	if (!began)
		return 0;

	u64 ns = monotonic_ns() - began;

	if (ns > LONGEST_READING_NS)
		ns = LONGEST_READING_NS;
	meter->ns += ns * meter->runs;
	meter->runs = 0;
	/* A gap that varies cannot fall in step with the target. */
	if (++meter->readings >= EAGER_READINGS)
		meter->gap = SHORTEST_GAP + mix(began, ns) % GAP_SPREAD;
	return ns;
}

#define METERED(which, always, ...)                                               \
	({                                                                        \
		struct counters *metered = get_counters();                        \
		u64 began = metered ? start_meter(&metered->which, (always)) : 0; \
		__VA_ARGS__;                                                      \
		metered ? stop_meter(&metered->which, began) : 0;                 \
	})

/* A probe's work, from where it knows that there may be some. Gives the probe's result. */
#define WORK(...) ((void)METERED(work, false, __VA_ARGS__), 0)
