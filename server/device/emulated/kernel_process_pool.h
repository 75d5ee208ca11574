#ifndef SERVER_DEVICE_EMULATED_KERNEL_PROCESS_POOL_H_
#define SERVER_DEVICE_EMULATED_KERNEL_PROCESS_POOL_H_

#include <compare>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "base/thread_pool.h"
#include "server/device/device.h"
#include "server/device/emulated/kernel_process.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {

// The kernel processes of one device, within its limits on their number and
// memory. A session has one for each WorkerPlan that it uses, whatever is
// loaded meanwhile, so its statics last and nobody else sees them. Thread-safe.
class KernelProcessPool {
 public:
  static constexpr size_t kMaxProcesses = xclbin::kMaxPackedUnits;

  // The place of one session's process for one plan.
  class Slot {
   public:
    // For those who have taken the slot. Returns its process, or a new one from
    // `spawn` if it has none that still runs.
    absl::StatusOr<std::shared_ptr<KernelProcess>> Process(
        absl::FunctionRef<absl::StatusOr<std::unique_ptr<KernelProcess>>()>
            spawn);

    // As Process(), but null if it has none.
    std::shared_ptr<KernelProcess> RunningProcess();

    // An index into the xclbin's plans.
    size_t plan() const { return key_.plan; }

   private:
    friend class KernelProcessPool;
    struct Key {
      auto operator<=>(const Key&) const = default;

      uint64_t session;
      const xclbin::Image* xclbin;
      size_t plan;
    };

    // While the slot is taken, this guards `process_`. Otherwise the pool's
    // mutex does, as it always guards the rest.
    Mutex spawning_;
    std::shared_ptr<KernelProcess> process_;
    Key key_ = {};
    // Keeps the key from coming to mean another xclbin.
    std::shared_ptr<const xclbin::Image> xclbin_;
    // How many launches have taken it.
    size_t taken_ = 0;
    uint64_t memory_ = 0;
    // Why the process was ended although it had state. Empty once the session
    // has been told.
    std::string eviction_reason_;
  };

  // `memory` limits the heaps, stacks and statics of all processes together.
  explicit KernelProcessPool(uint64_t memory) : memory_limit_(memory) {}

  // Takes the session's slot for the first of the plans that it is not using.
  // Returns null if it uses them all. With `shared`, several launches may have
  // a slot. Fails, once, if the slot's statics were lost.
  absl::StatusOr<Slot*> Take(const std::shared_ptr<const xclbin::Image>& xclbin,
                             uint64_t session, const UnitList& plans,
                             bool shared);
  // Gives a taken slot back. If it is then idle, and its process has ended, the
  // slot is destroyed.
  void Return(Slot& slot);

  // Records the memory of a taken slot's process. While all processes together
  // have too much, ends idle ones with no state, and then the largest. Fails if
  // the largest is this one.
  absl::Status CheckMemory(Slot& slot, uint64_t bytes);

  // These end idle processes, on another thread: a session's, or all that have
  // no state.
  void Forget(uint64_t session);
  void EndStateless();

 private:
  // Returns the longest idle slot whose process has no state, or null.
  Slot* FindStateless() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Evict(Slot& slot, std::string why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndProcess(Slot& slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t memory_limit_;

  Mutex mutex_;
  std::map<Slot::Key, Slot> slots_ ABSL_GUARDED_BY(mutex_);
  // The slots that are taken or have a process, the longest idle first.
  std::list<Slot*> occupied_ ABSL_GUARDED_BY(mutex_);
  uint64_t memory_ ABSL_GUARDED_BY(mutex_) = 0;
  // Waits for processes to die.
  ThreadPool reaper_{1};
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_KERNEL_PROCESS_POOL_H_
