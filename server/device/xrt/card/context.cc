#include "server/device/xrt/card/context.h"

#include <dlfcn.h>

#include <chrono>
#include <thread>
#include <utility>

namespace polaris::server::xrt_backend {
namespace {

XrtUuid LoadOrRegister(XrtDeviceHandle& device, const void* file) {
  if (!Xrt().contexts) return Xrt().load_xclbin(device, file);
  XrtXclbinHandle parsed;
  Xrt().contexts->parse_xclbin(parsed, file);
  return Xrt().contexts->register_xclbin(device, parsed);
}

}  // namespace

Context::Context(XrtDeviceHandle device, const void* xclbin)
    : device_(std::move(device)), xclbin_(LoadOrRegister(device_, xclbin)) {
  if (!Xrt().contexts) return;
  Xrt().contexts->make_context(context_, device_, xclbin_,
                               XrtLibrary::kExclusive);
}

XrtKernelHandle Context::OpenUnit(const std::string& name) const {
  XrtKernelHandle unit;
  if (context_) {
    Xrt().contexts->open_kernel(unit, context_, name);
  } else {
    Xrt().open_kernel(unit, device_, xclbin_, name, XrtLibrary::kExclusive);
  }
  return unit;
}

void Context::OpenUnitWithoutControl(const std::string& name) const {
  XrtIpStorage& unit = *new XrtIpStorage{};
  if (context_) {
    Xrt().contexts->open_ip(unit, context_, name);
  } else {
    Xrt().open_ip(unit, device_, xclbin_, name);
  }
}

XrtBufferHandle Context::MakeBuffer(void* host, uint64_t size,
                                    uint32_t bank) const {
  XrtBufferHandle buffer;
  if (context_) {
    Xrt().contexts->make_buffer(buffer, context_, host, size, bank);
  } else {
    Xrt().make_buffer(buffer, Xrt().shim_of(device_), host, size, /*flags=*/0,
                      bank);
  }
  return buffer;
}

// In a wait for one run on XRT 2.13, a hung run keeps other waiters from
// hearing of theirs. With callbacks, it keeps the process from exiting.
void Context::AwaitAny(const XrtRunHandle& run,
                       std::chrono::milliseconds limit) const {
  static const auto wait_for_any =
      reinterpret_cast<int (*)(void*, int)>(dlsym(RTLD_DEFAULT, "xclExecWait"));
  if (context_ || wait_for_any == nullptr) {
    // Nothing public waits for any of several runs, so the others are polled.
    Xrt().wait_for_run(run, std::chrono::milliseconds(1));
  } else if (wait_for_any(Xrt().shim_of(device_),
                          static_cast<int>(limit.count())) < 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace polaris::server::xrt_backend
