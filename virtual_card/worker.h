// Where the work of a virtual card is done. The model speaks the xocl driver's
// protocol, and leaves device memory, loading and launches to a Worker. The
// message of each failure is a line for the user.
#ifndef VIRTUAL_CARD_WORKER_H_
#define VIRTUAL_CARD_WORKER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "server/device/device.h"
#include "virtual_card/controls.h"
#include "xclbin/metadata.h"

namespace polaris::virtual_card {

// Device memory. Thread-safe. No range is empty, and all lie within its size
// rounded up to whole pages.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual absl::Status Write(uint64_t offset, ByteSpan bytes) = 0;
  virtual absl::Status Zero(uint64_t offset, uint64_t size) = 0;
  virtual absl::Status Read(uint64_t offset, std::span<std::byte> bytes) = 0;
  // `source` is of the same worker.
  virtual absl::Status Copy(uint64_t to, Memory& source, uint64_t from,
                            uint64_t size) = 0;
};

// A command packet, decoded.
struct Launch {
  struct Argument {
    // For a buffer parameter; null for the null pointer.
    std::shared_ptr<Memory> memory;
    uint64_t offset = 0;
    // For any other parameter.
    std::string value;
  };

  // Indices into the loaded xclbin's metadata. The first unit has no other
  // launch of this process, and the packet allows the rest as well.
  size_t kernel = 0;
  std::vector<size_t> units;
  std::vector<Argument> arguments;
  std::optional<server::WorkGroup> work_group;
  // Where a kernel that Vitis built from OpenCL C prints to, if it does.
  Argument printf_buffer = {};
};

// Thread-safe. It outlives its memory.
class Worker {
 public:
  virtual ~Worker() = default;

  // Fails if the card can tell at a glance that the xclbin does not fit.
  virtual absl::Status Accepts(const xclbin::Metadata& xclbin) const = 0;

  // No memory lives and no launch runs.
  virtual absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) = 0;

  // `bank` is a usable bank of the loaded xclbin, and `size` is just what the
  // program asked for.
  virtual absl::StatusOr<std::shared_ptr<Memory>> Allocate(uint32_t bank,
                                                           uint64_t size) = 0;

  // As server::Device::Start().
  virtual void Start(Launch launch, server::Device::Done done) = 0;
};

// Defined by each driver library. Called when a card is first opened, and again
// after it has been plugged in anew.
std::unique_ptr<Worker> OpenWorker(CardControls& controls);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_WORKER_H_
