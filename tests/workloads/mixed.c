/* A thread named `worker` that runs in two functions and sleeps in a third, by turns. */
#include "work.h"

FRAME long long heavy_work(void)
{
	return spin(30 * MS);
}

FRAME long long light_work(void)
{
	return spin(10 * MS);
}

FRAME struct bracket rest(void)
{
	return nap(30 * MS);
}

FRAME void *worker(void *unused)
{
	long long start = now();
	struct bracket heavy = {}, light = {}, slept = {};

	pthread_setname_np(pthread_self(), "worker");
	for (int round = 0; round < 20; round++) {
		add_work(&heavy, heavy_work);
		add_work(&light, light_work);
		add(&slept, rest());
	}
	tell("tid", gettid());
	tell_bracket("heavy_work", heavy);
	tell_bracket("light_work", light);
	tell_naps("slept", slept);
	tell("stretches", stretches);
	tell_least("life", now() - start);
	tell("cpu", cpu_time());
	tell("delay", run_delay());
	return unused;
}

int main(void)
{
	live(worker);
}
