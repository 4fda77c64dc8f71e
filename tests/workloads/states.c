/* Waits in one scheduler state: states MODE [FILE | NAME]. */
#include "states.h"
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

static const char *argument;

FRAME void write_block(int file)
{
	static char block[4096] __attribute__((aligned(4096)));

	MUST(pwrite(file, block, sizeof(block), 0) == sizeof(block));
}

/*
 * The kernel counts the sleeps. No clock can tell when a disk's wait begins. The CPU clock stops a
 * little sooner, and also while a hypervisor has the CPU, so the least is half of what that clock missed.
 */
FRAME void write_to_disk(void)
{
	int file = open(argument, O_WRONLY | O_CREAT | O_DIRECT, 0600);

	MUST(file >= 0);

	long long start = now(), cpu = cpu_time(), sleeps = sleeps_so_far();

	while (now() - start < 400 * MS)
		write_block(file);
	tell("sleeps", sleeps_so_far() - sleeps);
	tell_bracket("writing", (struct bracket){ (now() - start - (cpu_time() - cpu)) / 2, now() - start });
}

#define LONG_NS (200 * MS)

FRAME void short_naps(void)
{
	for (int round = 0; round < 20; round++) {
		struct bracket slept = nap_surely(MS);

		/* On a busy machine it may have become a long one. */
		if (slept.most >= LONG_NS) {
			tell_most("long", slept.most);
			slept.least = 0;
		}
		tell_naps("short", slept);
	}
}

FRAME void short_and_long(void)
{
	short_naps();
	tell_naps("long", nap(LONG_NS * 3 / 2));
}

FRAME void *bystander(void *unused)
{
	pause();
	return unused;
}

/* Takes a new name while another of its threads is blocked. On Linux that names the process. */
FRAME void take_name(void)
{
	start_thread(bystander);
	await_asleep(getpid());
	await_go();
	MOMENT("renamed", pthread_setname_np(pthread_self(), argument));
	tell_naps("slept", nap(300 * MS));
	tell("done", 1);
	pause();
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
	await_asleep(getpid());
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
		await_asleep(getpid());
		idle_for(10 * MS);
		MUST(sendto(own_socket, "", 1, 0, (void *)&address, size) == 1);
	}
	pthread_join(receiver, NULL);
}

#ifdef __linux__
static volatile int sleeper, is_about_to_sleep, is_done;

FRAME void *move_sleeper(void *cpus)
{
	for (int *cpu = cpus; !is_done;)
		if (__atomic_exchange_n(&is_about_to_sleep, 0, __ATOMIC_RELAXED)) {
			cpu_set_t other;

			CPU_ZERO(&other);
			CPU_SET(cpu[1], &other);
			sched_setaffinity(sleeper, sizeof(other), &other);
		}
	return NULL;
}

FRAME struct bracket sleep_and_be_moved(void)
{
	is_about_to_sleep = 1;
	return nap(30 * MS);
}

/* A thread that has had more than its share of a CPU lingers on the run queue as it sleeps. It is then moved to another. */
FRAME void migrate(void)
{
	int cpus[2] = { sched_getcpu(), !sched_getcpu() };
	struct bracket slept = { 0 };
	pthread_t mover;

	sleeper = gettid();
	stay_on_cpu(cpus[0]);
	MUST(!pthread_create(&mover, NULL, move_sleeper, cpus));
	for (int round = 0; round < 20; round++) {
		stay_on_cpu(cpus[0]);
		for (long long end = now() + 3 * MS + round * MS / 2; now() < end;)
			;
		add(&slept, sleep_and_be_moved());
	}
	is_done = 1;
	pthread_join(mover, NULL);
	tell_naps("slept", slept);
}
#endif

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "blocked", wait_for_vfork }, { "stopped", stop_itself },
		{ "io", write_to_disk },       { "runnable", share_one_cpu },
		{ "lengths", short_and_long }, { "rename", take_name },
		{ "crowd", crowd },	       { "loopback", send_packets },
#ifdef __linux__
		{ "migrate", migrate },
#endif
		{ 0 },
	};

	argument = argv[argc - 1];
	return run_mode(modes, argc, argv);
}
