#ifndef CLIENT_TRANSPORT_ROUND_TRIP_H_
#define CLIENT_TRANSPORT_ROUND_TRIP_H_

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "base/mutex.h"

namespace polaris::internal {

// Estimates a session's round trip on an empty link. Thread-safe.
class RoundTrip {
 public:
  // About the shortest recent round trip. It is 0 until one has been noted.
  Span estimate() {
    MutexLock lock(mutex_);
    return estimate_;
  }

  // A queue that had nothing in flight got an answer after this long.
  void NoteExchange(Span took) {
    MutexLock lock(mutex_);
    ++exchanges_;
    Note(took, estimate_);
  }

  // How many exchanges have been noted.
  uint64_t exchanges() {
    MutexLock lock(mutex_);
    return exchanges_;
  }

  // A slow heartbeat raises the estimate a little, since the route may have
  // become longer. One that overlapped a streamed copy does not: it waited
  // behind the copy's window, and a wider window would only delay the next one
  // more.
  void NoteHeartbeat(Span took, Instant now = SteadyNow()) {
    MutexLock lock(mutex_);
    const bool met_copy = copies_ > 0 || copy_ended_ > now - took;
    Note(took, met_copy ? estimate_ : estimate_ * 5 / 4);
  }

  void BeginCopy() {
    MutexLock lock(mutex_);
    ++copies_;
  }

  void EndCopy(Instant now = SteadyNow()) {
    MutexLock lock(mutex_);
    --copies_;
    copy_ended_ = now;
  }

 private:
  void Note(Span took, Span most) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    estimate_ = estimate_ == Span(0) ? took : std::min(took, most);
  }

  Mutex mutex_;
  Span estimate_ ABSL_GUARDED_BY(mutex_){0};
  uint64_t exchanges_ ABSL_GUARDED_BY(mutex_) = 0;
  int copies_ ABSL_GUARDED_BY(mutex_) = 0;
  Instant copy_ended_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_ROUND_TRIP_H_
