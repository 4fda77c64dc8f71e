/* One wait for each way of lying across a window that opens just before `go`. */
#include "asleep.h"
#include <semaphore.h>

static sem_t release_early;

FRAME void *spans_window(void *unused)
{
	pause();
	return unused;
}

FRAME void *began_before(void *unused)
{
	sem_wait(&release_early);
	tell_most("began_before_end", unix_now());
	return unused;
}

FRAME void *ends_after(void *unused)
{
	tell_least("ends_after_start", unix_now());
	pause();
	return unused;
}

FRAME void lies_inside(void)
{
	tell_naps("lies_inside", nap(200 * MS));
}

int main(void)
{
	sem_init(&release_early, 0, 0);
	start_thread(spans_window);
	start_thread(began_before);
	await_asleep(getpid());
	await_go();
	lies_inside();
	tell_least("began_before_end", unix_now());
	sem_post(&release_early);
	start_last_wait(ends_after);
	pause();
}
