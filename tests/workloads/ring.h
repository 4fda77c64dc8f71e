/* Just enough io_uring to accept connections. */
#pragma once
#include "truth.h"
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define RING_ENTRIES 64

static struct {
	int fd;
	struct io_uring_params layout;
	char *queues;
	struct io_uring_sqe *requests;
} ring;

#define RING_WORD(offset) (*(volatile unsigned *)(ring.queues + ring.layout.offset))

static void open_ring(void)
{
	int access = PROT_READ | PROT_WRITE, no_file = -1;

	MUST((ring.fd = syscall(SYS_io_uring_setup, RING_ENTRIES, &ring.layout)) >= 0);
	ring.queues = mmap(NULL, 4096, access, MAP_SHARED, ring.fd, IORING_OFF_SQ_RING);
	ring.requests = mmap(NULL, 4096, access, MAP_SHARED, ring.fd, IORING_OFF_SQES);
	MUST(ring.queues != MAP_FAILED && ring.requests != MAP_FAILED);
	MUST(syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_FILES, &no_file, 1) == 0);
}

/* Submits `request` unless it is null, and gives the next result. */
FRAME int run_ring(const struct io_uring_sqe *request)
{
	struct io_uring_cqe *results = (void *)(ring.queues + ring.layout.cq_off.cqes);

	if (request) {
		ring.requests[0] = *request;
		__atomic_fetch_add(&RING_WORD(sq_off.tail), 1, __ATOMIC_SEQ_CST);
	}
	MUST(syscall(SYS_io_uring_enter, ring.fd, !!request, 1, IORING_ENTER_GETEVENTS, NULL, 0) >= 0);

	int result = results[RING_WORD(cq_off.head) % ring.layout.cq_entries].res;

	__atomic_fetch_add(&RING_WORD(cq_off.head), 1, __ATOMIC_SEQ_CST);
	return result;
}
