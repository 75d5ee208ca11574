#ifndef SERVER_SCHEDULER_SCHEDULER_H_
#define SERVER_SCHEDULER_SCHEDULER_H_

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "server/memory/region.h"

namespace polaris::server {

// A launch whose arguments suit its kernel.
struct CheckedLaunch {
  struct Argument {
    // For a buffer parameter; empty for the null pointer.
    std::optional<Region> buffer;
    // For any other parameter.
    std::string value;
  };

  // An index into Device::loaded().
  size_t kernel = 0;
  std::vector<Argument> arguments;
  // Unknown when the kernel has no size rule.
  std::optional<uint64_t> bytes_touched;
};

// Gives the compute units of one device to launches, first come first served.
// Thread-safe.
class Scheduler {
 public:
  // Gets the name of the unit that ran the launch, after the launch has let go
  // of its buffers. It is called on any thread, perhaps inside Run().
  using Done = absl::AnyInvocable<void(absl::StatusOr<std::string>)>;

  explicit Scheduler(Device& device);

  void Run(const void* owner, CheckedLaunch launch, Done done);

  // Ends those of the owner's launches that have not started, with `why`.
  void Withdraw(const void* owner, const absl::Status& why);

 private:
  using Units = absl::InlinedVector<size_t, 4>;
  struct Job {
    const void* owner;
    CheckedLaunch launch;
    Done done;
    // Those that reach the launch's buffers.
    Units units;
  };
  struct KernelState {
    std::vector<bool> busy;
    std::list<Job> waiting;
  };

  absl::StatusOr<Units> UnitsFor(const CheckedLaunch& launch) const;
  void Start(Job job, size_t unit, bool may_run_here);
  // Starts the next launch that can use the unit, or marks it idle.
  void Vacate(size_t kernel, size_t unit);

  Device& device_;
  const xclbin::Metadata& loaded_;
  std::mutex mutex_;
  std::vector<KernelState> kernels_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_SCHEDULER_H_
