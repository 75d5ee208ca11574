#ifndef SERVER_DEVICE_EMULATED_PACKED_KERNELS_H_
#define SERVER_DEVICE_EMULATED_PACKED_KERNELS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/thread_pool.h"
#include "server/device/device.h"
#include "server/device/emulated/descriptor.h"
#include "server/device/emulated/kernel_output.h"
#include "server/device/emulated/pocl_cache.h"
#include "server/device/emulated/worker.h"
#include "server/device/emulated/worker_pool.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {

// Runs the kernels of packed xclbins for one device, each launch in a worker.
// Thread-safe. The calls are those of Device.
class PackedKernels {
 public:
  // See WorkerPool for `memory`.
  explicit PackedKernels(uint64_t memory) : workers_(memory) {}
  ~PackedKernels() { Close(); }

  static absl::Status Accepts(const xclbin::Metadata& xclbin);
  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin);
  // Workers that have state stay, for when their xclbin is loaded again.
  void Unload();

  void Start(Launch launch, Device::Done done);
  void Forget(uint64_t session);
  bool Interrupt(size_t kernel, size_t unit);

  // Ends all launches, and waits. Later launches fail.
  void Close();

 private:
  // Runs the launches of one compute unit. A worker dies with the thread that
  // started it, so these outlast each xclbin.
  struct Runner {
    // Readable while its launch must end.
    Descriptor stop;
    std::unique_ptr<ThreadPool> thread;
  };

  struct Unit {
    Worker::Options options;
    // Here, so that a new worker does not get a new allowance.
    std::optional<KernelOutput> output;
    Runner* runner = nullptr;
    // Of the launch on it, if any.
    std::optional<uint64_t> session;
    // Why that launch must end.
    const char* ending = nullptr;
    bool forgotten = false;
  };

  struct Loaded {
    std::shared_ptr<const xclbin::Image> xclbin;
    std::vector<Descriptor> code;
    // By kernel.
    std::vector<std::vector<Unit>> units;
  };

  absl::Status AddModule(const xclbin::Module& module, Loaded& loaded);
  absl::Status Run(Unit& unit, const Launch& launch);
  absl::Status RunInWorker(Unit& unit, const Launch& launch);
  // These two are called with the lock.
  absl::Status Occupy(Unit& unit, uint64_t session);
  static void EndLaunch(Unit& unit, const char* why);

  PoclCache pocl_cache_;
  WorkerPool workers_;

  std::mutex mutex_;
  // It changes only while no launch runs.
  Loaded loaded_;
  // As many as any xclbin has had units. Each gets its parts at its first
  // launch.
  std::deque<Runner> runners_;
  bool closed_ = false;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_PACKED_KERNELS_H_
