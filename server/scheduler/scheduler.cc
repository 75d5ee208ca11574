#include "server/scheduler/scheduler.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "server/catalogue/size_rule.h"

namespace polaris::server {
namespace {

constexpr uint64_t kBriefLaunchBytes = 64 * kKiB;

// The first argument whose buffer is in a bank that `unit` cannot reach.
std::optional<size_t> Unreachable(const xclbin::ComputeUnit& unit,
                                  const CheckedLaunch& launch) {
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const std::optional<Region>& region = launch.arguments[i].buffer;
    if (region &&
        !absl::c_linear_search(unit.banks[i], region->buffer().block->bank())) {
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace

Scheduler::Scheduler(Device& device)
    : device_(device),
      loaded_(device.loaded()),
      kernels_(loaded_.kernels.size()) {
  for (size_t i = 0; i < kernels_.size(); ++i) {
    kernels_[i].busy.resize(loaded_.kernels[i].units.size());
  }
}

void Scheduler::Run(const void* owner, CheckedLaunch launch, Done done) {
  absl::StatusOr<Units> units = UnitsFor(launch);
  if (!units.ok()) return done(units.status());
  KernelState& state = kernels_[launch.kernel];
  Job job{owner, std::move(launch), std::move(done), *std::move(units)};
  std::unique_lock lock(mutex_);
  for (const size_t unit : job.units) {
    if (state.busy[unit]) continue;
    state.busy[unit] = true;
    lock.unlock();
    return Start(std::move(job), unit, /*may_run_here=*/true);
  }
  state.waiting.push_back(std::move(job));
}

void Scheduler::Withdraw(const void* owner, const absl::Status& why) {
  std::list<Job> withdrawn;
  {
    std::lock_guard lock(mutex_);
    for (KernelState& state : kernels_) {
      for (auto next = state.waiting.begin(); next != state.waiting.end();) {
        const auto job = next++;
        if (job->owner != owner) continue;
        withdrawn.splice(withdrawn.end(), state.waiting, job);
      }
    }
  }
  for (Job& job : withdrawn) {
    job.launch.arguments.clear();
    job.done(why);
  }
}

absl::StatusOr<Scheduler::Units> Scheduler::UnitsFor(
    const CheckedLaunch& launch) const {
  const xclbin::Kernel& kernel = loaded_.kernels[launch.kernel];
  Units units;
  for (size_t i = 0; i < kernel.units.size(); ++i) {
    if (!Unreachable(kernel.units[i], launch)) units.push_back(i);
  }
  if (!units.empty()) return units;

  const xclbin::ComputeUnit& unit = kernel.units.front();
  const size_t index = *Unreachable(unit, launch);
  const uint32_t bank = launch.arguments[index].buffer->buffer().block->bank();
  return absl::FailedPreconditionError(absl::StrCat(
      kernel.name, ": ", NameArgument(kernel, index), " is in bank ",
      loaded_.banks[bank].tag, ", but ", unit.name, " reaches only ",
      absl::StrJoin(unit.banks[index], ", ",
                    [this](std::string* out, uint32_t wired) {
                      out->append(loaded_.banks[wired].tag);
                    }),
      "; allocate the buffer there"));
}

void Scheduler::Start(Job job, size_t unit, bool may_run_here) {
  Launch launch{job.launch.kernel, unit, {}};
  launch.brief = may_run_here && job.launch.bytes_touched.value_or(
                                     UINT64_MAX) <= kBriefLaunchBytes;
  launch.arguments.reserve(job.launch.arguments.size());
  for (CheckedLaunch::Argument& argument : job.launch.arguments) {
    launch.arguments.push_back(
        argument.buffer ? argument.buffer->ToArgument()
                        : Launch::Argument{{}, 0, std::move(argument.value)});
  }
  device_.Start(std::move(launch), [this, job = std::move(job),
                                    unit](const absl::Status& status) mutable {
    Vacate(job.launch.kernel, unit);
    job.launch.arguments.clear();
    if (!status.ok()) return job.done(status);
    job.done(loaded_.kernels[job.launch.kernel].units[unit].name);
  });
}

void Scheduler::Vacate(size_t kernel, size_t unit) {
  KernelState& state = kernels_[kernel];
  std::unique_lock lock(mutex_);
  const auto next = absl::c_find_if(state.waiting, [unit](const Job& job) {
    return absl::c_linear_search(job.units, unit);
  });
  if (next == state.waiting.end()) {
    state.busy[unit] = false;
    return;
  }
  Job job = std::move(*next);
  state.waiting.erase(next);
  lock.unlock();
  // Run here, a backlog would recurse and delay the launch that just ended.
  Start(std::move(job), unit, /*may_run_here=*/false);
}

}  // namespace polaris::server
