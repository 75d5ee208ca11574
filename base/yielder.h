#ifndef BASE_YIELDER_H_
#define BASE_YIELDER_H_

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "base/clock.h"

namespace polaris {

// Lets threads that wait for this core run, which the kernel may otherwise put
// off for milliseconds.
//
// With no core to spare, a yield gives away a whole time slice. So after a slow
// one, the thread does without for many times what it cost.
class Yielder {
 public:
  static Yielder& OfThisThread() {
    thread_local Yielder yielder;
    return yielder;
  }

  bool Rests(Instant now) const { return now < rests_until_; }

  // Yields, unless the thread is doing without. Returns the time afterwards.
  Instant Yield(Instant now) {
    if (Rests(now)) return now;
    sched_yield();
    const Instant after = SteadyNow();
    if (after - now > kSlow) {
      rests_until_ =
          after + std::min(kRestToCost * (after - now), kLongestRest);
    }
    return after;
  }

 private:
  static constexpr Span kSlow = std::chrono::milliseconds(1);
  static constexpr int kRestToCost = 50;
  static constexpr Span kLongestRest = std::chrono::seconds(1);

  Instant rests_until_;
};

}  // namespace polaris

#endif  // BASE_YIELDER_H_
