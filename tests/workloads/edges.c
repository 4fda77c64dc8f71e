/* One wait for each way of lying across a window that opens just before `go`. */
#include "truth.h"
#include <semaphore.h>

static sem_t release_early, start_late;

FRAME void spans_window(void)
{
	pause();
}

FRAME void began_before(void)
{
	sem_wait(&release_early);
	stamp("began_before_end");
}

FRAME void ends_after(void)
{
	stamp("ends_after_start");
	pause();
}

FRAME void *first(void *unused)
{
	spans_window();
	return unused;
}

FRAME void *second(void *unused)
{
	began_before();
	return unused;
}

FRAME void *third(void *unused)
{
	sem_wait(&start_late);
	ends_after();
	return unused;
}

FRAME void lies_inside(void)
{
	tell("lies_inside", nap(500 * MS));
}

int main(void)
{
	sem_init(&release_early, 0, 0);
	sem_init(&start_late, 0, 0);
	start_thread(first);
	start_thread(second);
	start_thread(third);
	nap(300 * MS);
	await_go();
	nap(200 * MS);
	lies_inside();
	sem_post(&release_early);
	sem_post(&start_late);
	pause();
}
