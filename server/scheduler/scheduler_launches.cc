// The part of Scheduler that hands launches, and runs of them, to the device.
#include <algorithm>
#include <iterator>
#include <utility>

#include "server/scheduler/scheduler.h"
#include "server/scheduler/wiring.h"

namespace polaris::server {
namespace {

constexpr uint64_t kBriefLaunchBytes = 64 * kKiB;

// Takes the binding's values. Its buffers must be pinned.
Launch LaunchOf(Binding& binding, const Unit& unit, bool may_run_here) {
  Launch launch{unit.kernel, unit.index, {}};
  launch.brief = may_run_here && binding.bytes_touched.value_or(UINT64_MAX) <=
                                     kBriefLaunchBytes;
  launch.work_group = binding.work_group;
  launch.session = unit.job->owner.session;
  launch.client_process = unit.job->owner.client_process;
  launch.allowed_units = unit.job->launch.units;
  launch.arguments.reserve(binding.arguments.size());
  for (Binding::Argument& argument : binding.arguments) {
    launch.arguments.push_back(
        argument.buffer ? argument.buffer->ToArgument()
                        : Launch::Argument{{}, 0, std::move(argument.value)});
    launch.arguments.back().address = argument.address;
  }
  return launch;
}

bool HaveSameBuffers(const Binding& a, const Binding& b) {
  const auto buffer_of = [](const Binding::Argument& argument) {
    return argument.buffer ? &argument.buffer->buffer() : nullptr;
  };
  return std::ranges::equal(a.arguments, b.arguments, {}, buffer_of, buffer_of);
}

// Pins the buffers of the job's followers, up to the first that would need a
// move or other isolation than the job has. Returns how many come before that.
size_t PinFollowers(Unit& unit) {
  const LaunchJob& job = *unit.job;
  const Binding* previous = &job.launch;
  size_t pinned = 0;
  for (const Binding& next : job.run) {
    if (next.bytes_touched.has_value() != previous->bytes_touched.has_value())
      break;
    if (!HaveSameBuffers(*previous, next) &&
        !unit.pins.TryAdd(NeedsOf(job.launch, next, unit.index)))
      break;
    previous = &next;
    ++pinned;
  }
  return pinned;
}

// What the job's launch and the rest of its run need. A buffer may come twice.
std::vector<Need> NeedsOfRun(const Unit& unit) {
  const LaunchJob& job = *unit.job;
  std::vector<Need> all;
  const auto add = [&](const Binding& binding) {
    std::ranges::copy(NeedsOf(job.launch, binding, unit.index),
                      std::back_inserter(all));
  };
  add(job.launch);
  const Binding* previous = &job.launch;
  for (const Binding& next : job.run) {
    if (!HaveSameBuffers(*std::exchange(previous, &next), next)) add(next);
  }
  return all;
}

}  // namespace

void Scheduler::Start(Unit& unit, bool may_run_here) {
  LaunchJob& job = *unit.job;
  Device& device = *programmer_.device();
  Launch first = LaunchOf(job.launch, unit, may_run_here);
  const auto done = [this, &unit](const absl::Status& status) {
    OnLaunchEnded(unit, status);
  };
  if (job.followers && unit.most_followers > 0 && device.CanBeginRun(first)) {
    job.run = job.followers->Take(job.launch, unit.most_followers);
    job.run.resize(PinFollowers(unit));
  }
  if (job.run.empty()) {
    // They keep the session alive, which a launch that hangs must not.
    job.followers = nullptr;
    return device.Start(std::move(first), done);
  }

  std::vector<Launch> run;
  run.reserve(1 + job.run.size());
  run.push_back(std::move(first));
  for (Binding& next : job.run)
    run.push_back(LaunchOf(next, unit, may_run_here));
  device.StartRun(
      std::move(run),
      [this, &unit](std::span<const Instant> starts, bool settled) {
        OnRunProgress(unit, starts, settled);
      },
      done);
}

void Scheduler::OnRunProgress(Unit& unit, std::span<const Instant> starts,
                              bool settled) {
  MutexLock lock(mutex_);
  // A hung launch has been answered, and it keeps all that it has set aside.
  if (unit.state == Unit::State::kHung) return;
  LaunchJob& job = *unit.job;
  const size_t ended = starts.size() - 1;
  std::vector<Binding> spent = std::exchange(job.run, {});
  if (ended > 0) std::swap<Binding>(job.launch, spent[ended - 1]);
  if (!settled)
    std::ranges::move(std::span(spent).subspan(ended),
                      std::back_inserter(job.run));
  unit.pins.KeepOnly(NeedsOfRun(unit));
  const std::shared_ptr<Followers> followers = job.followers;
  if (settled) job.followers = nullptr;
  const std::string& name = job.launch.entry.kernel().units[unit.index].name;
  const Instant arrived = job.arrived;
  dispatcher_->OnRunProgress(unit, starts);
  lock.Unlock();
  // A buffer that was freed meanwhile must be gone before the answers are sent.
  spent.clear();
  followers->OnProgress(name, arrived, starts);
}

}  // namespace polaris::server
