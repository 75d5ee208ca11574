#ifndef SERVER_DEVICE_EMULATED_PACKED_KERNELS_H_
#define SERVER_DEVICE_EMULATED_PACKED_KERNELS_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "base/mutex.h"
#include "base/thread_pool.h"
#include "server/device/device.h"
#include "server/device/emulated/kernel_output.h"
#include "server/device/emulated/kernel_policy.h"
#include "server/device/emulated/kernel_process.h"
#include "server/device/emulated/kernel_process_pool.h"
#include "server/device/emulated/pocl_cache.h"
#include "server/device/emulated/worker_plan.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {

// Runs the kernels of packed xclbins for one device, each launch in a
// KernelProcess. Thread-safe. Functions with the names of Device's have the
// same contracts.
class PackedKernels {
 public:
  explicit PackedKernels(KernelPolicy policy)
      : policy_(std::move(policy)), processes_(policy_.memory) {}
  ~PackedKernels() { Close(); }

  static absl::Status Accepts(const xclbin::Metadata& xclbin);
  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin);
  // Processes that have state stay, for when their xclbin is loaded again.
  void Unload();

  void Start(Launch launch, Device::Done done);
  void Forget(uint64_t session);
  bool Interrupt(size_t kernel, size_t unit);

  // Ends all launches, and waits. Later launches fail.
  void Close();

 private:
  // Runs the launches of one compute unit. A process dies with the thread that
  // started it, so runners outlast each xclbin.
  struct Runner {
    // An eventfd, which is readable while the launch is being cancelled.
    Descriptor stop;
    std::unique_ptr<ThreadPool> thread;
  };

  struct Plan : WorkerPlan {
    // For each member, a file with its module.
    std::vector<int> code = {};
    // Belongs to the plan, so that a new process does not reset the limit on
    // output.
    std::unique_ptr<KernelOutput> output = {};
  };

  struct Unit {
    // An index into the plans, and one into that plan's members.
    size_t plan = 0;
    size_t member = 0;
    Runner* runner = nullptr;
    // The mutex guards the rest. This is set while the unit has a launch.
    std::optional<uint64_t> session;
    // Null unless that launch is being cancelled.
    const char* cancel_reason = nullptr;
    bool session_closed = false;
    // Whether its last launch ended within kBriefLaunch.
    bool was_brief = false;
  };

  struct Loaded {
    std::shared_ptr<const xclbin::Image> xclbin;
    // By module.
    std::vector<Descriptor> code;
    std::vector<Plan> plans;
    // By kernel.
    std::vector<std::vector<Unit>> units;
  };

  // A launch that has its unit.
  struct Job {
    const Loaded& loaded;
    Unit& unit;
    Launch launch;
    Device::Done done;
    // Null until it has been taken.
    absl::StatusOr<KernelProcessPool::Slot*> slot = nullptr;
    // Set once the launch has been handed to it.
    std::shared_ptr<KernelProcess> process = nullptr;

    const xclbin::Kernel& kernel() const {
      return loaded.xclbin->metadata.kernels[launch.kernel];
    }
    const Plan& plan() const { return loaded.plans[unit.plan]; }
  };

  absl::Status AddPlans(const xclbin::PackedCode& code, Loaded& loaded);
  // Does as much of the job as takes only a moment. Returns whether Run() will
  // now not wait.
  bool RunBriefly(Job& job);
  // Does the rest of the job, and calls its `done`.
  void Run(Job& job);
  absl::Status RunInProcess(Job& job);
  void TryToTakeSlot(Job& job);
  // Calls `use` with what watches over the job's process.
  template <typename Use>
  auto Supervised(Job& job, Use use);
  absl::StatusOr<std::unique_ptr<KernelProcess>> Spawn(
      const Plan& plan, const Launch& launch,
      const KernelProcess::Supervision& supervision);
  absl::Status ClaimUnit(Unit& unit, uint64_t session)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CancelLaunch(Unit& unit, const char* why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const KernelPolicy policy_;
  std::atomic<bool> logged_confinement_gaps_ = false;
  PoclCache pocl_cache_;
  KernelProcessPool processes_;

  Mutex mutex_;
  // Replaced only while no launch runs, so a launch may keep references into
  // it.
  Loaded loaded_ ABSL_GUARDED_BY(mutex_);
  // As many as any xclbin has had units. Each gets its thread at its first
  // launch.
  std::deque<Runner> runners_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_PACKED_KERNELS_H_
