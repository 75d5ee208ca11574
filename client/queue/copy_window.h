#ifndef CLIENT_QUEUE_COPY_WINDOW_H_
#define CLIENT_QUEUE_COPY_WINDOW_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "base/clock.h"
#include "proto/protocol.h"

namespace polaris::internal {

// How many chunks of a streamed copy may be in flight, in one direction of a
// session. This bounds the copy's memory at both ends, and how long it can hold
// up a small command. The window is the few chunks that keep both ends busy,
// plus twice what the link carries in a round trip. So a window that holds a
// copy back doubles with each measurement. Thread-safe.
class CopyWindow {
 public:
  static constexpr uint32_t kFewestChunks = 3;
  static constexpr uint32_t kMostChunks = 64;

  uint32_t chunks(Span round_trip) const {
    const double on_the_way =
        2 * rate_ * std::chrono::duration<double>(round_trip).count();
    return kFewestChunks +
           static_cast<uint32_t>(std::min<double>(on_the_way / kChunkBytes,
                                                  kMostChunks - kFewestChunks));
  }

  // Measures the rate of one stream, for one thread.
  class Meter {
   public:
    Meter(CopyWindow& window, Span round_trip)
        : window_(window), round_trip_(round_trip) {}

    uint32_t chunks() const { return window_.chunks(round_trip_); }

    void Arrived(uint64_t bytes, Instant now = SteadyNow()) {
      // The first chunk also had to wait for its turn, so it only starts the
      // clock.
      if (since_ == Instant()) {
        since_ = now;
        return;
      }
      bytes_ += bytes;
      // Chunks come in bursts, of which a shorter time could see just one.
      if (now - since_ <= 2 * round_trip_ ||
          bytes_ < kFewestChunks * kChunkBytes) {
        return;
      }
      window_.rate_ = static_cast<double>(bytes_) /
                      std::chrono::duration<double>(now - since_).count();
      since_ = now;
      bytes_ = 0;
    }

   private:
    CopyWindow& window_;
    const Span round_trip_;
    Instant since_;
    uint64_t bytes_ = 0;
  };

 private:
  // In bytes a second. Until it is measured, that of a 10 Gbit/s link.
  std::atomic<double> rate_ = 1.25e9;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_COPY_WINDOW_H_
