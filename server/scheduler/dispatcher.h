#ifndef SERVER_SCHEDULER_DISPATCHER_H_
#define SERVER_SCHEDULER_DISPATCHER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "server/memory/placer.h"
#include "server/scheduler/bank_turns.h"
#include "server/scheduler/programmer.h"
#include "server/scheduler/residency.h"
#include "server/scheduler/shares.h"

namespace polaris::server {

// Decides whose launch gets each compute unit of the loaded xclbin. It does no
// slow work and calls nobody back. Not thread-safe.
class Dispatcher {
 public:
  // What the caller must do, as a result of the decisions.
  struct Work {
    std::vector<Unit*> to_place;
    absl::InlinedVector<Unit*, 2> to_start;
    Refused refused;
    Instant wake = Instant::max();
  };

  Dispatcher(const CardState& card, Residency residency, Span time_limit,
             DeviceMemory& memory, Backlog& backlog, Accounts& accounts,
             BankTurns& turns);

  Residency& residency() { return residency_; }
  const UnitTable& units() const { return units_; }

  // Takes the next step for each job that has a unit, and enforces the time
  // limit. Returns whether a launch has newly hung.
  bool Advance(Instant now, Device& device, Work& work);
  // Gives idle units to waiting jobs.
  void Assign(Instant now, Work& work);
  // If any job waits, makes each run end with its present launch.
  void ShortenRunsIfContested(Device& device);
  // Interrupts the session's launches that have kept another session's waiting
  // since `since`.
  void InterruptIfInTheWay(SessionId session, Instant since, Device& device);

  void OnPlaced(Unit& unit, const PlacementResult& result, Instant now,
                Refused& refused);
  // See Device::Progress.
  void OnRunProgress(Unit& unit, std::span<const Instant> starts);
  // Returns the job. If it was hung, its `done` has been called, and is null.
  LaunchJob OnLaunchEnded(Unit& unit, Instant now);
  // Refuses the session's jobs that have a unit, and are not yet placed.
  void Withdraw(SessionId session, const absl::Status& why, Instant now,
                Refused& refused);

 private:
  using State = Unit::State;
  struct KernelAccount {
    Shares& shares;
    Span& busy_time;
    // A moving average of its launches.
    std::optional<Span> typical_time = std::nullopt;
    // Who launched it last, and until when it counts as shared with another.
    SessionId last_session = 0;
    Instant shared_until = {};

    void AddLaunch(Span time) {
      busy_time += time;
      typical_time = (3 * typical_time.value_or(time) + time) / 4;
    }
  };

  Backlog::LineRange LinesFor(size_t kernel) {
    return backlog_.LinesFor(residency_.program(), kernel, kernel + 1);
  }
  // Returns false if no job of the kernel can have a unit now.
  bool AssignOne(size_t kernel, Instant now, Work& work);
  bool IsFreeFor(const Unit& unit, const LaunchJob& job) const;
  // Returns a free unit that reaches the job's buffers where they are, with the
  // buffers pinned for it, or null.
  Unit* PinInPlace(const LaunchJob& job);
  // Returns the free unit that needs the fewest bytes moved, or null if the job
  // should wait.
  Unit* ChooseNearest(const LaunchJob& job);
  void Start(Unit& unit, Instant now, Work& work);
  size_t MostFollowers(const Unit& unit, Instant now);
  void Place(Unit& unit, Work& work) const;
  void EnforceTimeLimit(Unit& unit, Instant now, Device& device, Work& work);
  void MarkHung(Unit& unit, Instant now, Work& work);
  void Charge(Unit& unit, const LaunchOwner& owner, Instant now);
  void ForgiveIfUncontested(size_t kernel, TenantId tenant);
  void KeepIfBehind(Unit& unit, const LaunchOwner& owner, Span time,
                    Instant now);
  void StopKeeping(Unit& unit, Instant now);
  // Makes the unit idle, and returns its job.
  LaunchJob Vacate(Unit& unit, Instant now);

  // Keeps the image of `residency_` and the kernels' shares alive.
  const std::shared_ptr<const ApprovedXclbin> xclbin_;
  Residency residency_;
  const Span time_limit_;
  DeviceMemory& memory_;
  Backlog& backlog_;
  Accounts& accounts_;
  BankTurns& turns_;
  UnitTable units_;
  std::vector<KernelAccount> kernels_;
  // How many jobs have left a unit, or hung.
  uint64_t endings_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_DISPATCHER_H_
