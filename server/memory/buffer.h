#ifndef SERVER_MEMORY_BUFFER_H_
#define SERVER_MEMORY_BUFFER_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "base/status.h"
#include "server/memory/heap.h"

namespace polaris::server {

// What a handle names: bytes that stay the same wherever they are moved. Any
// thread may drop the last reference, since a release that takes time is left
// to the device's worker threads.
class Buffer {
 public:
  Buffer(std::shared_ptr<Heap> heap, std::unique_ptr<Heap::Slot> slot,
         uint64_t size)
      : heap_(std::move(heap)), size_(size), slot_(std::move(slot)) {}
  ~Buffer() { heap_->Release(std::move(slot_)); }

  uint64_t size() const { return size_; }
  const DeviceMemory& memory() const { return heap_->memory(); }
  Heap& heap() const { return *heap_; }

  // Fails while a hung kernel may still write the buffer.
  absl::Status CheckInService() const { return memory().CheckInService(*this); }

  // Where the buffer is now. See device_memory.h for when that can change.
  const Heap::Slot& slot() const { return *slot_; }
  Block& block() const { return *slot_->block; }

  // Copies the buffer, which is small, in one step, and frees its old slot.
  absl::Status MoveTo(std::unique_ptr<Heap::Slot> target) {
    std::lock_guard lock(heap_->access());
    if (size_ > 0) {
      RETURN_IF_ERROR(target->block->Copy(Rect::Flat(target->start, size_),
                                          block(),
                                          Rect::Flat(slot_->start, size_)));
    }
    slot_.swap(target);
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<Heap> heap_;
  const uint64_t size_;
  std::unique_ptr<Heap::Slot> slot_;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_BUFFER_H_
