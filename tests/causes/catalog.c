/* Six threads look things up under a mutex, which a seventh holds while it rebuilds the index. */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;

static void look_up(void)
{
	pthread_mutex_lock(&index_lock);
	pthread_mutex_unlock(&index_lock);
}

static void reindex(void)
{
	pthread_mutex_lock(&index_lock);
	usleep(90000);
	pthread_mutex_unlock(&index_lock);
}

static void *serve(void *unused)
{
	while (!usleep(1000))
		look_up();
	return unused;
}

int main(void)
{
	pthread_t thread;

	for (int i = 0; i < 6; i++)
		pthread_create(&thread, NULL, serve, NULL);
	for (int i = 0; i < 20 && !usleep(10000); i++)
		reindex();
}
