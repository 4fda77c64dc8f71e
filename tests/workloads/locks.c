/* Waits for the locks of user space. In each mode the main thread holds a lock while another
 * waits for it in a function named `wait_...`, and tells how long under that function's name. */
#include "asleep.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define HOLD (50 * MS)
#define TIMEOUT (150 * MS)
#define FUTEX_WAITV_CALL 449
#define FUTEX_WAIT_CALL 455
#define FUTEX_32_BITS 2

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, inheriting, robust;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER, shelves[4];
static pthread_cond_t never = PTHREAD_COND_INITIALIZER, news = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t catalogue = PTHREAD_RWLOCK_INITIALIZER, *on_heap;
static pthread_barrier_t gate;
static sem_t tickets;
static unsigned word;
static int set;

#define SOON(clock) (struct timespec[]){ as_timespec(clock_ns(clock) + TIMEOUT) }

WAITER(wait_mutex, pthread_mutex_lock(&ledger); pthread_mutex_unlock(&ledger))
WAITER(wait_timed_mutex, MUST(pthread_mutex_timedlock(&ledger, SOON(CLOCK_REALTIME)) == ETIMEDOUT))
WAITER(wait_inheriting, pthread_mutex_lock(&inheriting))
WAITER(wait_timed_inheriting, MUST(pthread_mutex_clocklock(&inheriting, CLOCK_MONOTONIC, SOON(CLOCK_MONOTONIC))))
WAITER(wait_robust, pthread_mutex_lock(&robust))
WAITER(wait_shelf, pthread_mutex_lock(&shelves[2]))
WAITER(wait_reader, pthread_rwlock_rdlock(&catalogue); pthread_rwlock_unlock(&catalogue))
WAITER(wait_writer, pthread_rwlock_wrlock(&catalogue); pthread_rwlock_unlock(&catalogue))
WAITER(wait_heap_reader, pthread_rwlock_rdlock(on_heap); pthread_rwlock_unlock(on_heap))
WAITER(wait_heap_writer, pthread_rwlock_wrlock(on_heap); pthread_rwlock_unlock(on_heap))
WAITER(wait_semaphore, sem_wait(&tickets))
WAITER(wait_timed_semaphore, MUST(sem_timedwait(&tickets, SOON(CLOCK_REALTIME))))
WAITER(wait_condition, pthread_mutex_lock(&guard); pthread_cond_timedwait(&never, &guard, SOON(CLOCK_REALTIME));
       pthread_mutex_unlock(&guard))
WAITER(wait_barrier, pthread_barrier_wait(&gate))
WAITER(wait_join, pthread_join(start_thread(wait_condition), NULL))

FRAME void *relock(void *unused)
{
	pthread_mutex_lock(&guard);
	pthread_cond_wait(&news, &guard);
	pthread_mutex_unlock(&guard);
	return unused;
}

static void init_mutex(pthread_mutex_t *mutex, int protocol, int robustness)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutexattr_setrobust(&attributes, robustness);
	pthread_mutex_init(mutex, &attributes);
}

static void mutexes(void)
{
	init_mutex(&inheriting, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
	init_mutex(&robust, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_t *all[] = { &ledger, &inheriting, &robust, &shelves[2] };

	for (int i = 0; i < 4; i++)
		pthread_mutex_lock(all[i]);
	TIMING_OUT(wait_timed_mutex, TIMEOUT);
	TIMING_OUT(wait_timed_inheriting, TIMEOUT);
	AGAINST(wait_mutex, HOLD, pthread_mutex_unlock(&ledger));
	AGAINST(wait_inheriting, HOLD, pthread_mutex_unlock(&inheriting));
	AGAINST(wait_robust, HOLD, pthread_mutex_unlock(&robust));
	AGAINST(wait_shelf, HOLD, pthread_mutex_unlock(&shelves[2]));
}

static void glibc(void)
{
	mutexes();
	pthread_rwlock_init(on_heap = malloc(sizeof(*on_heap)), NULL);
	tell("on_heap", (long long)on_heap);
	pthread_rwlock_wrlock(&catalogue);
	AGAINST(wait_reader, HOLD, pthread_rwlock_unlock(&catalogue));
	pthread_rwlock_rdlock(&catalogue);
	AGAINST(wait_writer, HOLD, pthread_rwlock_unlock(&catalogue));
	pthread_rwlock_wrlock(on_heap);
	AGAINST(wait_heap_reader, HOLD, pthread_rwlock_unlock(on_heap));
	pthread_rwlock_wrlock(on_heap);
	AGAINST(wait_heap_writer, HOLD, pthread_rwlock_unlock(on_heap));
	sem_init(&tickets, 0, 0);
	TIMING_OUT(wait_timed_semaphore, TIMEOUT);
	AGAINST(wait_semaphore, HOLD, sem_post(&tickets));
	pthread_barrier_init(&gate, NULL, 2);
	AGAINST(wait_barrier, HOLD, pthread_barrier_wait(&gate));
	
	long long least = await_timeout(wait_join, TIMEOUT);

	tell_least("wait_join", least);
	tell_least("wait_condition", least);

	/* The signalled thread has to wait for its mutex. */
	pthread_t thread = start_thread(relock);

	await_asleep(getpid());
	pthread_mutex_lock(&guard);

	long long start = now();

	pthread_cond_signal(&news);
	keep_waiting("relock", getpid(), HOLD);
	pthread_mutex_unlock(&guard);
	pthread_join(thread, NULL);
	tell_most("relock", now() - start);
}

INLINE void wait_on_words(unsigned count)
{
	unsigned long long waiters[2][3] = { { 0, (size_t)&word, FUTEX_32_BITS }, { 0, (size_t)&word, FUTEX_32_BITS } };

	syscall(FUTEX_WAITV_CALL, waiters, count, 0, SOON(CLOCK_MONOTONIC), CLOCK_MONOTONIC);
}

INLINE void lock_file(int command)
{
	struct flock whole = { .l_type = F_WRLCK };
	int file = open("stock.db", O_RDWR | O_CREAT, 0600);

	MUST(command ? fcntl(file, command, &whole) == 0 : flock(file, LOCK_EX) == 0);
	close(file);
}

#define TAKE_ONE (struct sembuf[]){ { 0, -1, 0 } }
#define FOR_TIMEOUT (struct timespec[]){ { 0, TIMEOUT } }

WAITER(wait_plain, syscall(SYS_futex, &word, FUTEX_WAIT, 0, FOR_TIMEOUT))
WAITER(wait_bitset, syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, SOON(CLOCK_MONOTONIC), NULL, 1))
WAITER(wait_requeue, syscall(SYS_futex, &word, FUTEX_WAIT_REQUEUE_PI, 0, SOON(CLOCK_MONOTONIC), &set))
WAITER(wait_one_of_one, wait_on_words(1))
WAITER(wait_one_of_two, wait_on_words(2))
WAITER(wait_futex2, if (syscall(FUTEX_WAIT_CALL, &word, 0, 1, FUTEX_32_BITS, SOON(CLOCK_MONOTONIC), CLOCK_MONOTONIC) &&
			errno == ENOSYS) return unused)
WAITER(wait_sysv, semop(set, TAKE_ONE, 1))
WAITER(wait_timed_sysv, semtimedop(set, TAKE_ONE, 1, FOR_TIMEOUT))
WAITER(wait_flock, lock_file(0))
WAITER(wait_fcntl, lock_file(F_SETLKW))
WAITER(wait_open_file, lock_file(F_OFD_SETLKW))

static void calls(void)
{
	int file = open("stock.db", O_RDWR | O_CREAT, 0600);
	struct flock locked = { .l_type = F_WRLCK }, unlocked = { .l_type = F_UNLCK };

	TIMING_OUT(wait_plain, TIMEOUT);
	TIMING_OUT(wait_bitset, TIMEOUT);
	TIMING_OUT(wait_requeue, TIMEOUT);
	TIMING_OUT(wait_one_of_one, TIMEOUT);
	TIMING_OUT(wait_one_of_two, TIMEOUT);
	TIMING_OUT(wait_futex2, TIMEOUT);
	tell("set", set = semget(IPC_PRIVATE, 1, 0600));
	TIMING_OUT(wait_timed_sysv, TIMEOUT);
	AGAINST(wait_sysv, HOLD, semctl(set, 0, SETVAL, 1));
	semctl(set, 0, IPC_RMID);
	flock(file, LOCK_EX);
	AGAINST(wait_flock, HOLD, flock(file, LOCK_UN));
	fcntl(file, F_OFD_SETLK, &locked);
	AGAINST(wait_fcntl, HOLD, fcntl(file, F_OFD_SETLK, &unlocked));
	fcntl(file, F_OFD_SETLK, &locked);
	AGAINST(wait_open_file, HOLD, fcntl(file, F_OFD_SETLK, &unlocked));
}

WAITER(wait_restarted, syscall(SYS_futex, &word, FUTEX_WAIT, 0, (struct timespec[]){ { 0, 4 * TIMEOUT } }))
WAITER(restarted_nap, idle_for(4 * TIMEOUT))

/* A stop makes the kernel restart both timed waits under another system call. */
static void restarted(void)
{
	long long due = now() + 4 * TIMEOUT;
	pid_t child = fork();

	if (!child) {
		pthread_t napper = start_thread(restarted_nap);

		wait_restarted(NULL);
		pthread_join(napper, NULL);
		exit(0);
	}
	keep_waiting("wait_restarted", child, HOLD);
	kill(child, SIGSTOP);
	waitpid(child, NULL, WUNTRACED);
	kill(child, SIGCONT);
	tell_least("wait_restarted", due - await_asleep(child));
	waitpid(child, NULL, 0);
}

static sem_t held, wanted, taken;
static long long waited;

FRAME void *victim(void *unused)
{
	for (;;) {
		while (sem_trywait(&held))
			idle_for(MS / 4);
		sem_post(&wanted);

		long long start = now();

		pthread_mutex_lock(&ledger);
		waited = now() - start;
		pthread_mutex_unlock(&ledger);
		sem_post(&taken);
	}
	return unused;
}

FRAME void *idler(void *unused)
{
	pthread_mutex_lock(&guard);
	pthread_cond_wait(&never, &guard);
	return unused;
}

INLINE void hold_for(const char *name, long long ns)
{
	pthread_mutex_lock(&ledger);
	sem_post(&held);
	while (sem_trywait(&wanted))
		idle_for(MS / 4);
	keep_waiting(name, getpid(), ns);
	pthread_mutex_unlock(&ledger);
	while (sem_trywait(&taken))
		idle_for(MS / 4);
	tell_most(name, waited);
}

FRAME void long_holder(void)
{
	hold_for("long_holder", 40 * MS);
}

FRAME void short_holder(void)
{
	hold_for("short_holder", 10 * MS);
}

static void holders(void)
{
	sem_init(&held, 0, 0);
	sem_init(&wanted, 0, 0);
	sem_init(&taken, 0, 0);
	start_thread(idler);
	start_thread(victim);
	for (int round = 0; round < 10; round++) {
		long_holder();
		short_holder();
	}
}

FRAME void *one_way(void *unused)
{
	pthread_mutex_lock(&ledger);
	pthread_barrier_wait(&gate);
	pthread_mutex_lock(&guard);
	return unused;
}

FRAME void *other_way(void *unused)
{
	pthread_mutex_lock(&guard);
	pthread_barrier_wait(&gate);
	pthread_mutex_lock(&ledger);
	return unused;
}

FRAME void *began_before(void *unused)
{
	pthread_mutex_lock(&shelves[0]);
	tell_most("began_before_end", unix_now());
	return unused;
}

FRAME void *ends_after(void *unused)
{
	tell_least("ends_after_start", unix_now());
	pthread_mutex_lock(&shelves[1]);
	return unused;
}

/* A deadlock, and a wait across each edge of a window that opens just before `go`. */
static void edges(void)
{
	pthread_barrier_init(&gate, NULL, 2);
	pthread_mutex_lock(&shelves[0]);
	pthread_mutex_lock(&shelves[1]);
	start_thread(one_way);
	start_thread(other_way);
	start_thread(began_before);
	await_asleep(getpid());
	await_go();
	idle_for(HOLD);
	tell_least("began_before_end", unix_now());
	pthread_mutex_unlock(&shelves[0]);
	start_last_wait(ends_after);
	pause();
}

static void on_signal(int number)
{
	(void)number;
}

FRAME void release_ledger(void)
{
	pthread_mutex_unlock(&ledger);
}

/* One wait, which two signals and a stop interrupt. */
static void signalled(void)
{
	signal(SIGUSR1, on_signal);
	pthread_mutex_lock(&ledger);

	pthread_t waiter = start_thread(wait_mutex);

	for (int i = 0; i < 2; i++)
		keep_waiting("wait_mutex", getpid(), HOLD), pthread_kill(waiter, SIGUSR1);
	if (!fork()) {
		keep_waiting("wait_mutex", getppid(), HOLD), kill(getppid(), SIGSTOP);
		keep_waiting("wait_mutex", getppid(), HOLD), kill(getppid(), SIGCONT);
		_exit(0);
	}
	wait(NULL);
	keep_waiting("wait_mutex", getpid(), HOLD);
	release_ledger();
	pthread_join(waiter, NULL);
}

int main(int argc, char **argv)
{
	const struct mode modes[] = {
		{ "glibc", glibc },	{ "calls", calls }, { "restarted", restarted },
		{ "holders", holders }, { "edges", edges }, { "signalled", signalled }, {},
	};

	return run_mode(modes, argc, argv);
}
