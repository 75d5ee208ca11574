// The one seam between the daemon and hardware. A back end moves bytes and
// starts kernels; callers have checked every range and argument.
#ifndef SERVER_DEVICE_DEVICE_H_
#define SERVER_DEVICE_DEVICE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/rect.h"
#include "xclbin/metadata.h"

namespace polaris::server {

// Memory in one bank of a device. It starts out dirty, and returns to the bank
// when destroyed. Thread-safe. No range is empty, and bytes between the rows of
// a Rect are never disturbed.
class Allocation {
 public:
  virtual ~Allocation() = default;

  // Consumes `to.size()` bytes. Returns once a kernel would see them.
  virtual absl::Status Write(const Rect& to, ByteReader& bytes) = 0;

  // The rows, packed. The result may be a view that later writes show through.
  // It can outlive the allocation without holding any of the bank's capacity,
  // and never shows another allocation's bytes.
  virtual absl::StatusOr<SharedBytes> Read(const Rect& from) = 0;

  virtual absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value) = 0;

  // `source` is on the same device, and may be this allocation. The two ranges
  // have the same width and height, and do not overlap.
  virtual absl::Status Copy(const Rect& to, Allocation& source,
                            const Rect& from) = 0;
};

struct Launch {
  struct Argument {
    // For a buffer parameter; null for the null pointer.
    std::shared_ptr<Allocation> allocation;
    uint64_t offset = 0;
    // For any other parameter: a value of its declared size.
    std::string value;
  };

  // Indices into Device::loaded().
  size_t kernel = 0;
  size_t unit = 0;
  std::vector<Argument> arguments;
  // The launch touches so little memory that a hand-over between threads would
  // cost more than the work.
  bool brief = false;
};

// One card. Thread-safe. It outlives its allocations, and its destructor waits
// for running kernels.
class Device {
 public:
  using Done = absl::AnyInvocable<void(absl::Status)>;

  virtual ~Device() = default;

  virtual const std::string& name() const = 0;

  // The banks and kernels of the xclbin on the card.
  virtual const xclbin::Metadata& loaded() const = 0;

  // `size` is a positive multiple of kPageSize. Fails with RESOURCE_EXHAUSTED
  // when the bank has no room.
  virtual absl::StatusOr<std::shared_ptr<Allocation>> Allocate(
      uint32_t bank, uint64_t size) = 0;

  // Starts a kernel on a compute unit that is idle. When it has ended, lets go
  // of its allocations and calls `done`, on any thread. Only a brief launch may
  // run, and call `done`, before this returns.
  virtual void Start(Launch launch, Done done) = 0;
};

}  // namespace polaris::server

#endif  // SERVER_DEVICE_DEVICE_H_
