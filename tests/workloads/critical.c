/* Programs with a known critical path. Each part tells how long it took by its own clock. */
#include "truth.h"
#include <sys/socket.h>
#include <sys/un.h>

#define REQUESTS 400
/* Defines a function that does `work`, and run_NAME, which tells its length. Telling can cost the CPU, and so is outside. */
#define PART(name, work)                                                        \
	static FRAME long long name(void)                                       \
	{                                                                       \
		long long began = now();                                        \
		work;                                                           \
		return now() - began;                                           \
	}                                                                       \
	INLINE void run_##name(void)                                            \
	{                                                                       \
		long long began = now(), inside = name();                       \
		tell_bracket(#name, (struct bracket){ inside, now() - began }); \
	}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile int is_held, is_wanted, is_over, posted, served;
static const struct sockaddr_un address = { AF_UNIX, "socket" };

INLINE void spin(long long ns)
{
	for (long long end = now() + ns; now() < end;)
		;
}

PART(prepare, spin(150 * MS))
PART(compute, spin(200 * MS))
PART(download, idle_for(200 * MS))
PART(reindex, idle_for(200 * MS))
PART(finish, spin(150 * MS))
PART(alongside, idle_for(100 * MS))
PART(decoy_job, idle_for(300 * MS))

/* It runs for longer than any part, and is waited for in the end. */
static FRAME void *decoy(void *unused)
{
	while (!is_over)
		idle_for(MS);
	return unused;
}

static FRAME void *worker(void *unused)
{
	run_compute();
	run_download();
	return unused;
}

static FRAME void *holder(void *unused)
{
	pthread_mutex_lock(&lock);
	is_held = 1;
	while (!is_wanted)
		idle_for(MS / 10);
	run_reindex();
	pthread_mutex_unlock(&lock);
	return unused;
}

static void threads(void)
{
	long long began = now();
	pthread_t helper = start_thread(decoy), locker = start_thread(holder), job;

	run_prepare();
	job = start_thread(worker);
	run_alongside();
	pthread_join(job, NULL);
	MUST(is_held);
	is_wanted = 1;
	pthread_mutex_lock(&lock);
	run_finish();
	is_over = 1;
	pthread_join(helper, NULL);
	pthread_join(locker, NULL);
	tell("elapsed", now() - began);
}

/* Its truth goes to descriptor 3, since stdout is the pipe. */
static void produce(void)
{
	int out = dup(STDOUT_FILENO);

	dup2(3, STDOUT_FILENO);
	/* On a busy machine the shell starts the consumer late, and that would be on the path. */
	idle_for(80 * MS);
	run_compute();
	MUST(write(out, "x", 1) == 1);
}

static void consume(void)
{
	char byte;

	run_alongside();
	MUST(read(STDIN_FILENO, &byte, 1) == 1);
	run_finish();
}

static FRAME void fetch_row(void)
{
	idle_for(MS);
}

static FRAME void fetch_each_row(void)
{
	for (int row = 0; row < 60; row++)
		fetch_row();
}

/* One in a hundred is slow, by many short waits. */
FRAME void handle(int request)
{
	long long began = now();

	if (request % 100 == 50) {
		fetch_each_row();
		tell("slow", now() - began);
	} else {
		fetch_row();
	}
}

static FRAME void *serve(void *unused)
{
	for (int request = 0; request < REQUESTS; request++) {
		pthread_mutex_lock(&lock);
		while (posted == request)
			pthread_cond_wait(&changed, &lock);
		pthread_mutex_unlock(&lock);
		handle(request);
		served++;
	}
	return unused;
}

static void server(void)
{
	start_thread(serve);
	await_go();
	while (posted < REQUESTS) {
		pthread_mutex_lock(&lock);
		posted++;
		pthread_mutex_unlock(&lock);
		pthread_cond_signal(&changed);
		while (served < posted)
			idle_for(MS);
		idle_for(MS / 2);
	}
	tell("done", 0);
	pause();
}

static void backend(void)
{
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	MUST(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 4));
	tell("ready", 0);
	for (;;) {
		int client = accept(listener, NULL, NULL);

		run_compute();
		close(client);
	}
}

static void client(void)
{
	int connection = socket(AF_UNIX, SOCK_STREAM, 0);
	char byte;

	MUST(!connect(connection, (void *)&address, sizeof(address)) && !read(connection, &byte, 1));
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "threads", threads }, { "produce", produce },	  { "consume", consume }, { "server", server },
		{ "backend", backend }, { "client", client },	  { "compute", run_compute }, { "download", run_download },
		{ "finish", run_finish },	{ "decoy", run_decoy_job }, {},
	};

	return run_mode(modes, argc, argv);
}
