/* Waits in one scheduler state: states MODE [FILE | NAME]. */
#include "truth.h"
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const char *argument;

/* A parent in vfork is uninterruptible, killable and freezable all at once. */
FRAME void wait_for_vfork(void)
{
	long long start = now();

	if (vfork() == 0) {
		nap(400 * MS);
		_exit(0);
	}
	tell("waited", now() - start);
}

FRAME void stop_itself(void)
{
	pid_t parent = getpid();

	if (fork() == 0) {
		nap(400 * MS);
		while (kill(parent, SIGCONT) == 0 && getppid() == parent)
			nap(100 * MS);
		_exit(0);
	}
	long long start = now();

	raise(SIGSTOP);
	tell("waited", now() - start);
}

FRAME void write_to_disk(void)
{
	static char block[4096] __attribute__((aligned(4096)));
	int file = open(argument, O_WRONLY | O_CREAT | O_DIRECT, 0600);

	MUST(file >= 0);
	long long start = now(), cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	while (now() - start < 400 * MS)
		MUST(pwrite(file, block, sizeof(block), 0) == sizeof(block));
	tell("waited", now() - start - (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu));
}

FRAME void *compete(void *unused)
{
	spin(400 * MS);
	tell("waited", run_delay());
	return unused;
}

FRAME void share_one_cpu(void)
{
	stay_on_cpu(sched_getcpu());
	pthread_t first = start_thread(compete), second = start_thread(compete);

	pthread_join(first, NULL);
	pthread_join(second, NULL);
}

FRAME void short_naps(void)
{
	for (int round = 0; round < 20; round++) {
		long long slept = nap(getenv("XPROF_GUEST") ? 20 * MS : MS); /* there, a shorter one may not sleep */

		tell(slept < 100 * MS ? "short" : "long", slept);
	}
}

FRAME void short_and_long(void)
{
	short_naps();
	tell("long", nap(300 * MS));
}

FRAME void *bystander(void *unused)
{
	pause();
	return unused;
}

/* Takes a new name while another of its threads is blocked. */
FRAME void take_name(void)
{
	start_thread(bystander);
	nap(100 * MS);
	await_go();
	prctl(PR_SET_NAME, argument);
	tell("waited", nap(600 * MS));
}

FRAME void *hang(void *unused)
{
	pause();
	return unused;
}

FRAME void crowd(void)
{
	for (int count = atoi(argument); count > 0; count--)
		start_thread(hang);
	nap(300 * MS);
	await_go();
}

#define PACKETS 20
static int own_socket;

FRAME void *receive_packets(void *unused)
{
	char byte;

	for (int packet = 0; packet < PACKETS; packet++)
		MUST(recv(own_socket, &byte, 1, 0) == 1);
	return unused;
}

FRAME void send_packets(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);

	own_socket = socket(AF_INET, SOCK_DGRAM, 0);
	MUST(!bind(own_socket, (void *)&address, size) && !getsockname(own_socket, (void *)&address, &size));

	pthread_t receiver = start_thread(receive_packets);

	for (int packet = 0; packet < PACKETS; packet++) {
		nap(10 * MS);
		MUST(sendto(own_socket, "", 1, 0, (void *)&address, size) == 1);
	}
	pthread_join(receiver, NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "blocked", wait_for_vfork }, { "stopped", stop_itself },
		{ "io", write_to_disk },       { "runnable", share_one_cpu },
		{ "lengths", short_and_long }, { "rename", take_name },
		{ "crowd", crowd },	       { "loopback", send_packets },
		{ 0 },
	};

	argument = argv[argc - 1];
	return run_mode(modes, argc, argv);
}
