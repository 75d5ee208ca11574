#ifndef SERVER_SCHEDULER_UNIT_TABLE_H_
#define SERVER_SCHEDULER_UNIT_TABLE_H_

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "server/scheduler/activity.h"
#include "server/scheduler/job.h"

namespace polaris::server {

// The banks, without groups, that the compute units of some launches reach.
struct BankAccess {
  void Add(const BankAccess& other) {
    banks |= other.banks;
    exclusive |= other.exclusive;
  }
  // Whether two tenants cannot have this access and `other` at the same time.
  bool ConflictsWith(const BankAccess& other) const {
    return ((exclusive & other.banks) | (banks & other.exclusive)).any();
  }

  BankSet banks;
  // Those reached by a launch that no size rule bounds. No other tenant may
  // have bytes there.
  BankSet exclusive;
};

// A compute unit of the loaded xclbin, and the job that has it.
struct Unit {
  enum class State {
    kIdle,
    // The job's buffers are being moved. Only the mover may use `pins`.
    kPlacing,
    // There was no room for them. Placing starts again when a launch has ended.
    kBlocked,
    kPlaced,
    kRunning,
    // The launch passed the time limit, and the device could not end it.
    kHung,
  };
  // Why the device has been told to end the launch, if it has.
  enum class Interruption { kNone, kTimeLimit, kSilentClient };

  Unit(size_t kernel, size_t index, DeviceMemory& memory)
      : kernel(kernel), index(index), pins(memory) {}

  BankAccess AccessOf(const LaunchJob& launcher) const {
    return {reach, launcher.launch.bytes_touched ? BankSet() : reach};
  }
  // The banks that other tenants must leave before the job starts, if any.
  std::optional<Isolation> isolation() const {
    if (reach.none() || job->launch.bytes_touched) return std::nullopt;
    return Isolation{job->owner.tenant, reach};
  }

  const size_t kernel;
  const size_t index;
  // See ReachOf(). Empty if the device confines the kernel.
  BankSet reach;
  State state = State::kIdle;
  std::optional<LaunchJob> job;
  DeviceMemory::Pins pins;
  // The job's tenant, or that of `kept_for`, has paid for the unit up to here.
  Instant charged_until;
  Instant started;
  // How many launches may follow the job's in a run.
  size_t most_followers = 0;
  // Whether the job stands for a follower.
  bool has_followed = false;
  Interruption interruption = Interruption::kNone;
  // How many launches had ended when placing began.
  uint64_t endings_seen = 0;
  // Set while the unit is blocked, or placing again after that.
  std::optional<Instant> lacks_room_since;
  // Set if the job's session ended while the unit was placing.
  absl::Status withdrawn;
  // Set while the idle unit waits for this owner's next launch.
  std::optional<LaunchOwner> kept_for;
  Instant kept_until;
};

// The compute units of the loaded xclbin, and what follows from their states.
// Only the Dispatcher changes them. Not thread-safe.
class UnitTable {
 public:
  // `xclbin` is null if none is loaded. For `confined`, see Device::Confines().
  UnitTable(const ApprovedXclbin* xclbin, bool confined, DeviceMemory& memory);

  std::deque<Unit>& OfKernel(size_t kernel) { return by_kernel_[kernel]; }
  // All that have a job or are kept for a tenant, and perhaps some others.
  const std::vector<Unit*>& active() const { return active_; }
  std::vector<Unit*>& active() { return active_; }
  template <typename Predicate>
  bool AnyActive(Predicate holds) const {
    return absl::c_any_of(active_, [&](Unit* unit) { return holds(*unit); });
  }

  // Whether a unit has a job that is not hung.
  bool busy() const;
  // Whether a unit has a job that has not started.
  bool placing() const;
  std::vector<std::string> HungUnits() const;
  // Adds what the units do now.
  void Describe(Instant now, Activity& activity) const;
  // The units that may run the job, without those that a hung launch bars.
  absl::InlinedVector<const Unit*, 4> UsableBy(const LaunchJob& job) const;
  // Fails if hung units keep the job from ever running. `loaded` is whether the
  // card holds the job's program.
  absl::Status CheckHangs(const LaunchJob& job, bool loaded,
                          const std::string& device) const;
  // Whether the tenant's launches must wait for one that has found no room.
  bool IsHeldBack(TenantId tenant) const;

 private:
  using State = Unit::State;

  // Deques, since a Unit cannot be moved.
  std::deque<std::deque<Unit>> by_kernel_;
  std::vector<Unit*> active_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_UNIT_TABLE_H_
