#ifndef TESTS_XRT_DIRECT_H_
#define TESTS_XRT_DIRECT_H_

#include <dlfcn.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <cstdint>
#include <string>

#include "server/device/xrt/installation.h"
#include "tests/xrt/model_cards.h"

namespace polaris {

// A card with an xclbin, as a program would use it with no daemon.
class DirectCard {
 public:
  explicit DirectCard(const xclbin::Image& xclbin, int card = 0)
      : device_(OpenDevice(card)),
#if __has_include(<xrt/xrt_hw_context.h>)
        context_(device_, device_.register_xclbin(xrt::xclbin(Top(xclbin)))) {
  }

  xrt::kernel Kernel(const std::string& name) const { return {context_, name}; }
#else
        uuid_(device_.load_xclbin(Top(xclbin))) {
  }

  xrt::kernel Kernel(const std::string& name) const {
    return {device_, uuid_, name};
  }
#endif

  xrt::bo Buffer(size_t size, uint32_t bank) const {
    return {device_, size, bank};
  }

 private:
  static xrt::device OpenDevice(int card) {
    // Debian's XRT does not find its shim by itself.
    namespace xrt_backend = server::xrt_backend;
    dlopen(
        (xrt_backend::FindXrt()->libraries / xrt_backend::kShimLibrary).c_str(),
        RTLD_NOW | RTLD_GLOBAL);
    return xrt::device(ModelCards::Bdf(card));
  }

  static const axlf* Top(const xclbin::Image& xclbin) {
    return reinterpret_cast<const axlf*>(xclbin.bytes.data());
  }

  xrt::device device_;
#if __has_include(<xrt/xrt_hw_context.h>)
  xrt::hw_context context_;
#else
  xrt::uuid uuid_;
#endif
};

}  // namespace polaris

#endif  // TESTS_XRT_DIRECT_H_
