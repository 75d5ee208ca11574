#ifndef SERVER_DEVICE_XRT_SCRATCH_H_
#define SERVER_DEVICE_XRT_SCRATCH_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "server/device/xrt/card_allocation.h"
#include "xclbin/metadata.h"

namespace polaris::server::xrt_backend {

// Memory of one loaded xclbin for the pointers that name no buffer, so that
// they lead to nobody's data. Thread-safe.
//
// Address 0 is real memory on some cards, and a null pointer must stay 0 for a
// kernel to recognise it. So a guard occupies that address. And each unit whose
// kernel calls printf gets a buffer to print to.
class Scratch {
 public:
  using Memory = std::shared_ptr<CardAllocation>;
  using Allocator =
      std::function<absl::StatusOr<Memory>(uint32_t bank, uint64_t size)>;

  // As XRT lays out a printf buffer.
  static constexpr uint64_t kPrintfBytesPerItem = 2048;

  // The banks are empty. `xclbin` outlives the result.
  static absl::StatusOr<std::unique_ptr<Scratch>> Create(
      const xclbin::Metadata& xclbin, Allocator allocate);

  // For a client's buffer. The guard gives way if the buffer fits only without
  // it, since hosts fill whole banks, and returns when that buffer has gone.
  absl::StatusOr<Memory> AllocateAround(uint32_t bank, uint64_t size);

  // A launch with a null pointer keeps this while it runs. It may be null.
  Memory guard() const;
  // The unit's kernel prints.
  const Memory& PrintfBuffer(size_t kernel, size_t unit) const {
    return printf_buffers_.at({kernel, unit});
  }

 private:
  Scratch(const xclbin::Metadata& xclbin, Allocator allocate)
      : xclbin_(xclbin), allocate_(std::move(allocate)) {}

  absl::StatusOr<Memory> AllocateZeroed(uint32_t bank) const;
  void SetGuard(Memory guard);
  // Needs `allocating_`.
  void RestoreGuard();

  const xclbin::Metadata& xclbin_;
  const Allocator allocate_;
  std::map<std::pair<size_t, size_t>, Memory> printf_buffers_;
  // The bank that holds address 0.
  std::optional<uint32_t> lowest_bank_;

  // Held while allocating at address 0, which waits for the driver.
  std::mutex allocating_;
  // The buffer that has taken the guard's place.
  std::weak_ptr<CardAllocation> intruder_;
  mutable std::mutex mutex_;
  Memory guard_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_SCRATCH_H_
