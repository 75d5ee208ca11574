// Loads the modules that the worker was given. Each language has a file.
#ifndef SERVER_DEVICE_EMULATED_WORKER_CODE_H_
#define SERVER_DEVICE_EMULATED_WORKER_CODE_H_

#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "server/device/emulated/worker/confinement.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// Runs the kernel on this thread. `addresses` has an item for each argument of
// the kernel, streams included, as xclbin/packed.h defines it.
using RunFunction = std::function<absl::Status(
    const wire::Request& request, std::span<const wire::Argument> arguments,
    void* const* addresses)>;

struct KernelCode {
  RunFunction run;
  // Whether the kernel's launches may have left something in static variables.
  std::function<bool()> has_state;
};

// Making one runs none of the user's code, and does what confinement would
// forbid. It must last as long as the process.
class CodeLoader {
 public:
  static absl::StatusOr<std::unique_ptr<CodeLoader>> ForNative(
      const wire::Setup& setup);
  static absl::StatusOr<std::unique_ptr<CodeLoader>> ForOpenCl(
      const wire::Setup& setup);
  virtual ~CodeLoader() = default;

  virtual Allowances Needs() const = 0;
  virtual absl::StatusOr<KernelCode> Load(size_t unit) = 0;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_CODE_H_
