// A card, its loaded xclbin and its commands, as XRT gives them, with XRT's
// versions and exceptions hidden. A failure says what XRT said.
#ifndef SERVER_DEVICE_XRT_CARD_XRT_CARD_H_
#define SERVER_DEVICE_XRT_CARD_XRT_CARD_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/device/xrt/card/context.h"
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
  // command of its design, or for `limit` at most. One thread at a time.
  void Await(std::chrono::milliseconds limit);

 private:
  void SetRegisters(size_t offset, const std::string& value);

  const Context& context_;
  const XrtKernelHandle& unit_;
  const xclbin::Kernel& kernel_;
  XrtRunHandle run_;
};

// An xclbin on a card, with all of its compute units reserved. Never destroy
// one: XRT's destructors abort if the driver refuses them, and closing a hung
// unit blocks. The driver cleans up when the process ends.
class XrtDesign {
 public:
  // Programs the card, whatever it holds.
  static absl::StatusOr<const XrtDesign*> Load(XrtDeviceHandle device,
                                               const xclbin::Image& xclbin);

  const Context& context() const { return context_; }
  const xclbin::Metadata& metadata() const { return metadata_; }

  XrtCommand NewCommand(size_t kernel, size_t unit) const {
    return {context_, units_[kernel][unit], metadata_.kernels[kernel]};
  }

 private:
  XrtDesign(XrtDeviceHandle device, const xclbin::Image& xclbin);

  const Context context_;
  const xclbin::Metadata metadata_;
  // By kernel and unit.
  std::vector<std::vector<XrtKernelHandle>> units_;
};

struct XrtCard {
  // Loads XRT, which looks for cards this once. The card must be ready.
  static absl::StatusOr<XrtCard> Open(const std::string& bdf);

  XrtDeviceHandle device;
  std::string shell;
  bool copy_engine = false;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_XRT_CARD_H_
