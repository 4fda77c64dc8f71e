/* The least that a wait lasts: from when another thread has seen it asleep, until that thread ends it. */
#pragma once
#include "truth.h"

#ifdef __FreeBSD__
#include <pthread_np.h>
#include <sys/sysctl.h>
#include <sys/user.h>

/* Zig would link the semaphores of FreeBSD 8, which libthr keeps for old programs. */
__asm__(".symver sem_init, sem_init@FBSD_1.2; .symver sem_post, sem_post@FBSD_1.2; .symver sem_wait, sem_wait@FBSD_1.2");

#define gettid pthread_getthreadid_np

/* Zero if one is awake. Otherwise a number that changes if one has slept anew, as for a kernel lock. */
INLINE int others_are_asleep(pid_t process)
{
	static struct kinfo_proc threads[1024];
	int query[] = { CTL_KERN, KERN_PROC, KERN_PROC_PID | KERN_PROC_INC_THREAD, process };
	size_t bytes = sizeof(threads);
	int awake = 0, sleeps = 1;

	MUST(sysctl(query, 4, threads, &bytes, NULL, 0) == 0);
	for (struct kinfo_proc *it = threads; it < threads + bytes / sizeof(*it); it++) {
		if (it->ki_tid != gettid()) {
			awake += it->ki_stat != SSLEEP && it->ki_stat != SSTOP;
			sleeps += it->ki_rusage.ru_nvcsw;
		}
	}
	return awake ? 0 : sleeps;
}
#else
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>

/* The start of one of a thread's files in /proc. It is empty if the thread has ended. */
INLINE char *read_thread_file(char text[128], pid_t process, int thread, const char *name)
{
	snprintf(text, 128, "/proc/%d/task/%d/%s", process, thread, name);

	int file = open(text, O_RDONLY);
	ssize_t length = read(file, text, 127);

	close(file);
	text[length > 0 ? length : 0] = 0;
	return text;
}

/* A thread sets its state before it leaves the CPU. The file `syscall` has a number only once it has left. */
INLINE int is_asleep(pid_t process, int thread)
{
	char text[128];
	const char *name_end = strrchr(read_thread_file(text, process, thread, "stat"), ')');
	char state = name_end ? name_end[2] : 0;
	char call = *read_thread_file(text, process, thread, "syscall");

	return state == 'T' ? call != 'r' : (state == 'S' || state == 'D') && isdigit(call);
}

INLINE int others_are_asleep(pid_t process)
{
	char path[64];
	int awake = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", process);

	DIR *threads = opendir(path);

	MUST(threads);
	for (struct dirent *entry; !awake && (entry = readdir(threads));) {
		int thread = atoi(entry->d_name);

		awake = thread && thread != gettid() && !is_asleep(process, thread);
	}
	closedir(threads);
	return !awake;
}
#endif

/*
 * Returns the time when every thread of `process`, apart from the caller, is stopped or asleep in a
 * system call. It looks twice, because a thread may start or wake another during the first look.
 */
FRAME long long await_asleep(pid_t process)
{
	for (int first; !(first = others_are_asleep(process)) || others_are_asleep(process) != first;)
		idle_for(MS / 2);
	return now();
}

/* Lets the other threads of `process` wait for `ns`, and tells that as the least of the wait `name`. */
INLINE void keep_waiting(const char *name, pid_t process, long long ns)
{
	long long since = await_asleep(process);

	idle_for(ns);
	tell_least(name, now() - since);
}

/* Defines the body of a thread that waits in `call`, and tells the most of that wait under its own name. */
#define WAITER(name, call)                       \
	FRAME void *name(void *unused)           \
	{                                        \
		long long start = now();         \
		call;                            \
		tell_most(#name, now() - start); \
		return unused;                   \
	}

/* Lets a WAITER wait for `ns`, and then lets it go. */
#define AGAINST(waiter, ns, release)                     \
	do {                                             \
		pthread_t thread = start_thread(waiter); \
		keep_waiting(#waiter, getpid(), ns);     \
		release;                                 \
		pthread_join(thread, NULL);              \
	} while (0)

/* Runs a WAITER whose call gives up after `ns`. Returns the least of its wait. */
INLINE long long await_timeout(void *(*waiter)(void *), long long ns)
{
	long long due = now() + ns;
	pthread_t thread = start_thread(waiter);
	long long since = await_asleep(getpid());

	pthread_join(thread, NULL);
	return due - since;
}

#define TIMING_OUT(waiter, ns) tell_least(#waiter, await_timeout(waiter, ns))

/*
 * Starts the thread of a wait that outlasts the trace. The thread tells the least of `ends_after_start`.
 * This tells the most, lets the wait go on for a while, and says `done`.
 */
INLINE void start_last_wait(void *(*waiter)(void *))
{
	start_thread(waiter);
	await_asleep(getpid());
	tell_most("ends_after_start", unix_now());
	idle_for(100 * MS);
	tell("done", 1);
}
