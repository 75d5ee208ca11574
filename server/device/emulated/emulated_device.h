// A device made of host memory and threads, which behaves as a card does.
#ifndef SERVER_DEVICE_EMULATED_EMULATED_DEVICE_H_
#define SERVER_DEVICE_EMULATED_EMULATED_DEVICE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/device/device.h"
#include "server/device/emulated/kernel.h"
#include "server/device/emulated/kernel_policy.h"

namespace polaris::server::emulated {

// Called for each load, so that kernels with state start afresh.
using KernelMaker = std::function<std::vector<Kernel>()>;

struct Options {
  std::string platform = xclbin::kEmulatedPlatform;
  KernelPolicy packed_kernels = {};
  // A bank takes address space in steps of at least this much, within which a
  // built-in kernel can run from one allocation into the next.
  uint64_t segment_size = 256 * kMiB;
};

// The device loads any packed xclbin, and one for its platform if each of its
// kernels matches one of `kernels` by name and signature. Banks,
// compute units and wiring are the xclbin's.
std::unique_ptr<Device> CreateDevice(KernelMaker kernels, Options options = {});

// The metadata of an xclbin with `banks` equal banks, and two compute units of
// each kernel that are wired to all of them.
xclbin::Metadata Describe(const std::vector<Kernel>& kernels, int banks,
                          uint64_t bank_size);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_EMULATED_DEVICE_H_
