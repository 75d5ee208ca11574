#ifndef CLIENT_REMOTE_PIECE_LIMIT_H_
#define CLIENT_REMOTE_PIECE_LIMIT_H_

#include <algorithm>
#include <cstdint>
#include <mutex>

namespace polaris::internal {

// How many bytes to send as one piece, where a break wastes the whole piece.
// There is no limit until the first break. Thread-safe.
class PieceLimit {
 public:
  uint64_t bytes() {
    std::lock_guard lock(mutex_);
    return bytes_;
  }

  // After a break: no more than `bytes` for now.
  void Shrink(uint64_t bytes) {
    std::lock_guard lock(mutex_);
    bytes_ = std::min(bytes_, bytes);
    run_ = 0;
  }

  // The limit grows, but stays well below what gets through between breaks.
  void Arrived(uint64_t bytes) {
    std::lock_guard lock(mutex_);
    run_ += bytes;
    bytes_ = std::max(bytes_, run_ / 4);
  }

 private:
  std::mutex mutex_;
  uint64_t bytes_ = UINT64_MAX;
  uint64_t run_ = 0;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_PIECE_LIMIT_H_
