#ifndef SERVER_DEVICE_EMULATED_KERNEL_PROCESS_H_
#define SERVER_DEVICE_EMULATED_KERNEL_PROCESS_H_

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "server/device/device.h"
#include "server/device/emulated/kernel_output.h"
#include "server/device/emulated/staging_area.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// A polaris-worker process, or "worker", which runs one packed kernel. It dies
// with this object, and with the thread that made it. Nothing that it sends is
// trusted. Not thread-safe. A failure's message says what the kernel did, with
// no subject, as in "crashed on a null pointer".
class KernelProcess {
 public:
  struct Options {
    std::string unit;
    std::string kernel;
    bool opencl = false;
    // A file with the kernel's module.
    int code = -1;
    std::string pocl_folder;
  };

  // What watches over the process while a call waits for it.
  struct Supervision {
    KernelOutput& output;
    // The call gives up, with CANCELLED, once this is readable.
    int stop;
    // Gets the bytes of memory that the process has to itself, every few
    // milliseconds and at the end. A failure ends the process.
    absl::FunctionRef<absl::Status(uint64_t)> check_memory;
  };

  // Returns once the code is loaded.
  static absl::StatusOr<std::unique_ptr<KernelProcess>> Spawn(
      const Options& options, const Supervision& supervision);
  ~KernelProcess() { End(); }

  // Returns once the kernel's writes are in the banks and its output is in the
  // log. After a failure the worker is of no more use.
  absl::Status Run(const xclbin::Kernel& kernel, const Launch& launch,
                   const Supervision& supervision);

  // Whether the kernel's static variables may hold something.
  bool has_state() const { return has_state_; }

 private:
  KernelProcess() = default;

  absl::Status Execute(const Options& options);
  absl::Status ReceiveStatm(const Supervision& supervision);
  absl::Status Await(const Supervision& supervision);
  // Returns once the process has answered or died, or must stop.
  absl::Status Watch(const Supervision& supervision);
  // The bytes of the process's heap, stack and statics that have been touched.
  uint64_t PrivateMemory() const;
  // Passes on what the kernel has printed. Returns false if there was nothing.
  bool ReadOutput(KernelOutput& output);
  // Kills the process, and returns its wait status.
  std::optional<int> End();
  std::string Explain(const wire::Reply& reply) const;

  pid_t pid_ = 0;
  Descriptor socket_;
  Descriptor pipe_;
  // The process's /proc/PID/statm, once it has sent that.
  Descriptor statm_;
  bool has_state_ = false;
  StagingArea staging_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_KERNEL_PROCESS_H_
