#include "base/heap_slack.h"

#include <sys/resource.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "tests/support/testing.h"

namespace polaris {
namespace {

// As gRPC does with what it reads of a download.
int64_t FaultsOfFillingAndFreeing() {
  rusage before{}, after{};
  getrusage(RUSAGE_THREAD, &before);
  for (int round = 0; round < 20; ++round) {
    const std::vector<std::string> pieces(64, std::string(64 * kKiB, 'x'));
  }
  getrusage(RUSAGE_THREAD, &after);
  return after.ru_minflt - before.ru_minflt;
}

TEST(HeapSlack, FreedChunksAreNotFaultedInAgain) {
  if (kSlowdown > 1) GTEST_SKIP() << "a sanitizer has a heap of its own";
  // A new process, since other tests have changed this one's heap.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        LeaveSlackInHeap();
        // One round has 1024 pages.
        std::_Exit(FaultsOfFillingAndFreeing() < 2048 ? 0 : 1);
      },
      testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace polaris
