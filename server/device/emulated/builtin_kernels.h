// The sources in kernels/, compiled for the CPU.
#ifndef SERVER_DEVICE_EMULATED_BUILTIN_KERNELS_H_
#define SERVER_DEVICE_EMULATED_BUILTIN_KERNELS_H_

#include <vector>

#include "absl/strings/string_view.h"
#include "server/device/emulated/kernel.h"

namespace polaris::server::emulated {

std::vector<Kernel> BuiltinKernels();

// The size rules of those kernels, in text format.
absl::string_view BuiltinSizeRules();

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_BUILTIN_KERNELS_H_
