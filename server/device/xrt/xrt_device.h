// Alveo cards, driven through XRT. A card is named by the PCI address (BDF) of
// its user function, such as "0000:3b:00.1".
#ifndef SERVER_DEVICE_XRT_XRT_DEVICE_H_
#define SERVER_DEVICE_XRT_XRT_DEVICE_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/device/device.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {

// Fails, saying what is missing, unless XRT is in this process or can be
// loaded. OpenCard() does this too.
absl::Status LoadXrt();

struct Options {
  // How long one launch of krnl_fill or krnl_copy2d may take, when Fill() or
  // Copy() has started it. It moves at most 256 MiB.
  std::chrono::milliseconds helper_limit = std::chrono::seconds(20);
};

// `bdf` is as ParseBdf() gives it. While the card is not there and ready, this
// fails with UNAVAILABLE, which is cheap and logs nothing.
absl::StatusOr<std::unique_ptr<Device>> OpenCard(const std::string& bdf,
                                                 const Options& options = {});

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_XRT_DEVICE_H_
