#include "virtual_card/remote_launcher.h"

#include <utility>

#include "base/blocked_signals.h"
#include "virtual_card/exit_watch.h"

namespace polaris::virtual_card {
namespace {

constexpr Span kBriefLaunch = std::chrono::microseconds(300);

// Whether this thread is reporting the end of a launch, which may start the
// next. If it waited for that one too, the calls would nest without limit.
thread_local bool is_reporting = false;

WorkGroup ToPublic(const server::WorkGroup& group) {
  const auto list = [&](const server::WorkGroup::Numbers& numbers) {
    return std::vector(numbers.begin(), numbers.begin() + group.dimensions);
  };
  return {list(group.global_size), list(group.local_size),
          list(group.global_offset), list(group.group_id)};
}

}  // namespace

RemoteLauncher::RemoteLauncher(QueuePool& queues, xclbin::Metadata xclbin,
                               std::string name)
    : queues_(queues),
      xclbin_(std::move(xclbin)),
      name_(std::move(name)),
      was_brief_(xclbin_.kernels.size()) {
  int units = 0;
  for (const xclbin::Kernel& kernel : xclbin_.kernels)
    units += kernel.units.size();
  const BlockedSignals blocked;
  threads_.emplace(units);
}

void RemoteLauncher::Start(DecodedLaunch launch, server::Device::Done done) {
  const size_t kernel = launch.kernel;
  Job job{std::move(launch), std::move(done),
          TrackLaunch(xclbin_.kernels[kernel].name)};
  // A kernel with streams may wait for one that the program starts next.
  if (was_brief_[kernel] && !is_reporting &&
      xclbin_.kernels[kernel].streams.empty()) {
    Send(job, POLARIS_BLOCKING_BRIEFLY);
    if (job.event.done()) return Finish(std::move(job));
  }
  threads_->Post([this, job = std::move(job)]() mutable {
    if (!job.sent) Send(job, POLARIS_BLOCKING);
    Finish(std::move(job));
  });
}

void RemoteLauncher::Send(Job& job, int mode) {
  const DecodedLaunch& launch = job.launch;
  const std::string& kernel = xclbin_.kernels[launch.kernel].name;
  job.sent = SteadyNow();
  job.failure = Try("run " + kernel, [&] {
    job.queue = queues_.Take();
    job.event = internal::Bridge::Run(*job.queue, kernel, ArgumentsOf(launch),
                                      OptionsOf(launch), mode);
  });
}

void RemoteLauncher::Finish(Job job) {
  DecodedLaunch& launch = job.launch;
  absl::Status status = job.failure;
  status.Update(Try("run " + xclbin_.kernels[launch.kernel].name,
                    [&] { job.event.Wait(); }));
  was_brief_[launch.kernel] = SteadyNow() < *job.sent + kBriefLaunch;
  if (status.ok()) queues_.GiveBack(*std::move(job.queue));
  job.queue.reset();
  launch.arguments.clear();
  is_reporting = true;
  job.done(status);
  is_reporting = false;
}

std::vector<Argument> RemoteLauncher::ArgumentsOf(
    const DecodedLaunch& launch) const {
  const xclbin::Kernel& kernel = xclbin_.kernels[launch.kernel];
  std::vector<Argument> arguments;
  arguments.reserve(launch.arguments.size());
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto& [memory, offset, value, host_only] = launch.arguments[i];
    if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) {
      arguments.push_back(Argument::Bytes(value.data(), value.size()));
    } else if (memory == nullptr) {
      arguments.emplace_back(nullptr);
    } else {
      arguments.emplace_back(static_cast<RemoteMemory&>(*memory).At(offset));
    }
  }
  return arguments;
}

// The daemon chooses the unit, since it knows which ones other programs keep
// busy.
KernelOptions RemoteLauncher::OptionsOf(const DecodedLaunch& launch) const {
  KernelOptions options{name_, {}};
  options.compute_units.reserve(launch.units.size());
  for (const size_t unit : launch.units) {
    options.compute_units.push_back(
        xclbin_.kernels[launch.kernel].units[unit].name);
  }
  if (launch.work_group) options.work_group = ToPublic(*launch.work_group);
  return options;
}

}  // namespace polaris::virtual_card
