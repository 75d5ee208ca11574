#include "proto/shared_core.h"

#include <gtest/gtest.h>

namespace polaris {
namespace {

TEST(SharedCore, IsLikelyForAWhileAfterMessagesKeepComingDuringYields) {
  SharedCore core;
  Instant now = SteadyNow();
  const auto nearly_enough = [&] {
    for (int i = 1; i < SharedCore::kWaitsInARow; ++i)
      core.OnWaitEnded(now, /*during_yield=*/true);
  };
  nearly_enough();
  core.OnWaitEnded(now, /*during_yield=*/false);
  nearly_enough();
  EXPECT_FALSE(core.IsLikely(now));

  // Once it has been likely, one more such wait confirms it.
  for (int i = 0; i < 2; ++i) {
    core.OnWaitEnded(now, /*during_yield=*/true);
    EXPECT_TRUE(core.IsLikely(now));
    now += SharedCore::kTimeToBelieve;
    EXPECT_FALSE(core.IsLikely(now));
  }
}

}  // namespace
}  // namespace polaris
