// The part of Scheduler that gives its card to a reservation, and runs tasks.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "server/scheduler/scheduler.h"

namespace polaris::server {

bool Scheduler::CanBeHeld() {
  MutexLock lock(mutex_);
  // A session that has a stateful xclbin would lose its state.
  const bool stateful =
      dispatcher_->residency().state_owner() != 0 ||
      std::ranges::any_of(backlog_.lines(), [](const auto& line) {
        return line.first.program.state_owner != 0;
      });
  return !hold_ && !stateful && phase_ != Phase::kBroken && !memory_.lost() &&
         dispatcher_->units().HungUnits().empty();
}

void Scheduler::BeginHold(Hold hold) {
  MutexLock lock(mutex_);
  hold.until = environment_.now() + hold.duration;
  hold_ = std::move(hold);
  environment_.tick_by(environment_.now());
}

void Scheduler::EndHold() {
  MutexLock lock(mutex_);
  hold_->stage = Hold::Stage::kEnding;
  hold_->until = environment_.now();
  environment_.tick_by(environment_.now());
}

std::optional<Hold> Scheduler::hold() {
  MutexLock lock(mutex_);
  return hold_;
}

bool Scheduler::IsHeldAgainst(const LaunchJob& job) {
  return hold_ && hold_->stage != Hold::Stage::kFailed &&
         hold_->tenant != job.owner.tenant;
}

absl::Status Scheduler::CheckHoldEndsSoon() {
  const Span left = hold_->until - environment_.now();
  if (left <= options_.time_limit) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      memory_.name(), " is reserved by tenant ", hold_->holder, " until ",
      absl::FormatTime("%Y-%m-%d %H:%M:%S UTC",
                       absl::Now() + absl::FromChrono(left),
                       absl::UTCTimeZone()),
      ", in ", FormatRoughly(left), "; copies still work"));
}

bool Scheduler::AdvanceHold(Refused& refused) {
  using enum Hold::Stage;
  if (!hold_ || hold_->stage == kHeld || hold_->stage == kFailed) return false;
  if (hold_->stage == kEnding && !emptied_for_hold_) {
    hold_.reset();
    AdmitParkedJobs(refused);
    return false;
  }
  if (!IsIdle()) return false;
  if (hold_->stage == kEnding && !dispatcher_->units().HungUnits().empty()) {
    // Only closing the device ends such a launch.
    memory_.MarkLost(
        absl::UnavailableError("a reservation left a kernel hung"));
    decide_again_ = true;
    return true;
  }
  changing_hold_ = true;
  environment_.post([this, stage = hold_->stage, tenant = hold_->tenant] {
    ChangeHold(stage, tenant);
  });
  return true;
}

void Scheduler::ChangeHold(Hold::Stage stage, TenantId tenant) {
  using enum Hold::Stage;
  absl::Status status;
  if (stage == kBeginning) {
    status = programmer_.BeginReservation(tenant);
  } else {
    programmer_.EndReservation();
    Log(LogLevel::kInfo, memory_.name() + " is no longer reserved");
  }

  Refused refused;
  MutexLock lock(mutex_);
  changing_hold_ = false;
  emptied_for_hold_ = stage == kBeginning && status.ok();
  // After a failure nothing has changed, and hung units must stay known.
  if (status.ok()) ResetDispatcher(0, Span::zero());
  if (stage == kEnding) {
    hold_.reset();
  } else if (hold_->stage == kBeginning) {
    hold_->stage = status.ok() ? kHeld : kFailed;
    hold_->failure = status;
    hold_->until = environment_.now() + hold_->duration;
    accounts_.totals().reservations += status.ok() ? 1 : 0;
  }
  if (!emptied_for_hold_) AdmitParkedJobs(refused);
  lock.Unlock();
  Tick();
  for (auto& [job, why] : refused) {
    job.done(why, std::move(job.launch.arguments), job.busy);
  }
}

void Scheduler::AdmitParkedJobs(Refused& refused) {
  for (LaunchJob& job : std::exchange(parked_, {})) Enqueue(std::move(job));
  RefuseThoseThatCannotRun(refused);
}

void Scheduler::Run(DeviceTask task) {
  MutexLock lock(mutex_);
  tasks_.push_back(std::move(task));
  lock.Unlock();
  Tick();
}

bool Scheduler::StartTasks() {
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    const auto task = next++;
    const bool needs_switch =
        task->xclbin && ProgramOf(*task->xclbin, task->owner.session) !=
                            dispatcher_->residency().program();
    if ((needs_switch || task->awaits_idle) && !IsIdle()) continue;
    if (needs_switch) {
      BeginSwitch(task->owner, task->xclbin);
      return true;
    }
    // Whatever is posted later finds the task done.
    environment_.post([this, ready = std::move(*task)]() mutable {
      RunTask(std::move(ready));
    });
    tasks_.erase(task);
  }
  return false;
}

void Scheduler::RunTask(DeviceTask task) {
  absl::Status status = task.run(*programmer_.device());
  if (absl::IsAborted(status) && !std::exchange(task.awaits_idle, true)) {
    return Run(std::move(task));
  }
  if (absl::IsAborted(status))
    status = absl::FailedPreconditionError(status.message());
  if (absl::IsUnavailable(status)) status = memory_.ToClientStatus(status);
  task.run = nullptr;
  task.done(std::move(status));
}

void Scheduler::RefuseTasks(absl::FunctionRef<bool(const DeviceTask&)> which,
                            const absl::Status& why) {
  tasks_.remove_if([&](DeviceTask& task) {
    if (!which(task)) return false;
    environment_.post([refused = std::move(task), why]() mutable {
      refused.run = nullptr;
      refused.done(why);
    });
    return true;
  });
}

}  // namespace polaris::server
