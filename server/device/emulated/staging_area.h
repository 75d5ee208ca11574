#ifndef SERVER_DEVICE_EMULATED_STAGING_AREA_H_
#define SERVER_DEVICE_EMULATED_STAGING_AREA_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "server/device/device.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// The memory that the daemon shares with one unit of a worker, filled for one
// launch at a time. Not thread-safe.
//
// The kernel sees each buffer at the start of a page. Pages that a buffer fills
// are the bank's own, so size costs nothing. The rest may have neighbours, and
// is copied to the staging area, where a canary fills the slack. Only the bytes
// that the kernel changed are copied back, so that others' writes meanwhile
// stand.
class StagingArea {
 public:
  // A write on the canary of a buffer.
  struct Overrun {
    size_t region;
    // As a KernelProcess words a failure.
    std::string description;
  };

  StagingArea() = default;
  StagingArea(const StagingArea&) = delete;
  ~StagingArea();

  // Fills the area for a launch, and returns the descriptors to send. `kernel`
  // and `launch` must last until the last call about this launch.
  absl::StatusOr<std::vector<int>> Set(const xclbin::Kernel& kernel,
                                       const Launch& launch,
                                       uint32_t traced_region = wire::kNone);

  // Copies the kernel's changes back. Returns the first overrun.
  std::optional<Overrun> Collect();

  // Returns text such as "byte 4096 of the buffer of argument 2 (c), which has
  // 4096 bytes". The numbers come from the process, and may be out of range.
  std::string DescribeByte(uint64_t region, int64_t place) const;

  // Returns text such as "; argument 1 (b) is null", or nothing.
  std::string DescribeNullArguments() const;

 private:
  struct Buffer {
    uint64_t copied() const { return region.size - region.direct_size; }

    wire::Region region;
    // The buffer's start in its bank.
    std::byte* data;
    std::vector<size_t> arguments;
    // The staged bytes as they were before the kernel ran.
    std::vector<std::byte> before;
  };

  // The index of the argument's buffer, which is added if it is new.
  size_t AddBuffer(const Launch::Argument& argument, std::vector<int>& files);
  absl::Status Reserve(uint64_t size);
  std::string DescribeArgument(size_t index) const;

  Descriptor file_;
  std::byte* mapping_ = nullptr;
  uint64_t size_ = 0;

  const xclbin::Kernel* kernel_ = nullptr;
  const Launch* launch_ = nullptr;
  std::vector<Buffer> buffers_;
  // Those of the last launch, which the worker still has mapped.
  std::vector<wire::Region> mapped_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_STAGING_AREA_H_
