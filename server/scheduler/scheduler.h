#ifndef SERVER_SCHEDULER_SCHEDULER_H_
#define SERVER_SCHEDULER_SCHEDULER_H_

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/scheduler/dispatcher.h"
#include "server/scheduler/programmer.h"

namespace polaris::server {

// Runs the launches of one card, and decides when it is reprogrammed or opened
// again. Thread-safe. It has no thread of its own.
class Scheduler {
 public:
  struct Options {
    // How long a launch may run, and how long it waits for a stateful xclbin.
    Span time_limit = std::chrono::minutes(10);
    // How often a device is looked at, or one that does not work is opened.
    Span check_interval = std::chrono::seconds(1);
  };

  struct Environment {
    Clock now;
    // Runs slow tasks, later and one at a time. They alone use the programmer.
    std::function<void(absl::AnyInvocable<void()>)> post;
    // Has Tick() called by then, but not from inside this call.
    std::function<void(Instant)> tick_by;
  };

  // The programmer has had its first attempt at opening the device.
  Scheduler(Options options, Environment environment, DeviceMemory& memory,
            Programmer& programmer);

  // The job's `done` is called on any thread, perhaps inside this call.
  void Run(Job job);

  // The session has ended. Its launches that have not started end with `why`,
  // and the device ends the others if it can.
  void Withdraw(SessionId session, const absl::Status& why);

  // The session's client has been silent for longer than its lease. If it keeps
  // another session's launch waiting, it loses its turn: its stateful xclbin,
  // or a launch that has been in the way for `lease`. Its buffers stay.
  void TakeTurnIfNeeded(SessionId session, Span lease);

  void Tick() { Pump(/*may_run_here=*/false); }
  // No task is posted after this.
  void Stop();

  std::vector<std::string> HungUnits();
  Activity activity();

 private:
  enum class Phase { kServing, kProgramming, kBroken };
  using Lock = std::unique_lock<std::mutex>;
  using Unit = Dispatcher::Unit;

  void Pump(bool may_run_here);
  void Start(Unit& unit, bool may_run_here);
  void Place(Unit& unit);
  void Ended(Unit& unit, const absl::Status& status);
  void Switch(const Program& program, TenantId tenant,
              const std::shared_ptr<const ApprovedXclbin>& xclbin);
  void Reopen();

  // These need the lock.
  void Decide(Dispatcher::Work& work);
  // Returns whether the card is now being emptied for another program.
  bool YieldIfDue(Instant now, Dispatcher::Work& work);
  void RefuseThoseLeasedOut(Instant now, Dispatcher::Work& work);
  void CheckIfDue(Instant now, Dispatcher::Work& work);
  absl::Status Obstacle(const Job& job) const;
  void RefuseObstructed(Refused& refused);
  // Takes up what the programmer has left on the card.
  void Resume(SessionId lessee, Span cost);

  const Options options_;
  const Environment environment_;
  DeviceMemory& memory_;
  Programmer& programmer_;
  Placer placer_;

  std::mutex mutex_;
  Phase phase_ = Phase::kBroken;
  // Why it is broken.
  absl::Status problem_;
  Backlog backlog_;
  Accounts accounts_;
  BankTurns turns_;
  std::optional<Dispatcher> dispatcher_;
  // The session that a switch in progress is for, unless it has ended.
  SessionId next_lessee_ = 0;
  // Sessions whose stateful xclbin was taken, and that have not been told.
  absl::flat_hash_set<SessionId> lost_state_;
  Instant next_check_;
  bool checking_ = false;
  // One thread at a time acts on decisions, and others ask it to decide again.
  bool pumping_ = false;
  bool again_ = false;
  bool stopped_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_SCHEDULER_H_
