// A device made of host memory and threads, which behaves as a card does.
#ifndef SERVER_DEVICE_EMULATED_EMULATED_DEVICE_H_
#define SERVER_DEVICE_EMULATED_EMULATED_DEVICE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/device/device.h"
#include "server/device/emulated/kernel.h"

namespace polaris::server::emulated {

struct Options {
  std::string name = "emulated:0";
  // Split evenly among the banks, in whole pages.
  uint64_t memory = 8 * kGiB;
  int banks = 1;
  std::vector<Kernel> kernels;
};

absl::StatusOr<std::unique_ptr<Device>> CreateDevice(Options options);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_EMULATED_DEVICE_H_
