// A card, its loaded xclbin and its commands, as XRT gives them, with XRT's
// versions and exceptions hidden. A failure says what XRT said.
#ifndef SERVER_DEVICE_XRT_XRT_CARD_H_
#define SERVER_DEVICE_XRT_XRT_CARD_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/device/xrt/context.h"
#include "server/device/xrt/mirrored_memory.h"
#include "server/device/xrt/shell.h"
#include "xclbin/metadata.h"

namespace polaris::server::xrt_backend {

// A command for one compute unit, which can be used again once it has ended.
class XrtCommand {
 public:
  XrtCommand(const Context& context, const XrtKernelHandle& unit,
             const xclbin::Kernel& kernel)
      : context_(context), unit_(unit), kernel_(kernel) {}

  // Takes one value for each of the kernel's parameters, where a buffer's is
  // its address, and then one for each hidden parameter. Must not be called at
  // the same time as Result() or Await().
  absl::Status Start(std::span<const std::string> values);

  // Returns nothing while the command runs.
  std::optional<absl::Status> Result();

  // For a command that was started. Sleeps until it has ended, or any other
  // command of its design, or for a short while. One thread at a time.
  void Await();

 private:
  void SetRegisters(size_t offset, const std::string& value);

  const Context& context_;
  const XrtKernelHandle& unit_;
  const xclbin::Kernel& kernel_;
  XrtRunHandle run_;
};

// An xclbin on a card, with all of its compute units reserved.
//
// XRT's destructors end the process if the driver refuses them, and closing a
// hung unit blocks. So a design and its commands must never be destroyed if the
// card is lost or a command runs.
class XrtDesign {
 public:
  // Throws, so call it inside CallXrt().
  XrtDesign(Context context, const xclbin::Metadata& metadata);

  // Thread-safe. The result can outlive the design.
  absl::StatusOr<std::unique_ptr<MirroredMemory>> Allocate(uint32_t bank,
                                                           uint64_t size) const;

  // The result must not outlive the design.
  XrtCommand NewCommand(size_t kernel, size_t unit) const {
    return {context_, units_[kernel][unit], metadata_.kernels[kernel]};
  }

 private:
  const Context context_;
  const xclbin::Metadata& metadata_;
  // By kernel and unit.
  std::vector<std::vector<XrtKernelHandle>> units_;
};

// An open card. Not thread-safe, except for shell().
class XrtCard {
 public:
  // The card must have passed CheckReady().
  static absl::StatusOr<std::unique_ptr<XrtCard>> Open(const std::string& bdf);

  const Shell& shell() const { return shell_; }

  // Programs the card, whatever it holds. The card must have no design or
  // memory left. `xclbin` must outlive the result.
  absl::StatusOr<std::unique_ptr<XrtDesign>> Load(const xclbin::Image& xclbin);

 private:
  struct Handle {
    // The names and addresses of the units that `device` has been used for.
    std::string units;
    XrtDeviceHandle device;
  };

  explicit XrtCard(std::string bdf);

  XrtDeviceHandle& HandleFor(const xclbin::Metadata& metadata);

  const std::string bdf_;
  // The handle that the card was opened with, until the first load takes it.
  XrtDeviceHandle unused_;
  Shell shell_;
  // The most recently used comes first.
  std::list<Handle> handles_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_XRT_CARD_H_
