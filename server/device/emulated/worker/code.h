// Loads the module that the worker was given.
#ifndef SERVER_DEVICE_EMULATED_WORKER_CODE_H_
#define SERVER_DEVICE_EMULATED_WORKER_CODE_H_

#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// Runs the kernel on this thread. For each argument, `addresses` has its
// pointer, or the address of its value.
using RunFunction = std::function<absl::Status(
    const wire::Request& request, std::span<const wire::Argument> arguments,
    void* const* addresses)>;

struct KernelCode {
  RunFunction run;
  // Whether the kernel's launches may have left something in static variables.
  std::function<bool()> has_state;
};

// `path` is a shared object, and `symbol` its entry point.
absl::StatusOr<KernelCode> LoadNative(const std::string& path,
                                      const std::string& symbol);

// `path` is OpenCL C source, which PoCL builds in `cache_folder`.
absl::StatusOr<KernelCode> LoadOpenCl(const std::string& path,
                                      const std::string& name,
                                      const std::string& cache_folder);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_CODE_H_
