/* The waits of locks.c that musl has too. */
#include "asleep.h"
#include <semaphore.h>

#define HOLD (50 * MS)

static pthread_mutex_t ledger, guard, shelves[4];
static pthread_cond_t news;
static pthread_rwlock_t catalogue;
static sem_t tickets, leave;

FRAME void *linger(void *unused)
{
	sem_wait(&leave);
	return unused;
}

WAITER(wait_mutex, pthread_mutex_lock(&ledger))
WAITER(wait_shelf, pthread_mutex_lock(&shelves[2]))
WAITER(wait_reader, pthread_rwlock_rdlock(&catalogue); pthread_rwlock_unlock(&catalogue))
WAITER(wait_writer, pthread_rwlock_wrlock(&catalogue))
WAITER(wait_semaphore, sem_wait(&tickets))
WAITER(wait_condition, pthread_mutex_lock(&guard); pthread_cond_wait(&news, &guard))
WAITER(wait_join, pthread_join(start_thread(linger), NULL))

int main(void)
{
	pthread_mutex_lock(&ledger);
	AGAINST(wait_mutex, HOLD, pthread_mutex_unlock(&ledger));
	pthread_mutex_lock(&shelves[2]);
	AGAINST(wait_shelf, HOLD, pthread_mutex_unlock(&shelves[2]));
	pthread_rwlock_wrlock(&catalogue);
	AGAINST(wait_reader, HOLD, pthread_rwlock_unlock(&catalogue));
	pthread_rwlock_rdlock(&catalogue);
	AGAINST(wait_writer, HOLD, pthread_rwlock_unlock(&catalogue));
	AGAINST(wait_semaphore, HOLD, sem_post(&tickets));
	AGAINST(wait_condition, HOLD, pthread_cond_signal(&news));
	AGAINST(wait_join, HOLD, sem_post(&leave));
}
