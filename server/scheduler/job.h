#ifndef SERVER_SCHEDULER_JOB_H_
#define SERVER_SCHEDULER_JOB_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/clock.h"
#include "server/catalogue/catalogue.h"
#include "server/memory/region.h"

namespace polaris::server {

// What the launches of a run share.
struct LaunchPlan {
  Catalogue::KernelRef entry;
  // The compute units that may run it.
  UnitList units;
};

// What one launch passes to its kernel.
struct Binding {
  struct Argument {
    // For a buffer parameter; empty for the null pointer.
    std::optional<Region> buffer;
    // For any other parameter.
    std::string value;
    // See `arguments`.
    uint64_t address = 0;
  };

  // As in Launch: buffers with an address may follow those of the parameters.
  std::vector<Argument> arguments;
  // Unknown unless a size rule bounds all that the launch touches. Without it,
  // the launch may touch any memory that its compute unit reaches.
  std::optional<uint64_t> bytes_touched;
  WorkGroup work_group = {};
};

// A launch whose arguments suit its kernel.
struct CheckedLaunch : LaunchPlan, Binding {};

// Positive, and never reused.
using SessionId = uint64_t;

// Whose launch it is. Tenants share a card in proportion to their weights.
struct LaunchOwner {
  TenantId tenant = {};
  uint32_t weight = 1;
  SessionId session = 0;
  // See Launch::client_process.
  int client_process = 0;
};

// What a card must hold for a launch: an xclbin, and for a stateful one, the
// state of one session.
struct Program {
  auto operator<=>(const Program&) const = default;

  const xclbin::Image* image = nullptr;
  // Zero unless the xclbin is stateful.
  SessionId state_owner = 0;
};

inline Program ProgramOf(const ApprovedXclbin& xclbin, SessionId session) {
  return {xclbin.image.get(), xclbin.stateful ? session : 0};
}

// Work on a device that takes no compute unit, such as an access to a register.
struct DeviceTask {
  LaunchOwner owner;
  // If it is not null, it is loaded first.
  std::shared_ptr<const ApprovedXclbin> xclbin;
  // Runs on the thread that moves buffers. If it fails with ABORTED, it runs
  // once more, when no launch does.
  absl::AnyInvocable<absl::Status(Device&)> run;
  absl::AnyInvocable<void(absl::Status)> done;
  bool awaits_idle = false;
};

// The result of a launch that has succeeded.
struct LaunchResult {
  std::string unit;
  Span waited;
  Span took;
};

// The launches that wait behind a job in its client's queue, and could make a
// run with it. See kRunTime. Its functions are called one at a time, with
// no lock.
class Followers {
 public:
  virtual ~Followers() = default;

  // The next of them, in order, as far as they are valid. Called once.
  virtual std::vector<Binding> Take(const LaunchPlan& plan, size_t most) = 0;

  // See Device::Progress for `starts`. From now on the job stands for the last
  // launch that has started. The first of them had arrived at `arrived`.
  virtual void OnProgress(const std::string& unit, Instant arrived,
                          std::span<const Instant> starts) = 0;
};

// A launch, from when the scheduler gets it until its client is answered.
struct LaunchJob {
  // Unless the unit is hung, the arguments are handed back, so that the caller
  // chooses which thread releases their buffers. `busy` is the launch's time on
  // a compute unit, however it ended; if it hung, that is the time limit.
  using Done =
      absl::AnyInvocable<void(absl::StatusOr<LaunchResult>,
                              std::vector<CheckedLaunch::Argument>, Span busy)>;

  Program program() const {
    return ProgramOf(*launch.entry.xclbin, owner.session);
  }

  LaunchOwner owner;
  CheckedLaunch launch;
  Done done;
  Instant arrived = {};
  Span busy = {};
  // Null if no launch with the same plan is next in its queue.
  std::shared_ptr<Followers> followers = nullptr;
  // The followers that the device has been given, and may yet start.
  std::vector<Binding> run = {};
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_JOB_H_
