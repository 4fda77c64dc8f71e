/* What FreeBSD's DTrace gets wrong by itself: traps MODE [LIBRARY]. */
#include "../work.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/umtx.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold_one;
static unsigned word = 2;

FRAME void take_both(pthread_mutex_t *one, pthread_mutex_t *other)
{
	pthread_mutex_lock(one);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(other);
}

WAITER(forwards, take_both(&first, &second))
WAITER(backwards, take_both(&second, &first))
WAITER(await_work, pthread_mutex_lock(&own); pthread_cond_wait(&news, &own))
/* As Rust's locks do. The kernel cannot tell this from the wait for a condition. */
WAITER(lock_word, _umtx_op(&word, UMTX_OP_WAIT_UINT_PRIVATE, word, NULL, NULL))

static void deadlock(void)
{
	pthread_barrier_init(&both_hold_one, NULL, 2);
	start_thread(forwards);
	start_thread(backwards);
	start_thread(await_work);
	start_thread(lock_word);
	await_asleep(getpid());
	tell("word", (long)&word);
	await_go();
}

/* Naps with a number in the frame pointer's register, as code that is built without frame pointers may. */
FRAME void nap_spoilt(struct timespec *length)
{
	long call = SYS_nanosleep, rest = 0;

	__asm__ volatile("mov %%rbp, %%rbx; mov $3, %%ebp; syscall; mov %%rbx, %%rbp"
			 : "+a"(call), "+D"(length), "+S"(rest)
			 :
			 : "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory");
}

static void spoilt(void)
{
	struct timespec length = as_timespec(20 * MS);
	struct bracket slept = {};

	for (int round = 0; round < 30; round++) {
		struct bracket one = before_sleep(20 * MS);

		nap_spoilt(&length);
		add(&slept, after_sleep(one));
	}
	tell_naps("slept", slept);
}

FRAME void read_zeros(void)
{
	static char buffer[1 << 20];
	int zeros = open("/dev/zero", O_RDONLY);

	for (long long end = cpu_time() + 1000 * MS; cpu_time() < end;)
		MUST(read(zeros, buffer, sizeof(buffer)) > 0);
}

static const char *library;

FRAME void doze(void)
{
	tell_naps("slept", nap(300 * MS));
}

/* Calls doze from generated code, which lies where a library's function was. */
FRAME void reuse_address(void)
{
	/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
	const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *handle = dlopen(library, RTLD_NOW);
	char *run = dlsym(handle, "run"), *page = run - (long)run % 4096;

	MUST(handle && run && dlclose(handle) == 0);
	MUST(mmap(page, 8192, PROT_READ | PROT_WRITE, MAP_ANON | MAP_FIXED | MAP_EXCL, -1, 0) == page);
	memcpy(run, code, sizeof(code));
	MUST(mprotect(page, 8192, PROT_READ | PROT_EXEC) == 0);
	((void (*)(void (*)(void)))run)(doze);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "deadlock", deadlock }, { "spoilt", spoilt }, { "zeros", read_zeros }, { "reuse", reuse_address }, { 0 },
	};

	library = argv[argc - 1];
	return run_mode(modes, argc, argv);
}
