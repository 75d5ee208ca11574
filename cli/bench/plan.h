// How much work the benchmarks do.
#ifndef CLI_BENCH_PLAN_H_
#define CLI_BENCH_PLAN_H_

#include <cstdint>

#include "base/bytes.h"

namespace polaris::bench {

// A launch adds this many integers at the start of a buffer to themselves.
inline constexpr int kIntegers = 256;
inline constexpr uint64_t kSmallCopy = 4 * kKiB;
// About the size of the launch's request on the wire.
inline constexpr uint64_t kLaunchPayload = 80;

struct Plan {
  uint64_t bulk_size;
  int repeats;
  // How many small calls are timed together as one repeat.
  int small_calls;
  int queued_launches;
  int live_buffers;
  int idle_sessions;
};
inline constexpr Plan kFullPlan = {256 * kMiB, 11, 1000, 10'000, 100'000, 200};
// Only to see that it works.
inline constexpr Plan kQuickPlan = {4 * kMiB, 1, 10, 100, 100, 2};

}  // namespace polaris::bench

#endif  // CLI_BENCH_PLAN_H_
