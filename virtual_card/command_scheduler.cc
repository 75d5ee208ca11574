#include "virtual_card/command_scheduler.h"

#include <utility>

#include "virtual_card/report.h"

namespace polaris::virtual_card {

void CommandScheduler::Submit(Command command) {
  {
    MutexLock lock(mutex_);
    waiting_.push_back(std::move(command));
  }
  StartNextCommand();
}

bool CommandScheduler::idle() const {
  MutexLock lock(mutex_);
  return busy_units_.empty() && waiting_.empty();
}

void CommandScheduler::Stop() {
  MutexLock lock(mutex_);
  waiting_.clear();
}

// One event frees one unit or brings one command, so at most one can start.
void CommandScheduler::StartNextCommand() {
  MutexLock lock(mutex_);
  for (auto next = waiting_.begin(); next != waiting_.end(); ++next) {
    for (const auto& entry : next->launches) {
      const uint32_t unit = entry.first;
      if (!busy_units_.insert(unit).second) continue;
      Command command = std::move(*next);
      waiting_.erase(next);
      lock.Unlock();
      return Run(unit, std::move(command));
    }
  }
}

void CommandScheduler::Run(uint32_t unit, Command command) {
  absl::StatusOr<DecodedLaunch> launch =
      std::move(command.launches.extract(unit).mapped());
  for (const auto& [index, other] : command.launches) {
    if (launch.ok() && other.ok() && other->kernel == launch->kernel) {
      launch->units.push_back(other->units[0]);
    }
  }
  command.launches.clear();
  auto done = [this, unit,
               finish = std::move(command.finish)](const absl::Status& status) {
    {
      MutexLock lock(mutex_);
      busy_units_.erase(unit);
    }
    // Report first, since the program may exit as soon as the command ends.
    if (!status.ok()) Report(Severity::kFailure, status.message());
    finish(status.ok());
    StartNextCommand();
  };
  if (launch.ok()) {
    backend_.Start(*std::move(launch), std::move(done));
  } else {
    done(launch.status());
  }
}

}  // namespace polaris::virtual_card
