/* What the workloads share. Each measures itself, and prints `name number` lines. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000LL
/* A function that keeps its own frame and name. The Makefile turns tail calls off. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))
#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(99)))

INLINE long long clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

INLINE long long now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* The time since 1970, like a recording's. */
INLINE long long unix_now(void)
{
	return clock_ns(CLOCK_REALTIME);
}

INLINE long long cpu_time(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

INLINE struct timespec as_timespec(long long ns)
{
	struct timespec time = { (time_t)(ns / (1000 * MS)), (long)(ns % (1000 * MS)) };

	return time;
}

INLINE void tell(const char *name, long long value)
{
	dprintf(STDOUT_FILENO, "%s %lld\n", name, value);
}

/*
 * A program cannot read a clock at the instant when the kernel switches it out. It can only tell the
 * least and the most that a length or a moment can be. The two may come from different threads.
 */
struct bracket {
	long long least, most;
};

INLINE void tell_least(const char *name, long long value)
{
	dprintf(STDOUT_FILENO, "%s least %lld\n", name, value > 0 ? value : 0);
}

INLINE void tell_most(const char *name, long long value)
{
	dprintf(STDOUT_FILENO, "%s most %lld\n", name, value);
}

/* Tells when `action` happened. */
#define MOMENT(name, action) (tell_least(name, unix_now()), action, tell_most(name, unix_now()))

/* One write keeps the two lines together. */
INLINE void tell_bracket(const char *name, struct bracket it)
{
	dprintf(STDOUT_FILENO, "%s least %lld\n%s most %lld\n", name, it.least > 0 ? it.least : 0, name, it.most);
}

INLINE void add(struct bracket *sum, struct bracket part)
{
	sum->least += part.least;
	sum->most += part.most;
}

/* A sleep that is not timed. */
INLINE void idle_for(long long ns)
{
	struct timespec length = as_timespec(ns);

	nanosleep(&length, NULL);
}

/* A timer runs for the whole length, but the thread may use its CPU for a part of that. */
INLINE struct bracket before_sleep(long long ns)
{
	struct bracket slept = { ns + cpu_time(), -now() };

	return slept;
}

INLINE struct bracket after_sleep(struct bracket slept)
{
	slept.most += now();
	slept.least -= cpu_time();
	return slept;
}

/* Sleeps, and returns the time off the CPU inside the system call. */
INLINE struct bracket nap(long long ns)
{
	struct timespec length = as_timespec(ns);
	struct bracket slept = before_sleep(ns);

	nanosleep(&length, NULL);
	return after_sleep(slept);
}

/* Tells the time of one or more naps, and marks it as such. See `Truth::stall`. */
INLINE void tell_naps(const char *name, struct bracket slept)
{
	dprintf(STDOUT_FILENO, "%s naps 1\n%s least %lld\n%s most %lld\n", name, name,
		slept.least > 0 ? slept.least : 0, name, slept.most);
}

INLINE long long sleeps_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* Leaves the CPU exactly once. A short nap may be over before the thread has left, and is then repeated. */
INLINE struct bracket nap_surely(long long ns)
{
	long long before = sleeps_so_far();
	struct bracket slept = { 0, 0 };

	while (sleeps_so_far() == before)
		add(&slept, nap(ns));
	return slept;
}

/* Says `ready`, and waits for the test to answer. */
INLINE void await_go(void)
{
	char byte;

	tell("ready", getpid());
	MUST(read(STDIN_FILENO, &byte, 1) == 1);
}

INLINE void stay_on_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	MUST(sched_setaffinity(0, sizeof(set), &set) == 0);
}

INLINE pthread_t start_thread(void *(*body)(void *))
{
	pthread_t thread;

	MUST(pthread_create(&thread, NULL, body, NULL) == 0);
	return thread;
}

struct mode {
	const char *name;
	void (*run)(void);
};

/* Runs the mode that the first argument names. The list ends with an empty entry. */
INLINE int run_mode(const struct mode *modes, int argc, char **argv)
{
	while (modes->name && (argc < 2 || strcmp(modes->name, argv[1])))
		modes++;
	MUST(modes->name);
	modes->run();
	return 0;
}
