#include "server/device/xrt/card/driver_errors.h"

#include <dlfcn.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstdarg>
#include <system_error>
#include <utility>

namespace polaris::server::xrt_backend {
namespace {

// The type of the calls of Linux's DRM drivers.
constexpr char kDrmCalls = 'd';

thread_local int driver_error = 0;

}  // namespace

int TakeDriverError() { return std::exchange(driver_error, 0); }

void ThrowIfDriverRefused() {
  if (driver_error == 0) return;
  throw std::system_error(driver_error, std::generic_category(),
                          "the driver refused");
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int ioctl(int descriptor, unsigned long request, ...) noexcept {
  static const auto next =
      reinterpret_cast<decltype(&ioctl)>(dlsym(RTLD_NEXT, "ioctl"));
  va_list rest;
  va_start(rest, request);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  const int result = next(descriptor, request, argument);
  if (result < 0 && _IOC_TYPE(request) == kDrmCalls && driver_error == 0) {
    driver_error = errno;
  }
  return result;
}

}  // namespace polaris::server::xrt_backend
