/* Loads that strain a tracer's memory and buffers: strain MODE [NUMBER]. */
#include "truth.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define DEPTH 20
#define PAGE 4096
#define THREADS 4

static char **arguments;

static long number(void)
{
	return atol(arguments[2]);
}

static __thread struct bracket slept;

FRAME void doze(void)
{
	add(&slept, nap_surely(20000));
}

FRAME void zero(long path, int depth);
FRAME void one(long path, int depth);

INLINE void descend(long path, int depth)
{
	depth ? (path & 1 ? one : zero)(path >> 1, depth - 1) : doze();
}

FRAME void zero(long path, int depth)
{
	descend(path, depth);
}

FRAME void one(long path, int depth)
{
	descend(path, depth);
}

FRAME void *wander(void *first)
{
	prctl(PR_SET_TIMERSLACK, 1);
	for (long path = (long)first; path < number(); path += THREADS)
		descend(path, DEPTH);
	tell_naps("dozed", slept);
	return NULL;
}

/* Sleeps once under each of NUMBER different stacks. */
static void stacks(void)
{
	pthread_t threads[THREADS];

	for (long at = 0; at < THREADS; at++)
		MUST(pthread_create(&threads[at], NULL, wander, (void *)at) == 0);
	for (int at = 0; at < THREADS; at++)
		pthread_join(threads[at], NULL);
}

FRAME void *brief(void *unused)
{
	doze();
	return unused;
}

/* NUMBER threads that each sleep once. */
static void threads(void)
{
	pthread_t threads[THREADS];

	for (long left = number(); left > 0; left -= THREADS) {
		for (int at = 0; at < THREADS; at++)
			threads[at] = start_thread(brief);
		for (int at = 0; at < THREADS; at++)
			pthread_join(threads[at], NULL);
	}
}

/* Makes a page executable NUMBER times, as a JIT does. Each time the kernel tells tracers of a mapping. */
static void mappings(void)
{
	char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long left = number(); left > 0; left--)
		MUST(mprotect(page, PAGE, PROT_WRITE) == 0 && mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
}

FRAME void last_naps(void)
{
	for (int round = 0; round < 10; round++)
		add(&slept, nap_surely(MS));
	tell_naps("napped", slept);
}

static void late(void)
{
	await_go();
	last_naps();
}

FRAME void *long_wait(void *unused)
{
	tell("waiting", 1);
	pause();
	return unused;
}

/* Fills a stopped tracer's ring with copies of a large stack, and then begins a wait that lasts. */
FRAME void flood(void)
{
	volatile char large[8 * PAGE];

	memset((char *)large, 1, sizeof(large));
	await_go();
	for (long path = 0; path < 4000; path++)
		descend(path, DEPTH);
	long_wait(NULL);
}

/* Loads, runs and unloads each library that follows. */
static void libraries(void)
{
	for (char **path = arguments + 2; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);

		MUST(library);
		((void (*)(void))dlsym(library, "run"))();
		dlclose(library);
	}
}

/* Its frame is larger than the copy of a stack, so the rest has to be read from the process. */
FRAME void under_large_frame(void)
{
	volatile char large[30 * PAGE];

	large[0] = 1;
	tell("released", large[0]);
	for (;;)
		idle_for(50 * MS);
}

/* Unmapping a dirty page of a FUSE file waits for its server, with the memory lock held. */
static void hold_memory_lock(void)
{
	int file = open(arguments[2], O_RDWR);
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	MUST(page != MAP_FAILED);
	*page = 1;
	await_go();
	MUST(mmap(page, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
	under_large_frame();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "stacks", stacks }, { "threads", threads },	  { "mappings", mappings },	{ "late", late },
		{ "flood", flood },   { "libraries", libraries }, { "hold", hold_memory_lock }, { 0 },
	};

	arguments = argv;
	return run_mode(modes, argc, argv);
}
