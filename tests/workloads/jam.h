/* A pipe's mutex is held for as long as a splice from it waits for room in a socket. */
#pragma once
#include "asleep.h"
#include <fcntl.h>
#include <sys/socket.h>

static char filling[4096];

struct jam {
	int pipe[2], sockets[2];
	volatile int cleared;
};

FRAME void *hold_pipe(void *argument)
{
	struct jam *jam = argument;

	while (!jam->cleared) {
		MUST(write(jam->pipe[1], filling, sizeof(filling)) > 0);
		splice(jam->pipe[0], NULL, jam->sockets[0], NULL, sizeof(filling), 0);
	}
	return NULL;
}

static struct jam *jam_pipe(void)
{
	struct jam *jam = calloc(1, sizeof(*jam));
	pthread_t holder;

	MUST(!pipe(jam->pipe) && !socketpair(AF_UNIX, SOCK_STREAM, 0, jam->sockets));
	pthread_create(&holder, NULL, hold_pipe, jam);
	await_asleep(getpid());
	return jam;
}

static void clear_jam(struct jam *jam)
{
	jam->cleared = 1;
	while (recv(jam->sockets[1], filling, sizeof(filling), MSG_DONTWAIT) > 0)
		;
}

INLINE void write_to(struct jam *jam)
{
	MUST(write(jam->pipe[1], "x", 1) == 1);
}
