#include "server/device/emulated/packed_kernels.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/device/emulated/sealed_file.h"

namespace polaris::server::emulated {
namespace {

// Each byte of a bank can take several of the daemon's address space.
constexpr uint64_t kMostPackedMemory = 1024 * kGiB;
// How often a launch looks whether its session's worker has become free.
constexpr int kSlotPollMilliseconds = 2;
// If a unit's last launch was this brief, the thread that starts the next waits
// for it for a moment, which saves waking the runner twice.
constexpr Span kBriefLaunch = std::chrono::microseconds(75);
constexpr Span kBriefWait = 2 * kBriefLaunch;
// Each may have to be copied, so more would keep that thread for longer.
constexpr size_t kMostBriefArguments = 16;

// The worker's messages and output go under this name.
std::string NameOf(const WorkerPlan& plan) {
  constexpr size_t kMostNames = 3;
  std::vector<std::string> names;
  for (const wire::Setup::Unit& unit : plan.setup.units) {
    if (names.size() == kMostNames) return absl::StrJoin(names, "+") + "+...";
    names.push_back(unit.name);
  }
  return absl::StrJoin(names, "+");
}

absl::Status CheckWorkGroup(const xclbin::Kernel& kernel,
                            const WorkGroup& group) {
  const auto shape = [](const auto& sizes) {
    return absl::StrJoin(sizes, "x");
  };
  if (kernel.group_size[0] > 0 &&
      !absl::c_equal(kernel.group_size, group.local_size)) {
    return Invalid("requires a work-group of ", shape(kernel.group_size),
                   ", not ", shape(group.local_size));
  }
  return absl::OkStatus();
}

// The scheduler puts the names of the kernel and the unit before a failure.
void FinishLaunch(Launch& launch, Device::Done& done,
                  const absl::Status& status) {
  launch.arguments.clear();
  done(status.ok() ? status : Prefixed(status, "it "));
}

}  // namespace

absl::Status PackedKernels::Accepts(const xclbin::Metadata& xclbin) {
  if (xclbin.packed_version > xclbin::kPackedVersion) {
    return Invalid("it is packed in format ", xclbin.packed_version,
                   ", and this daemon reads up to format ",
                   xclbin::kPackedVersion,
                   "; upgrade it, or pack with the polarisctl of its release");
  }
  size_t units = 0;
  for (const xclbin::Kernel& kernel : xclbin.kernels) {
    units += kernel.units.size();
  }
  if (units > xclbin::kMaxPackedUnits) {
    return Invalid("it has ", units, " compute units, past the limit of ",
                   xclbin::kMaxPackedUnits);
  }
  uint64_t room = kMostPackedMemory;
  for (const xclbin::Bank& bank : xclbin.banks) {
    if (!bank.usable()) continue;
    if (bank.size > room) {
      return Invalid("its banks and ranges add up to more than ",
                     FormatByteSize(kMostPackedMemory));
    }
    room -= bank.size;
  }
  return absl::OkStatus();
}

absl::Status PackedKernels::Load(std::shared_ptr<const xclbin::Image> xclbin) {
  ASSIGN_OR_RETURN(const xclbin::PackedCode code,
                   xclbin::ReadPackedCode(xclbin->bytes));
  Loaded loaded{std::move(xclbin), {}, {}, {}};
  for (const xclbin::Kernel& kernel : loaded.xclbin->metadata.kernels) {
    loaded.units.emplace_back(kernel.units.size());
  }
  RETURN_IF_ERROR(AddPlans(code, loaded));
  MutexLock lock(mutex_);
  size_t next = 0;
  for (std::vector<Unit>& units : loaded.units) {
    for (Unit& unit : units) {
      if (next == runners_.size()) runners_.emplace_back();
      unit.runner = &runners_[next++];
    }
  }
  loaded_ = std::move(loaded);
  return absl::OkStatus();
}

void PackedKernels::Unload() {
  processes_.EndStateless();
  MutexLock lock(mutex_);
  loaded_ = {};
}

absl::Status PackedKernels::AddPlans(const xclbin::PackedCode& code,
                                     Loaded& loaded) {
  std::string opencl_sources;
  for (const xclbin::Module& module : code.modules) {
    if (module.language == xclbin::Module::Language::kOpenCl) {
      absl::StrAppend(&opencl_sources, module.code.size(), " ", module.code);
    } else if (module.machine != xclbin::ThisMachine()) {
      return Invalid("it was packed on ", module.machine,
                     ", but the daemon runs on ", xclbin::ThisMachine(),
                     "; pack it on such a machine");
    }
    ASSIGN_OR_RETURN(loaded.code.emplace_back(), SealedFile(module.code));
  }
  std::string pocl_folder;
  if (!opencl_sources.empty()) {
    ASSIGN_OR_RETURN(pocl_folder, pocl_cache_.FolderFor(opencl_sources));
  }
  for (WorkerPlan& planned : PlanWorkers(loaded.xclbin->metadata, code)) {
    Plan& plan = loaded.plans.emplace_back(Plan{std::move(planned)});
    plan.output = std::make_unique<KernelOutput>(NameOf(plan));
    plan.setup.pocl_folder = pocl_folder;
    plan.setup.stream_timeout_ms =
        std::chrono::ceil<std::chrono::milliseconds>(policy_.stream_timeout)
            .count();
    plan.setup.allow_overreads =
        policy_.allow_overreads && !plan.setup.sanitized;
    plan.setup.trusted = policy_.trusted;
    plan.setup.debugger_socket = policy_.debugger_socket;
    for (const WorkerPlan::Member& member : plan.members) {
      Unit& unit = loaded.units[member.kernel][member.unit];
      unit.plan = loaded.plans.size() - 1;
      unit.member = plan.code.size();
      plan.code.push_back(loaded.code[member.module].get());
    }
  }
  return absl::OkStatus();
}

void PackedKernels::Close() {
  // Destroyed after the lock is released.
  std::vector<std::unique_ptr<ThreadPool>> threads;
  MutexLock lock(mutex_);
  closed_ = true;
  for (std::vector<Unit>& units : loaded_.units) {
    for (Unit& unit : units) {
      if (unit.session)
        CancelLaunch(unit, "was ended, because the device closed");
    }
  }
  threads.reserve(runners_.size());
  for (Runner& runner : runners_) threads.push_back(std::move(runner.thread));
}

void PackedKernels::Start(Launch launch, Device::Done done) {
  MutexLock lock(mutex_);
  Unit& unit = loaded_.units[launch.kernel][launch.unit];
  const xclbin::Kernel& kernel =
      loaded_.xclbin->metadata.kernels[launch.kernel];
  absl::Status status = loaded_.plans[unit.plan].setup.opencl
                            ? CheckWorkGroup(kernel, launch.work_group)
                            : absl::OkStatus();
  if (status.ok()) status = ClaimUnit(unit, launch.session);
  if (!status.ok()) {
    lock.Unlock();
    return FinishLaunch(launch, done, status);
  }
  // On the heap, since the process refers to the launch.
  auto job = std::make_unique<Job>(
      Job{loaded_, unit, std::move(launch), std::move(done)});
  if (unit.was_brief) {
    lock.Unlock();
    if (RunBriefly(*job)) return Run(*job);
    lock.Lock();
  }
  if (closed_) {
    // The runner has gone, and the launch has been cancelled.
    lock.Unlock();
    return Run(*job);
  }
  unit.runner->thread->Post([this, job = std::move(job)] { Run(*job); });
}

absl::Status PackedKernels::ClaimUnit(Unit& unit, uint64_t session) {
  if (closed_) return absl::InternalError("cannot run: the device is closed");
  if (Runner& runner = *unit.runner; !runner.stop) {
    Descriptor stop(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!stop) return CouldNot("prepare its compute unit");
    try {
      runner.thread = std::make_unique<ThreadPool>(1);
    } catch (const std::system_error& error) {
      // Workers count against the same limit as threads.
      return CouldNot("start a thread", error.code().value());
    }
    runner.stop = std::move(stop);
  }
  unit.session = session;
  return absl::OkStatus();
}

template <typename Use>
auto PackedKernels::Supervised(Job& job, Use use) {
  const auto check_memory = [&](uint64_t bytes) {
    return processes_.CheckMemory(**job.slot, bytes);
  };
  return use(KernelProcess::Supervision{
      job.plan().output.get(), job.unit.runner->stop.get(), check_memory});
}

bool PackedKernels::RunBriefly(Job& job) {
  if (job.plan().joined || job.launch.arguments.size() > kMostBriefArguments)
    return false;
  TryToTakeSlot(job);
  if (job.slot.value_or(nullptr) == nullptr) return false;
  // Only the runner may start a process.
  job.process = (*job.slot)->RunningProcess();
  if (job.process == nullptr) return false;
  job.process->Begin(job.unit.member, job.kernel(), job.launch);
  return Supervised(job, [&](const auto& supervision) {
    return job.process->SucceedsBy(SteadyNow() + kBriefWait, job.unit.member,
                                   supervision);
  });
}

void PackedKernels::Run(Job& job) {
  absl::Status status = RunInProcess(job);
  const bool was_brief =
      status.ok() && job.process->TimeOfLaunch(job.unit.member) < kBriefLaunch;
  job.process = nullptr;
  if (job.slot.value_or(nullptr) != nullptr) processes_.Return(**job.slot);
  Unit& unit = job.unit;
  MutexLock lock(mutex_);
  unit.was_brief = was_brief;
  // The session closed during the launch, when its process could not be ended.
  if (unit.session_closed) processes_.Forget(job.launch.session);
  if (unit.cancel_reason != nullptr) {
    eventfd_t ignored = 0;
    eventfd_read(unit.runner->stop.get(), &ignored);
    if (absl::IsCancelled(status))
      status = absl::CancelledError(unit.cancel_reason);
  }
  unit.session.reset();
  unit.cancel_reason = nullptr;
  unit.session_closed = false;
  lock.Unlock();
  FinishLaunch(job.launch, job.done, status);
}

void PackedKernels::TryToTakeSlot(Job& job) {
  // Other sessions decide which units are idle. So that a session keeps to the
  // same statics, any of the units that it would accept may lend its worker.
  const Launch& launch = job.launch;
  const bool joined = job.plan().joined;
  UnitList plans = {job.unit.plan};
  if (!joined && !launch.allowed_units.empty()) {
    plans.clear();
    for (const size_t allowed : launch.allowed_units) {
      plans.push_back(job.loaded.units[launch.kernel][allowed].plan);
    }
  }
  job.slot = processes_.Take(job.loaded.xclbin, launch.session, plans, joined);
}

absl::Status PackedKernels::RunInProcess(Job& job) {
  const auto lacks_slot = [&] { return job.slot.ok() && *job.slot == nullptr; };
  pollfd stop{job.unit.runner->stop.get(), POLLIN, 0};
  while (lacks_slot()) {
    TryToTakeSlot(job);
    if (lacks_slot() && poll(&stop, 1, kSlotPollMilliseconds) > 0)
      return absl::CancelledError();
  }
  ASSIGN_OR_RETURN(KernelProcessPool::Slot* const slot, job.slot);
  return Supervised(
      job, [&](const KernelProcess::Supervision& supervision) -> absl::Status {
        if (job.process == nullptr) {
          const auto spawn = [&] {
            return Spawn(job.loaded.plans[slot->plan()], job.launch,
                         supervision);
          };
          ASSIGN_OR_RETURN(job.process, slot->Process(spawn));
          job.process->Begin(job.unit.member, job.kernel(), job.launch);
        }
        return job.process->Finish(job.unit.member, job.kernel(), job.launch,
                                   supervision);
      });
}

absl::StatusOr<std::unique_ptr<KernelProcess>> PackedKernels::Spawn(
    const Plan& plan, const Launch& launch,
    const KernelProcess::Supervision& supervision) {
  wire::Setup setup = plan.setup;
  if (policy_.trusted) {
    // A client that came over TCP has no process, and gets the daemon's folder.
    const pid_t client =
        launch.client_process > 0 ? launch.client_process : getpid();
    std::error_code gone;
    setup.working_folder = std::filesystem::read_symlink(
        absl::StrCat("/proc/", client, "/cwd"), gone);
  }
  ASSIGN_OR_RETURN(auto process,
                   KernelProcess::Spawn(setup, plan.code, supervision));
  if (!process->confinement_gaps().empty() &&
      !logged_confinement_gaps_.exchange(true)) {
    Log(LogLevel::kWarning, process->confinement_gaps());
  }
  return process;
}

void PackedKernels::CancelLaunch(Unit& unit, const char* why) {
  if (unit.cancel_reason != nullptr) return;
  unit.cancel_reason = why;
  eventfd_write(unit.runner->stop.get(), 1);
}

void PackedKernels::Forget(uint64_t session) {
  MutexLock lock(mutex_);
  for (std::vector<Unit>& units : loaded_.units) {
    for (Unit& unit : units) {
      if (unit.session != session) continue;
      unit.session_closed = true;
      CancelLaunch(unit, "was ended, because its session closed");
    }
  }
  processes_.Forget(session);
}

bool PackedKernels::Interrupt(size_t kernel, size_t unit) {
  MutexLock lock(mutex_);
  auto& units = loaded_.units;
  if (kernel >= units.size() || unit >= units[kernel].size()) return false;
  // A launch that has just ended by itself needs nothing more.
  if (Unit& busy = units[kernel][unit]; busy.session) {
    CancelLaunch(busy, "was interrupted");
  }
  return true;
}

}  // namespace polaris::server::emulated
