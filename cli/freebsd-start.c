/*
 * Lets a program that is linked for FreeBSD 14 start on 13 too. From 14 on, the start-up code calls this
 * function of the C library. `scripts/freebsd` links it in.
 */
#include <stdlib.h>

/* The dynamic loader has set `environ`, and run the constructors. */
void __libc_start1(int argc, char **argv, char **env, void (*at_exit)(void), int (*run)(int, char **, char **))
{
	atexit(at_exit);
	exit(run(argc, argv, env));
}
