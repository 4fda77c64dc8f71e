/* Waits far too often for --overhead to take every stack: hurried ROUNDS [locks|depths].
 *
 * The main thread asks a partner on its CPU, and waits for the answer. It does so through `often`
 * three times for each through `seldom`, in a fixed rhythm, and `seldom` waits longer. The two reach
 * the kernel at the same instruction with the same stack pointer, and so does `slow`, which waits
 * long and is rare. Another thread does the same through `stuck`, and then waits for good.
 *
 * With `locks`, two threads take turns through semaphores instead. With `depths`, two callers wait
 * alike, and the stack of one is much dearer to take. */
#include "asleep.h"

#include <semaphore.h>

#define RARE_EVERY 20000
#define SELDOM_NS 50000
/* From this length on, xprof takes the stacks of every wait. */
#define LONG_NS MS
#define SLOW_NS (3 * MS)

struct line {
	int there[2], back[2];
	/* How long the partner had the CPU for its last answer. */
	long long busy_ns;
};

static struct line first, second;
static long rounds;

FRAME void *answer(void *argument)
{
	struct line *line = argument;

	for (long long delay; read(line->there[0], &delay, sizeof(delay)) == sizeof(delay);) {
		if (delay < 0)
			pause();

		long long start = now();

		while ((line->busy_ns = now() - start) < delay)
			;
		MUST(write(line->back[1], "", 1) == 1);
	}
	return NULL;
}

FRAME long long ask(struct line *line, long long delay)
{
	long long start = now();
	char byte;

	MUST(write(line->there[1], &delay, sizeof(delay)) == sizeof(delay) && read(line->back[0], &byte, 1) == 1);
	return now() - start;
}

#define CALLER(name) \
	FRAME long long name(struct line *line, long long delay) { return ask(line, delay); }

CALLER(often)
CALLER(seldom)
CALLER(slow)
CALLER(restless)
CALLER(stuck)

/* A waker of this policy is not preempted by the thread that it wakes. */
static void connect_partner(struct line *line)
{
	struct sched_param none = { 0 };
	pthread_t partner;

	MUST(sched_setscheduler(0, SCHED_BATCH, &none) == 0 && pipe(line->there) == 0 && pipe(line->back) == 0);
	MUST(pthread_create(&partner, NULL, answer, line) == 0);
}

static int is_stuck[2];

FRAME void *get_stuck(void *unused)
{
	long long restless_ns = 0;

	connect_partner(&second);
	for (long round = 0; round < rounds / 4; round++)
		restless_ns += restless(&second, 0);
	tell_most("restless", restless_ns);
	MUST(write(is_stuck[1], "", 1) == 1);
	tell_least("stuck", unix_now());
	stuck(&second, -1);
	return unused;
}

static sem_t turns[2];

FRAME void *take_turns(void *is_second)
{
	long long sleeps = sleeps_so_far();

	for (long round = 0; round < rounds; round++)
		MUST(sem_post(&turns[!is_second]) == 0 && sem_wait(&turns[!!is_second]) == 0);
	tell("sleeps", sleeps_so_far() - sleeps);
	return NULL;
}

static int share_semaphores(void)
{
	pthread_t other;

	MUST(sem_init(&turns[0], 0, 0) == 0 && sem_init(&turns[1], 0, 0) == 0);
	MUST(pthread_create(&other, NULL, take_turns, turns) == 0);
	take_turns(NULL);
	return pthread_join(other, NULL);
}

/* Whatever the depth, it asks with the stack pointer near `floor`. */
FRAME long long deep(int depth, char *floor)
{
	if (depth)
		return deep(depth - 1, floor);

	volatile char *padding = alloca((char *)__builtin_frame_address(0) - floor);

	*padding = 0;
	return ask(&first, 0);
}

FRAME long long dear(char *floor)
{
	return deep(200, floor);
}

FRAME long long cheap(char *floor)
{
	return deep(0, floor);
}

/* The calls that should have been short, and that a busy machine has made long. */
static long long held_up, held_up_ns;

static void count_if_held_up(long long call_ns)
{
	if (call_ns >= LONG_NS)
		held_up++, held_up_ns += call_ns;
}

static int wait_at_two_depths(void)
{
	char *floor = (char *)__builtin_frame_address(0) - 16384;

	connect_partner(&first);
	for (long round = 0; round < rounds; round++)
		count_if_held_up((round % 2 ? dear : cheap)(floor));
	tell_most("held up", held_up_ns);
	return 0;
}

/* The asker waits within its call, and for as long as its partner has their CPU. */
INLINE void add_wait(struct bracket *sum, long long call_ns)
{
	add(sum, (struct bracket){ first.busy_ns, call_ns });
}

int main(int argc, char **argv)
{
	struct bracket seldom_ns = {}, slow_ns = {};
	char byte;

	MUST(argc > 1 && pipe(is_stuck) == 0);
	rounds = atol(argv[1]);
	stay_on_cpu(sched_getcpu());
	if (argc > 2)
		return strcmp(argv[2], "locks") ? wait_at_two_depths() : share_semaphores();
	await_go();
	start_thread(get_stuck);
	MUST(read(is_stuck[0], &byte, 1) == 1);
	await_asleep(getpid());
	tell_most("stuck", unix_now());
	connect_partner(&first);

	for (long round = 1; round <= rounds; round++) {
		long long call_ns = round % 4 ? often(&first, 0) : seldom(&first, SELDOM_NS);

		if (round % 4 == 0)
			add_wait(&seldom_ns, call_ns);
		count_if_held_up(call_ns);
		if (round % RARE_EVERY == 0)
			add_wait(&slow_ns, slow(&first, SLOW_NS));
	}
	tell("tid", gettid());
	tell_bracket("seldom", seldom_ns);
	tell_bracket("slow", slow_ns);
	tell("held up", held_up);
	tell_most("held up", held_up_ns);
	tell("slows", rounds / RARE_EVERY);
	idle_for(100 * MS);
	tell("done", 0);
	pause();
}
