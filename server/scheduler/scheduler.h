#ifndef SERVER_SCHEDULER_SCHEDULER_H_
#define SERVER_SCHEDULER_SCHEDULER_H_

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/mutex.h"
#include "server/scheduler/dispatcher.h"
#include "server/scheduler/hold.h"

namespace polaris::server {

// Runs the launches of one card, and decides when it is reprogrammed or opened
// again. Thread-safe. It has no thread of its own.
class Scheduler {
 public:
  struct Options {
    // How long a launch may run, and how long it waits for a stateful xclbin.
    Span time_limit = std::chrono::minutes(10);
    // How often a device is checked, or one that does not work is reopened.
    Span check_interval = std::chrono::seconds(1);
  };

  struct Environment {
    Clock now;
    // Runs slow tasks, later and one at a time. They alone use the programmer.
    std::function<void(absl::AnyInvocable<void()>)> post;
    // Arranges a call of Tick() by that time, but not from inside this call.
    std::function<void(Instant)> tick_by;
  };

  // The programmer must have made its first attempt to open the device.
  Scheduler(Options options, Environment environment, DeviceMemory& memory,
            Programmer& programmer);

  // The job's `done` is called on any thread, perhaps inside this call.
  void Run(LaunchJob job);
  // The task's `done` is called on the thread that moves buffers.
  void Run(DeviceTask task);

  // Whether BeginHold() may be called. These four call nobody back.
  bool CanBeHeld();
  // From now on others' launches wait for the hold's end, or are refused if
  // that is more than the time limit away. See hold() for its progress.
  void BeginHold(Hold hold);
  // The holder's sessions have been closed.
  void EndHold();
  std::optional<Hold> hold();

  // The session has ended. Its launches that have not started end with `why`,
  // and the device ends the others if it can.
  void Withdraw(SessionId session, const absl::Status& why);

  // The session's client has been silent for longer than its lease. If it keeps
  // another session's launch waiting, it loses its turn: its stateful xclbin,
  // or a launch that has been in the way for `lease`. Its buffers stay.
  void PreemptSilentSession(SessionId session, Span lease);

  void Tick() { DecideAndAct(/*may_run_here=*/false); }
  // No task is posted after this.
  void Stop();

  std::vector<std::string> HungUnits();
  Activity activity();

 private:
  enum class Phase { kServing, kProgramming, kBroken };

  // With `may_run_here`, a brief launch may run on the calling thread.
  void DecideAndAct(bool may_run_here) ABSL_LOCKS_EXCLUDED(mutex_);
  // These two are in scheduler_launches.cc.
  void Start(Unit& unit, bool may_run_here) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnRunProgress(Unit& unit, std::span<const Instant> starts, bool settled);
  void OnLaunchEnded(Unit& unit, const absl::Status& status);

  // The slow tasks, which run through Environment::post.
  void Place(Unit& unit);
  void Switch(const Program& program, TenantId tenant,
              const std::shared_ptr<const ApprovedXclbin>& xclbin);
  void Reopen();
  void RunTask(DeviceTask task);
  void ChangeHold(Hold::Stage stage, TenantId tenant);

  void Decide(Dispatcher::Work& work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Enqueue(LaunchJob job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsIdle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BeginSwitch(const LaunchOwner& owner,
                   const std::shared_ptr<const ApprovedXclbin>& xclbin)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These are in scheduler_holds.cc.
  bool IsHeldAgainst(const LaunchJob& job)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Fails, with the time of the hold's end, if a job cannot wait so long.
  absl::Status CheckHoldEndsSoon() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns whether the card is now being prepared for a hold, or after one.
  bool AdvanceHold(Refused& refused) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AdmitParkedJobs(Refused& refused) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns whether the card is now being reprogrammed for a task.
  bool StartTasks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RefuseTasks(absl::FunctionRef<bool(const DeviceTask&)> which,
                   const absl::Status& why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Returns whether the card is now being emptied for another program.
  bool YieldIfDue(Instant now, Dispatcher::Work& work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Refuses jobs that have waited the time limit for a stateful xclbin to go.
  void RefuseOverdueWaiters(Instant now, Dispatcher::Work& work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckIfDue(Instant now, Dispatcher::Work& work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Fails if the device is out of service, or hung units are in the job's way.
  absl::Status CheckCanRun(const LaunchJob& job)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RefuseThoseThatCannotRun(Refused& refused)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Starts afresh with whatever the programmer has left on the card.
  void ResetDispatcher(SessionId state_owner, Span cost)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  const Environment environment_;
  DeviceMemory& memory_;
  Programmer& programmer_;

  // Never held while a launch starts, or while a job's `done` runs.
  Mutex mutex_;
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kBroken;
  // Why the phase is kBroken.
  absl::Status problem_ ABSL_GUARDED_BY(mutex_);
  Backlog backlog_ ABSL_GUARDED_BY(mutex_);
  Accounts accounts_ ABSL_GUARDED_BY(mutex_);
  BankTurns turns_ ABSL_GUARDED_BY(mutex_);
  std::optional<Dispatcher> dispatcher_ ABSL_GUARDED_BY(mutex_);
  // The session that a switch in progress is for, unless it has ended.
  SessionId next_state_owner_ ABSL_GUARDED_BY(mutex_) = 0;
  // Sessions whose stateful xclbin was taken, and that have not been told.
  absl::flat_hash_set<SessionId> lost_state_ ABSL_GUARDED_BY(mutex_);
  std::optional<Hold> hold_ ABSL_GUARDED_BY(mutex_);
  // Whether ChangeHold() has been posted, and whether it has emptied the card.
  bool changing_hold_ ABSL_GUARDED_BY(mutex_) = false;
  bool emptied_for_hold_ ABSL_GUARDED_BY(mutex_) = false;
  // Launches that wait for the hold's end.
  std::list<LaunchJob> parked_ ABSL_GUARDED_BY(mutex_);
  std::list<DeviceTask> tasks_ ABSL_GUARDED_BY(mutex_);
  Instant next_check_ ABSL_GUARDED_BY(mutex_);
  bool checking_ ABSL_GUARDED_BY(mutex_) = false;
  // One thread at a time acts on decisions, and others ask it to decide again.
  bool acting_ ABSL_GUARDED_BY(mutex_) = false;
  bool decide_again_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_SCHEDULER_H_
