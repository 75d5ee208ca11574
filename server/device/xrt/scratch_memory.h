#ifndef SERVER_DEVICE_XRT_SCRATCH_MEMORY_H_
#define SERVER_DEVICE_XRT_SCRATCH_MEMORY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/device/xrt/card_allocation.h"
#include "xclbin/metadata.h"

namespace polaris::server::xrt_backend {

// Memory of one loaded xclbin for the pointers that name no buffer, so that
// they lead to nobody's data. Thread-safe.
//
// Address 0 is real memory on some cards, and a null pointer must stay 0 for a
// kernel to recognise it. So a guard occupies that address. And each unit whose
// kernel calls printf gets a buffer to print to.
class ScratchMemory {
 public:
  using Memory = std::shared_ptr<CardAllocation>;
  using Allocator =
      std::function<absl::StatusOr<Memory>(uint32_t bank, uint64_t size)>;

  // As XRT lays out a printf buffer.
  static constexpr uint64_t kPrintfBytesPerItem = 2048;

  // The banks must be empty. `xclbin` must outlive the result.
  static absl::StatusOr<std::unique_ptr<ScratchMemory>> Create(
      const xclbin::Metadata& xclbin, Allocator allocate);

  // Allocates a client's buffer. The guard gives way if the buffer fits only
  // without it, since hosts fill whole banks, and returns when that buffer has
  // gone.
  absl::StatusOr<Memory> Allocate(uint32_t bank, uint64_t size);

  // A launch with a null pointer holds the guard while it runs. The result is
  // null while there is no guard.
  Memory guard() const;
  // Only for a kernel that calls printf.
  const Memory& PrintfBuffer(size_t kernel, size_t unit) const {
    return printf_buffers_.at({kernel, unit});
  }

 private:
  ScratchMemory(const xclbin::Metadata& xclbin, Allocator allocate)
      : xclbin_(xclbin), allocate_(std::move(allocate)) {}

  absl::StatusOr<Memory> AllocateZeroed(uint32_t bank) const;
  void SetGuard(Memory guard);
  void RestoreGuard() ABSL_EXCLUSIVE_LOCKS_REQUIRED(allocation_mutex_);

  const xclbin::Metadata& xclbin_;
  const Allocator allocate_;
  std::map<std::pair<size_t, size_t>, Memory> printf_buffers_;
  // The bank that holds address 0.
  std::optional<uint32_t> lowest_bank_;

  // Held while the guard gives way or returns, which waits for the driver.
  Mutex allocation_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  // The buffer that has taken the guard's place.
  std::weak_ptr<CardAllocation> guard_displacer_
      ABSL_GUARDED_BY(allocation_mutex_);
  mutable Mutex mutex_;
  Memory guard_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_SCRATCH_MEMORY_H_
