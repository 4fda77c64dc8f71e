/* A wait in each scheduler state that Linux and FreeBSD share, apart from a plain sleep. */
#pragma once
#include "work.h"
#include <signal.h>

#define STATE_NS (200 * MS)

/* On Linux a parent in vfork is uninterruptible, killable and freezable all at once. */
FRAME void wait_for_vfork(void)
{
	pid_t parent = getpid();
	long long start = now();

	if (vfork() == 0) {
		keep_waiting("wait_for_vfork", parent, STATE_NS);
		_exit(0);
	}
	tell_most("wait_for_vfork", now() - start);
}

/* The C library's stub has no frame, and so hides its caller from DTrace. That caller is this one. */
FRAME void send_stop(pid_t process)
{
	kill(process, SIGSTOP);
}

FRAME void stop_itself(void)
{
	pid_t parent = getpid();

	if (fork() == 0) {
		keep_waiting("stop_itself", parent, STATE_NS);
		_exit(kill(parent, SIGCONT));
	}

	long long start = now();

	send_stop(parent);
	tell_most("stop_itself", now() - start);
}

static struct competitor {
	pthread_t thread;
	long long began, ended, worked;
} competitors[2];

FRAME void *compete(void *argument)
{
	struct competitor *own = argument;

	own->began = now();
	own->worked = spin(STATE_NS);
	own->ended = now();
	return NULL;
}

/* Tells how long two threads on one CPU are `runnable`. While both want the CPU, one of them is. */
FRAME void share_one_cpu(void)
{
	struct competitor *a = &competitors[0], *b = &competitors[1];

	stay_on_cpu(sched_getcpu());
	/* This brings in the code, so that no competitor sleeps for a page. */
	spin(1);

	long long start = now();

	MUST(!pthread_create(&a->thread, NULL, compete, a) && !pthread_create(&b->thread, NULL, compete, b));
	pthread_join(a->thread, NULL);
	pthread_join(b->thread, NULL);
	await_exits();
	tell_least("runnable", (a->ended < b->ended ? a->ended : b->ended) - (a->began > b->began ? a->began : b->began));
	tell_most("runnable", 2 * (now() - start) - a->worked - b->worked);
}
