// The locks of the C++ library. See locks.c.
#include "asleep.h"
#include <barrier>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>

namespace shop {
std::mutex ledger, guard;
std::shared_mutex catalogue;
std::condition_variable news;
std::promise<void> delivery;
std::counting_semaphore<> tickets(0);
std::latch opening(1);
std::barrier gate(2);
}

#define HOLD (50 * MS)

WAITER(wait_mutex, std::lock_guard held(shop::ledger))
WAITER(wait_reader, std::shared_lock held(shop::catalogue))
WAITER(wait_writer, std::unique_lock held(shop::catalogue))
WAITER(wait_condition, std::unique_lock held(shop::guard); shop::news.wait(held))
WAITER(wait_future, shop::delivery.get_future().wait())
WAITER(wait_semaphore, shop::tickets.acquire())
WAITER(wait_latch, shop::opening.wait())
WAITER(wait_barrier, shop::gate.arrive_and_wait())

int main()
{
	shop::ledger.lock();
	AGAINST(wait_mutex, HOLD, shop::ledger.unlock());
	shop::catalogue.lock();
	AGAINST(wait_reader, HOLD, shop::catalogue.unlock());
	shop::catalogue.lock_shared();
	AGAINST(wait_writer, HOLD, shop::catalogue.unlock_shared());
	AGAINST(wait_condition, HOLD, shop::news.notify_one());
	AGAINST(wait_future, HOLD, shop::delivery.set_value());
	AGAINST(wait_semaphore, HOLD, shop::tickets.release());
	AGAINST(wait_latch, HOLD, shop::opening.count_down());
	AGAINST(wait_barrier, HOLD, shop::gate.arrive_and_wait());
}
