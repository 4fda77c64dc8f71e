/* Runs two libraries at one address: loader turns|siblings APPLE PEAR. */
#include "truth.h"
#include <dlfcn.h>
#include <sys/wait.h>

#ifdef __FreeBSD__
#include <sys/procctl.h>

/* FreeBSD would choose a random address for each library. */
static void stop_randomising(char **argv)
{
	int setting;

	MUST(procctl(P_PID, getpid(), PROC_ASLR_STATUS, &setting) == 0);
	if (setting & PROC_ASLR_ACTIVE) {
		setting = PROC_ASLR_FORCE_DISABLE;
		MUST(procctl(P_PID, getpid(), PROC_ASLR_CTL, &setting) == 0 && execv(argv[0], argv) == 0);
	}
}
#else
#define stop_randomising(argv)
#endif

static char **libraries;

FRAME void use(int which)
{
	void *library = dlopen(libraries[which], RTLD_NOW);

	MUST(library);
	void (*run)(void) = (void (*)(void))dlsym(library, "run");

	run();
	tell("address", (long long)run);
	dlclose(library);
}

FRAME void turns(void)
{
	for (int round = 0; round < 30; round++)
		use(round % 2);
}

FRAME void siblings(void)
{
	idle_for(10 * MS);
	for (int round = 0; round < 30; round++) {
		if (fork() == 0) {
			use(round % 2);
			_exit(0);
		}
		wait(NULL);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "turns", turns }, { "siblings", siblings }, { 0 } };

	MUST(argc == 4);
	stop_randomising(argv);
	/* The first reading of a clock may map its device, and so move all later libraries. */
	tell("started", now());
	libraries = argv + 2;
	return run_mode(modes, argc, argv);
}
