#include "client/queue/flush_policy.h"

#include "tests/support/testing.h"

namespace polaris::internal {
namespace {

using std::chrono::microseconds;

class FlushPolicyTest : public testing::Test {
 protected:
  // Queues commands `gap` apart, and returns how many messages they take.
  int Messages(int commands, Span gap, uint64_t bytes) {
    int messages = 0;
    for (int i = 0; i < commands; ++i) {
      now_ += gap;
      if (!policy_.OnQueued(now_, bytes)) continue;
      policy_.OnFlushed(now_, /*burst_is_over=*/false);
      ++messages;
    }
    return messages;
  }

  FlushPolicy policy_;
  Instant now_{std::chrono::seconds(1)};
};

TEST_F(FlushPolicyTest, ABurstTakesAMessageForEachBatchTime) {
  EXPECT_EQ(Messages(1000, microseconds(1), 100), 10);
}

TEST_F(FlushPolicyTest, ABurstOfDataTakesAMessageForEachBatchOfBytes) {
  EXPECT_EQ(Messages(1 + 4 * 128, Span(1), kKiB), 1 + 4);
}

TEST_F(FlushPolicyTest, CommandsThatComeSlowlyAreNotHeld) {
  EXPECT_EQ(Messages(10, FlushPolicy::kBatchTime, 100), 10);
}

TEST_F(FlushPolicyTest, InALoopOnlyALoneCommandLeavesAtOnce) {
  for (const int burst : {1, 3}) {
    for (int round = 0; round < 3; ++round) {
      // The first round does not know yet that more will follow.
      EXPECT_EQ(Messages(burst, microseconds(1), 100),
                burst == 1 || round == 0 ? 1 : 0);
      policy_.OnFlushed(now_ += microseconds(30), /*burst_is_over=*/true);
    }
  }
}

}  // namespace
}  // namespace polaris::internal
