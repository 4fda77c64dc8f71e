/* The latest moment at which a connection can have joined its listener's queue. */
#pragma once
#include "truth.h"
#include <sys/ioctl.h>
#include <sys/socket.h>

#ifdef __FreeBSD__
#define UNACKNOWLEDGED_BYTES FIONWRITE
#else
#define UNACKNOWLEDGED_BYTES TIOCOUTQ
#endif

INLINE void send_time(int client, long long time)
{
	MUST(write(client, &time, sizeof(time)) == sizeof(time));
}

/*
 * Sends `since`, and returns a time by which the connection was queued. TCP's connect can return
 * before the handshake's last packet has arrived, so there it waits for an acknowledgement.
 */
INLINE long long await_queued(int client, long long since)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);

	send_time(client, since);
	MUST(getsockname(client, (struct sockaddr *)&address, &size) == 0);
	for (int bytes = address.ss_family != AF_UNIX; bytes; sched_yield())
		MUST(ioctl(client, UNACKNOWLEDGED_BYTES, &bytes) == 0);
	return now();
}

/* The time between two moments. */
INLINE struct bracket between(struct bracket first, struct bracket second)
{
	return (struct bracket){ second.least - first.most, second.most - first.least };
}
