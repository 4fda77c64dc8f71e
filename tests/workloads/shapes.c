/* Stacks that unwinders get wrong: shapes MODE [NUMBER]. */
#include "doze.h"
#include "work.h"
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

static int number;

FRAME void jailed(void)
{
	MUST(chroot("jail") == 0);
	await_go();
}

FRAME void keep_secret(void)
{
	volatile char secret[4096];

	for (size_t at = 0; at < sizeof(secret); at++)
		secret[at] = "hunter2!"[at % 8];
	doze();
}

FRAME void recurse(int depth)
{
	depth > 1 ? recurse(depth - 1) : doze();
}

FRAME void deep(void)
{
	recurse(number);
}

FRAME void on_signal(int signal)
{
	(void)signal;
	doze();
}

FRAME void interrupted(int flags)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = flags };

	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
}

FRAME void in_handler(void)
{
	interrupted(0);
}

FRAME void on_other_stack(void)
{
	stack_t stack = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };

	MUST(sigaltstack(&stack, NULL) == 0);
	interrupted(SA_ONSTACK);
}

FRAME void read_clock(void)
{
	for (long long end = now() + 500 * MS; now() < end;)
		;
}

/* Most of each buffer is never touched, so its pages do not exist. */
FRAME void large_frame(int depth)
{
	volatile char buffer[256 << 10];

	buffer[0] = 1;
	depth > 1 ? large_frame(depth - 1) : tell_naps("slept", nap(500 * MS));
	buffer[1] = buffer[0];
}

FRAME void large_frames(void)
{
	large_frame(4);
}

FRAME void busy_frame(int depth)
{
	volatile char buffer[64 << 10];

	buffer[0] = 1;
	depth > 1 ? busy_frame(depth - 1) : (void)spin(50 * MS);
	buffer[1] = buffer[0];
}

FRAME void busy_frames(void)
{
	busy_frame(3);
}

FRAME void busy_leaf(void)
{
	spin(50 * MS);
}

/* It is larger than all that xprof copies. */
FRAME void busy_under_huge_frame(void)
{
	volatile char buffer[2 << 20];

	buffer[0] = 1;
	busy_leaf();
	buffer[1] = buffer[0];
}

/* An over-aligned and a variable-sized local make gcc describe the frame with expressions. */
FRAME void realigned(int size)
{
	volatile char aligned[64] __attribute__((aligned(64))), variable[size];

	aligned[0] = variable[0] = 1;
	doze();
	aligned[1] = variable[0] + aligned[0];
}

FRAME void variable_frame(void)
{
	volatile char variable[number + 1];

	variable[0] = 1;
	realigned(100 + variable[0]);
}

/* The child blocks in opening a FIFO before its exec, so the parent waits inside clone. */
FRAME void spawner(void)
{
	posix_spawn_file_actions_t actions;
	char *arguments[] = { "/bin/true", NULL };
	pid_t child;

	MUST(mkfifo("fifo", 0600) == 0);
	if (fork() == 0) {
		keep_waiting("spawn", getppid(), 200 * MS);
		_exit(open("fifo", O_WRONLY) < 0);
	}
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, 3, "fifo", O_RDONLY, 0);
	long long start = now();

	MUST(posix_spawn(&child, arguments[0], &actions, NULL, arguments, NULL) == 0);
	tell_most("spawn", now() - start);
}

FRAME void *survivor(void *unused)
{
	idle_for(100 * MS);
	await_go();
	doze();
	return unused;
}

FRAME void leave_early(void)
{
	start_thread(survivor);
	pthread_exit(NULL);
}

/* Calls doze from generated code, with a frame pointer or, if NUMBER is 1, with a spoilt one. If it
 * is 2, the code is Python's trampoline, which on x86-64 has none. If it is 3, a forked child runs the code. */
FRAME void enter_jit(void)
{
#ifdef __aarch64__
	/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
	unsigned code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };

	if (number == 1)
		code[1] = 0xd280001d; /* mov x29, #0 */
#else
	/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
	unsigned char code[11] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };

	if (number == 1)
		memcpy(code + 1, "\x48\x31\xed", 3); /* xor %rbp,%rbp */
	/* sub $8,%rsp; call *%rcx; add $8,%rsp; ret */
	if (number == 2)
		memcpy(code, "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", sizeof(code));
#endif
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, (char *)page + sizeof(code));
	MUST(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");

	MUST(map);
	fprintf(map, "%lx %zx JS:*compiled app.js;7\n", (unsigned long)page, sizeof(code));
	fclose(map);
	tell("pid", getpid());
	if (number == 3 && fork() != 0)
		exit(wait(NULL) < 0);
	((void (*)(void (*)(void), long, long, void (*)(void)))page)(doze, 0, 0, doze);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "deep", deep },
		{ "signal", in_handler },
		{ "altstack", on_other_stack },
		{ "vdso", read_clock },
		{ "large", large_frames },
		{ "large-busy", busy_frames },
		{ "huge-busy", busy_under_huge_frame },
		{ "realigned", variable_frame },
		{ "spawn", spawner },
		{ "leave-early", leave_early },
		{ "jit", enter_jit },
		{ "jail", jailed },
		{ "secret", keep_secret },
		{ 0 },
	};

	number = argc > 2 ? atoi(argv[2]) : 0;
	return run_mode(modes, argc, argv);
}
