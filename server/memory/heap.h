#ifndef SERVER_MEMORY_HEAP_H_
#define SERVER_MEMORY_HEAP_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "base/range_allocator.h"
#include "server/memory/buffer.h"
#include "server/memory/device_memory.h"

namespace polaris::server {

// One session's buffers on one device. Small ones share slabs, so that they do
// not each cost a page and a call to the driver. Thread-safe. Its buffers keep
// it alive.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  static constexpr uint64_t kAlignment = 64;
  static constexpr uint64_t kLargestInSlab = 64 * kKiB;
  static constexpr uint64_t kSlabSize = kMiB;

  explicit Heap(DeviceMemory& memory) : memory_(memory) {}

  // A buffer that reads as zero. `bank`, if given, exists.
  absl::StatusOr<std::shared_ptr<const Buffer>> Allocate(
      uint64_t size, std::optional<uint32_t> bank);

 private:
  // Null if no slab has room and no new one fits.
  std::shared_ptr<const Buffer> AllocateInSlab(uint64_t size,
                                               std::optional<uint32_t> bank);
  void FreeInSlab(uint32_t bank, uint64_t address, uint64_t room);

  DeviceMemory& memory_;
  std::mutex mutex_;
  // Slab n has the addresses from 2 * n * kSlabSize. The gaps keep free ranges
  // of two slabs from merging.
  absl::flat_hash_map<uint64_t, std::shared_ptr<DeviceMemory::Block>> slabs_;
  std::map<uint32_t, RangeAllocator> free_by_bank_;
  uint64_t next_slab_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_HEAP_H_
