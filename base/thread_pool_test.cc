#include "base/thread_pool.h"

#include <future>
#include <string>

#include "tests/support/testing.h"

namespace polaris {
namespace {

TEST(ThreadPool, OwnersTakeTurnsAndEachKeepsItsOrder) {
  ThreadPool pool(1);
  std::promise<void> all_posted;
  pool.Post([posted = all_posted.get_future()] { posted.wait(); });
  std::string order;
  for (const char name : std::string("abcdXY1")) {
    const uint64_t owner = name >= 'a' ? 1 : name >= 'A' ? 2 : 3;
    pool.Post([&order, name] { order += name; }, owner);
  }
  all_posted.set_value();
  pool.AwaitIdle();
  EXPECT_EQ(order, "aX1bYcd");
}

}  // namespace
}  // namespace polaris
