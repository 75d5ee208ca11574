#ifndef PROTO_SHARED_CORE_H_
#define PROTO_SHARED_CORE_H_

#include <algorithm>
#include <chrono>

#include "base/clock.h"

namespace polaris {

// Tells a thread that polls for its peer's messages whether the two run on one
// core. If they do, polling only delays the peer. A thread that sleeps instead
// is also woken on an idle core, if there is one.
class SharedCore {
 public:
  static constexpr int kWaitsInARow = 8;
  // After this, the thread polls again to see whether it is still so.
  static constexpr Span kTimeToBelieve = std::chrono::milliseconds(5);

  bool IsLikely(Instant now) const { return now < likely_until_; }

  // `during_yield` means that the message came while the thread had yielded its
  // core to another.
  void OnWaitEnded(Instant now, bool during_yield) {
    in_a_row_ = during_yield ? std::min(in_a_row_ + 1, kWaitsInARow) : 0;
    if (in_a_row_ == kWaitsInARow) likely_until_ = now + kTimeToBelieve;
  }

 private:
  int in_a_row_ = 0;
  Instant likely_until_;
};

}  // namespace polaris

#endif  // PROTO_SHARED_CORE_H_
