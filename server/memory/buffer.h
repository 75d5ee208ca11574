#ifndef SERVER_MEMORY_BUFFER_H_
#define SERVER_MEMORY_BUFFER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "server/memory/heap.h"

namespace polaris::server {

// What a handle names: bytes that stay the same wherever they are moved. Its
// memory is released when the last reference goes, which takes time in
// proportion to its size.
class Buffer {
 public:
  Buffer(std::shared_ptr<Heap> heap, std::unique_ptr<Heap::Slot> slot,
         uint64_t size)
      : heap_(std::move(heap)), size_(size), slot_(std::move(slot)) {}

  uint64_t size() const { return size_; }
  const DeviceMemory& memory() const { return heap_->memory(); }

  // Fails while a hung kernel may still write it.
  absl::Status CheckInService() const {
    if (hung_writers_ == 0) return absl::OkStatus();
    return absl::FailedPreconditionError(
        "the buffer is set aside, because a kernel that passed its time limit "
        "may still write it; free it, and allocate another");
  }

 private:
  friend class Pins;
  friend class Placer;
  friend class Region;

  const std::shared_ptr<Heap> heap_;
  const uint64_t size_;
  // Guarded as a Block's place is.
  std::unique_ptr<Heap::Slot> slot_;
  std::atomic<int> hung_writers_ = 0;
  // Guarded by the device's mutex.
  int pins_ = 0;
  bool moving_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_BUFFER_H_
