// Functions to time, which end in every way that compiled code can. This one is built with tail calls.
#include "asleep.h"
#include <setjmp.h>
#include <stdexcept>

static jmp_buf way_out;
static const timespec STEP = { 0, 20 * MS };
// The least that the current call lasts.
static long long inside;

INLINE int stay(long long ns)
{
	idle_for(ns);
	return inside += ns;
}

INLINE int stay_busy(long long ns)
{
	for (long long end = now() + ns; now() < end;)
		;
	return inside += ns;
}

extern "C" {
FRAME int elsewhere(int result)
{
	stay(20 * MS);
	return result;
}

FRAME int timed_plain(int turn)
{
	return turn % 2 ? stay(20 * MS) : stay_busy(20 * MS);
}

FRAME int timed_recursive(int depth)
{
	int below = depth % 4 ? timed_recursive(depth - 1) : 0;

	return below + stay(5 * MS);
}

FRAME int timed_tail(int turn)
{
	return elsewhere(turn + 1);
}

FRAME int timed_tail_to_timed(int turn)
{
	return timed_plain(turn | 1);
}

FRAME int timed_library(int)
{
	inside += STEP.tv_nsec;
	return nanosleep(&STEP, NULL);
}

FRAME int timed_switch(int turn)
{
	switch (turn % 7) {
	case 0: return elsewhere(3) + 1;
	case 1: return elsewhere(5) * 3;
	case 2: return elsewhere(7);
	case 3: return stay(20 * MS);
	case 4: return elsewhere(9) - turn;
	case 5: return stay_busy(20 * MS);
	default: return elsewhere(turn) ^ 5;
	}
}

FRAME int throws(int turn)
{
	stay(20 * MS);
	if (turn % 2)
		throw std::runtime_error("odd");
	return turn;
}

FRAME int jumps_out(int turn)
{
	stay(20 * MS);
	if (turn % 2)
		longjmp(way_out, 1);
	return turn;
}

FRAME int hangs(void)
{
	await_go();
	idle_for(300 * MS);
	tell_least("hangs_end", unix_now());
	return now();
}

FRAME int takes_lock(pthread_mutex_t *mutex)
{
	return pthread_mutex_lock(mutex) + 1;
}
}

// Tells the time of each call that returns.
FRAME void repeat(const char *name, int (*function)(int))
{
	for (volatile int turn = 0; turn < 14; turn = turn + 1) {
		long long start = now();

		inside = 0;
		if (setjmp(way_out))
			continue;
		try {
			function(turn);
			tell_bracket(name, { inside, now() - start });
		} catch (const std::exception &) {
			tell("caught", 1);
		}
	}
}

#define REPEAT(function) repeat(#function, function)

static void endings()
{
	REPEAT(timed_plain), REPEAT(timed_recursive), REPEAT(timed_tail);
	REPEAT(timed_tail_to_timed), REPEAT(timed_library), REPEAT(timed_switch);
}

static void escapes()
{
	REPEAT(throws), REPEAT(jumps_out);
	idle_for(200 * MS);
}

static void in_progress()
{
	hangs();
	tell_most("hangs_end", unix_now());
	idle_for(200 * MS);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

FRAME void *contend(void *unused)
{
	long long start = now();

	takes_lock(&mutex);
	tell_most("takes_lock", now() - start);
	start = now();
	pthread_mutex_lock(&mutex);
	tell_most("outside", now() - start);
	return unused;
}

static void with_lock()
{
	pthread_mutex_lock(&mutex);
	pthread_t thread = start_thread(contend);
	keep_waiting("takes_lock", getpid(), 200 * MS);
	pthread_mutex_unlock(&mutex);
	keep_waiting("outside", getpid(), 200 * MS);
	pthread_mutex_unlock(&mutex);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	const mode modes[] = {
		{ "endings", endings }, { "escapes", escapes }, { "in_progress", in_progress }, { "with_lock", with_lock }, {},
	};

	return run_mode(modes, argc, argv);
}
