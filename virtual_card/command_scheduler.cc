#include "virtual_card/command_scheduler.h"

#include <optional>
#include <utility>
#include <vector>

#include "virtual_card/host_bank_memory.h"
#include "virtual_card/report.h"

namespace polaris::virtual_card {

void CommandScheduler::Submit(Command command) {
  {
    MutexLock lock(mutex_);
    const uint64_t position =
        command.sequence ? command.sequence->submitted_++ : 0;
    waiting_.push_back({std::move(command), position});
  }
  StartCommands();
}

bool CommandScheduler::idle() const {
  MutexLock lock(mutex_);
  return busy_units_.empty() && waiting_.empty();
}

void CommandScheduler::Stop() {
  MutexLock lock(mutex_);
  waiting_.clear();
}

void CommandScheduler::StartCommands() {
  while (StartNextCommand()) {
  }
}

bool CommandScheduler::StartNextCommand() {
  MutexLock lock(mutex_);
  for (auto next = waiting_.begin(); next != waiting_.end(); ++next) {
    const Sequence* const sequence = next->command.sequence.get();
    if (sequence != nullptr && sequence->ended_ != next->position) continue;
    std::optional<uint32_t> unit;
    if (sequence == nullptr || !sequence->failed_) {
      for (const auto& [index, launch] : next->command.launches) {
        if (!unit && busy_units_.insert(index).second) unit = index;
      }
      if (!unit) continue;
    }
    Command command = std::move(next->command);
    waiting_.erase(next);
    lock.Unlock();
    if (unit) {
      Run(*unit, std::move(command));
    } else {
      command.launches.clear();
      command.host_only.clear();
      Finish(command, /*succeeded=*/false);
    }
    return true;
  }
  return false;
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
  auto host_only = std::exchange(command.host_only, {});
  for (size_t i = 0; launch.ok() && i < launch->arguments.size(); ++i) {
    if (const auto& own = launch->arguments[i].host_only)
      host_only.push_back(own);
  }
  for (const auto& buffer : host_only) buffer->BeginUse();
  auto done = [this, unit, host_only = std::move(host_only),
               command =
                   std::move(command)](const absl::Status& status) mutable {
    for (const auto& buffer : std::exchange(host_only, {})) buffer->EndUse();
    {
      MutexLock lock(mutex_);
      busy_units_.erase(unit);
    }
    // Report first, since the program may exit as soon as the command ends.
    if (!status.ok()) Report(Severity::kFailure, status.message());
    Finish(command, status.ok());
    StartCommands();
  };
  if (launch.ok()) {
    backend_.Start(*std::move(launch), std::move(done));
  } else {
    done(launch.status());
  }
}

void CommandScheduler::Finish(const Command& command, bool succeeded) {
  command.finish(succeeded);
  if (command.sequence == nullptr) return;
  MutexLock lock(mutex_);
  ++command.sequence->ended_;
  if (!succeeded) command.sequence->failed_ = true;
}

}  // namespace polaris::virtual_card
