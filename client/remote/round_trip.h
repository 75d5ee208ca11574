#ifndef CLIENT_REMOTE_ROUND_TRIP_H_
#define CLIENT_REMOTE_ROUND_TRIP_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "base/clock.h"

namespace polaris::internal {

// Estimates a session's round trip on an empty link. Thread-safe.
class RoundTrip {
 public:
  // About the shortest of late. It is 0 until one has been noted.
  Span estimate() {
    std::lock_guard lock(mutex_);
    return estimate_;
  }

  // A lane that had nothing in flight got an answer after this long.
  void NoteExchange(Span took) {
    std::lock_guard lock(mutex_);
    ++exchanges_;
    Note(took, estimate_);
  }

  // How many have been noted.
  uint64_t exchanges() {
    std::lock_guard lock(mutex_);
    return exchanges_;
  }

  // One slow heartbeat says little, but the route may have become longer. One
  // that met a streamed copy says nothing of that: it waited behind the copy's
  // window, and would widen it for the next to wait longer still.
  void NoteBeat(Span took, Instant now = std::chrono::steady_clock::now()) {
    std::lock_guard lock(mutex_);
    const bool met_copy = copies_ > 0 || copy_ended_ > now - took;
    Note(took, met_copy ? estimate_ : estimate_ * 5 / 4);
  }

  void BeginCopy() {
    std::lock_guard lock(mutex_);
    ++copies_;
  }

  void EndCopy(Instant now = std::chrono::steady_clock::now()) {
    std::lock_guard lock(mutex_);
    --copies_;
    copy_ended_ = now;
  }

 private:
  void Note(Span took, Span most) {
    estimate_ = estimate_ == Span(0) ? took : std::min(took, most);
  }

  std::mutex mutex_;
  Span estimate_{0};
  uint64_t exchanges_ = 0;
  int copies_ = 0;
  Instant copy_ended_;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_ROUND_TRIP_H_
