/* Runs two libraries at one address: loader turns|siblings APPLE PEAR. */
#include "truth.h"
#include <dlfcn.h>
#include <sys/wait.h>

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
	libraries = argv + 2;
	return run_mode(modes, argc, argv);
}
