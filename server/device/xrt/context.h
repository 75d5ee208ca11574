#ifndef SERVER_DEVICE_XRT_CONTEXT_H_
#define SERVER_DEVICE_XRT_CONTEXT_H_

#include <cstdint>
#include <string>

#include "server/device/xrt/library.h"

namespace polaris::server::xrt_backend {

// An xclbin that is loaded on a device, which stays open while any copy of this
// lives. It hides how XRT before 2.15 differs from later ones. Failures throw.
class Context {
 public:
  // Loads the xclbin.
  Context(XrtDeviceHandle device, const void* xclbin);

  // For this process alone. `name` is as in "kernel:{unit}".
  XrtKernelHandle OpenUnit(const std::string& name) const;
  XrtBufferHandle MakeBuffer(void* host, uint64_t size, uint32_t bank) const;

  // Sleeps until this run or any other has ended, or for a short while.
  void AwaitAny(const XrtRunHandle& run) const;

 private:
  XrtDeviceHandle device_;
  XrtUuid xclbin_;
  // Null before XRT 2.15.
  XrtContextHandle context_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CONTEXT_H_
