/* Eight threads that share no data. Each request takes a buffer so large that malloc maps it. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define THREADS 8

static void handle_request(void)
{
	char *buffer = malloc(64 << 20);

	memset(buffer, 1, 1 << 16);
	free(buffer);
}

static void *worker(void *unused)
{
	for (int i = 0; i < 2000; i++)
		handle_request();
	return unused;
}

int main(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, worker, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}
