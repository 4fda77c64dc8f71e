// The locks of the C++ library. See locks.c.
#include "truth.h"
#include <barrier>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <thread>

namespace shop {
std::mutex ledger, guard;
std::shared_mutex catalogue;
std::condition_variable news;
std::promise<void> delivery;
std::counting_semaphore<> tickets(0);
std::latch opening(1);
std::barrier gate(2);
}

#define WAITER(name, call)                  \
	FRAME void name()                   \
	{                                   \
		long long start = now();    \
		call;                       \
		tell(#name, now() - start); \
	}

WAITER(wait_mutex, std::lock_guard held(shop::ledger))
WAITER(wait_reader, std::shared_lock held(shop::catalogue))
WAITER(wait_writer, std::unique_lock held(shop::catalogue))
WAITER(wait_condition, std::unique_lock held(shop::guard); shop::news.wait(held))
WAITER(wait_future, shop::delivery.get_future().wait())
WAITER(wait_semaphore, shop::tickets.acquire())
WAITER(wait_latch, shop::opening.wait())
WAITER(wait_barrier, shop::gate.arrive_and_wait())

template <typename Release> void against(void (*waiter)(), Release release)
{
	std::thread thread(waiter);

	nap(150 * MS);
	release();
	thread.join();
}

int main()
{
	shop::ledger.lock();
	against(wait_mutex, [] { shop::ledger.unlock(); });
	shop::catalogue.lock();
	against(wait_reader, [] { shop::catalogue.unlock(); });
	shop::catalogue.lock_shared();
	against(wait_writer, [] { shop::catalogue.unlock_shared(); });
	against(wait_condition, [] { shop::news.notify_one(); });
	against(wait_future, [] { shop::delivery.set_value(); });
	against(wait_semaphore, [] { shop::tickets.release(); });
	against(wait_latch, [] { shop::opening.count_down(); });
	against(wait_barrier, [] { shop::gate.arrive_and_wait(); });
}
