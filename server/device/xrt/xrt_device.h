// Alveo cards, driven through XRT. A card is named by the PCI address (BDF) of
// its user function, such as "0000:3b:00.1".
#ifndef SERVER_DEVICE_XRT_XRT_DEVICE_H_
#define SERVER_DEVICE_XRT_XRT_DEVICE_H_

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "server/device/device.h"
#include "server/device/xrt/card_process.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {

struct Options {
  CardProcess::Options process = {};
  // How long one launch of krnl_copy2d may take, when Copy() has started it. It
  // moves at most 256 MiB.
  std::chrono::milliseconds helper_limit = std::chrono::seconds(20);
};

// Fails, saying what is missing, unless a card's process could load XRT.
absl::Status CheckXrtLoads(const Options& options = {});

// `bdf` is as ParseBdf() gives it. While the card is not there and ready, the
// opener fails with UNAVAILABLE, which is cheap and logs nothing. Each device
// that it opens wipes what the earlier ones could not.
DeviceOpener CardOpener(const std::string& bdf, const Options& options = {});

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_XRT_DEVICE_H_
