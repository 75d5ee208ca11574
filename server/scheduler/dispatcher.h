#ifndef SERVER_SCHEDULER_DISPATCHER_H_
#define SERVER_SCHEDULER_DISPATCHER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/memory/placer.h"
#include "server/scheduler/backlog.h"
#include "server/scheduler/bank_turns.h"
#include "server/scheduler/residency.h"
#include "server/scheduler/shares.h"

namespace polaris::server {

// Decides whose launch gets each compute unit of the loaded xclbin. It does no
// slow work and calls nobody back. Not thread-safe.
class Dispatcher {
 public:
  struct Unit {
    enum class State {
      kIdle,
      // Its job's buffers are being moved.
      kPlacing,
      // There was no room for them. It tries again when a launch has ended.
      kBlocked,
      kPlaced,
      kRunning,
      kHung,
    };

    // Why the device is ending its launch, if it is.
    enum class Interruption { kNone, kTimeLimit, kSilentClient };

    BankAccess AccessOf(const Job& launcher) const {
      return {reach, !launcher.launch.bytes_touched};
    }
    // What its job needs of the placer, beside its buffers.
    std::optional<Placer::Isolation> isolation() const {
      if (reach.none() || !AccessOf(*job).exclusive) return std::nullopt;
      return Placer::Isolation{job->owner.tenant, reach};
    }

    size_t kernel = 0;
    size_t index = 0;
    // See ReachOf(). Empty if the device confines its kernel.
    BankSet reach;
    State state = State::kIdle;
    std::optional<Job> job;
    Pins pins;
    // Its job's tenant pays from here, or the tenant that it is kept for.
    Instant since;
    Instant started;
    Interruption interruption = Interruption::kNone;
    // How many launches had ended when placing began.
    uint64_t endings_seen = 0;
    // Set while it is blocked, or trying again.
    std::optional<Instant> lacks_room_since;
    // Set if its session has ended while it was placing.
    absl::Status withdrawn;
    std::optional<Owner> kept_for;
    Instant kept_until;
  };

  // What the caller must do, once it has let go of its lock.
  struct Work {
    std::vector<Unit*> to_place;
    absl::InlinedVector<Unit*, 2> to_start;
    Refused refused;
    Instant wake = Instant::max();
  };

  // As Device::Interrupt().
  using Interrupter = absl::FunctionRef<bool(size_t kernel, size_t unit)>;

  // For `confined`, see Device::Confines().
  Dispatcher(std::shared_ptr<const ApprovedXclbin> xclbin, bool confined,
             Residency residency, Span time_limit, Placer& placer,
             Backlog& backlog, Accounts& accounts, BankTurns& turns);

  Residency& residency() { return residency_; }
  // Whether a unit has a job that is not hung.
  bool busy() const;
  bool placing() const;
  std::vector<std::string> HungUnits() const;
  // Adds what the units do now.
  void Describe(Instant now, Activity& activity) const;
  // Fails if hung units keep the job from ever running.
  absl::Status CheckHangs(const Job& job, const std::string& device) const;

  // Moves on the jobs that have a unit. Returns whether one has newly hung.
  bool Advance(Instant now, Interrupter interrupt, Work& work);
  // Gives idle units to waiting jobs.
  void Assign(Instant now, Work& work);
  // Interrupts the session's launches that have kept another session's waiting
  // since `since`.
  void InterruptIfInTheWay(SessionId session, Instant since,
                           Interrupter interrupt);

  void Placed(Unit& unit, Placer::Outcome outcome, Instant now,
              Refused& refused);
  // Returns the job. If it was hung, its `done` is gone.
  Job Ended(Unit& unit, Instant now);
  // The session's jobs that have a unit, and are not yet placed, will not run.
  void Withdraw(SessionId session, const absl::Status& why, Instant now,
                Refused& refused);

 private:
  using State = Unit::State;
  struct Kernel {
    // A deque, since a Unit cannot be copied.
    std::deque<Unit> units;
    Shares* shares = nullptr;
    // Its entry in Activity::busy_time.
    std::map<std::string, Span>::iterator busy_time;
    // Of recent launches.
    std::optional<Span> typical_time;
  };

  // Of those in `active_`.
  template <typename Predicate>
  bool AnyUnit(Predicate holds) const;
  void ReviewTurns(Instant now, Work& work);
  // Whether a hung launch keeps the job from ever running on the unit.
  bool IsBarredByHang(const Unit& unit, const Job& job) const;
  bool IsInTheWay(const Unit& unit, const Job& job) const;
  bool AssignOne(size_t kernel, Instant now, Work& work);
  bool IsHeldBack(TenantId tenant) const;
  bool IsFreeFor(const Unit& unit, const Job& job) const;
  // Null if the job should wait. The unit has its pins if it needs no moves.
  Unit* Choose(const Job& job, bool& in_place);
  void Start(Unit& unit, Instant now, Work& work);
  void Place(Unit& unit, Work& work) const;
  void Watch(Unit& unit, Instant now, Interrupter interrupt, Work& work);
  void Hang(Unit& unit, Instant now, Work& work);
  void Charge(Unit& unit, const Owner& owner, Instant now);
  void StopKeeping(Unit& unit, Instant now);
  void ForgiveIfUncontested(size_t kernel, TenantId tenant);
  void KeepIfBehind(Unit& unit, const Owner& owner, Span time, Instant now);
  Job Vacate(Unit& unit, Instant now);
  void Requeue(Unit& unit, Instant now);

  const std::shared_ptr<const ApprovedXclbin> xclbin_;
  Residency residency_;
  const Span time_limit_;
  Placer& placer_;
  Backlog& backlog_;
  Shares& overall_;
  Activity& totals_;
  BankTurns& turns_;
  std::deque<Kernel> kernels_;
  // All that have a job or are kept for a tenant, and perhaps some others.
  std::vector<Unit*> active_;
  uint64_t endings_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_DISPATCHER_H_
