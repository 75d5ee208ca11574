#ifndef CLIENT_QUEUE_FLUSH_POLICY_H_
#define CLIENT_QUEUE_FLUSH_POLICY_H_

#include <chrono>
#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "base/clock.h"

namespace polaris::internal {

// Decides when queued commands are sent. A message costs as much as a dozen
// commands inside one, so commands that come in a burst are held for a batch.
// It is given the time, and does nothing itself. Not thread-safe.
class FlushPolicy {
 public:
  // A batch is sent this long after the last, or once it has this many bytes.
  static constexpr std::chrono::microseconds kBatchTime{100};
  static constexpr uint64_t kBatchBytes = 128 * kKiB;
  // If the caller has not come back by then, the queue's own thread sends.
  static constexpr std::chrono::microseconds kHandOverTime{250};

  // A command of `bytes` has been queued. Returns whether to send now.
  bool OnQueued(Instant now, uint64_t bytes) {
    held_bytes_ += bytes;
    const Span gap = now - std::exchange(queued_at_, now);
    // The first command of a burst leaves at once, since it may be the only
    // one. But if the last burst had several, expect the same, and hold it.
    const bool first = !std::exchange(in_burst_, true);
    const bool alone = first && !last_had_company_;
    last_had_company_ = !first && gap < kBatchTime;
    return alone || held_bytes_ >= kBatchBytes ||
           now - flushed_at_ >= kBatchTime;
  }

  // What was held has been sent. With `burst_is_over`, a wait has left the
  // queue empty.
  void OnFlushed(Instant now, bool burst_is_over) {
    held_bytes_ = 0;
    flushed_at_ = now;
    if (burst_is_over) in_burst_ = false;
  }

  Instant hand_over_time() const { return flushed_at_ + kHandOverTime; }

  // Whether more commands are likely soon. The queue's thread then wakes by
  // itself to look, since waking it would cost the caller a system call.
  bool ExpectsMore(Instant now) const {
    return now - queued_at_ < std::chrono::milliseconds(2);
  }

 private:
  bool in_burst_ = false;
  // Whether the last command came right behind another of its burst.
  bool last_had_company_ = false;
  uint64_t held_bytes_ = 0;
  Instant flushed_at_;
  Instant queued_at_;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_FLUSH_POLICY_H_
