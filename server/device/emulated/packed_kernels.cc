#include "server/device/emulated/packed_kernels.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server::emulated {
namespace {

// Each byte of a bank can take several of the daemon's address space.
constexpr uint64_t kMostPackedMemory = 1024 * kGiB;
// How often a launch looks whether its session's worker has become free.
constexpr int kSlotPollMilliseconds = 2;

absl::StatusOr<Descriptor> SealedFile(const std::string& bytes) {
  Descriptor file(
      memfd_create("polaris-kernel", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // Sealed, so that no worker changes what another session's will run.
  if (!file ||
      write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      fcntl(file.get(), F_ADD_SEALS,
            F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return CouldNot("hold the kernels' code");
  }
  return file;
}

absl::Status CheckWorkGroup(const xclbin::Kernel& kernel,
                            const WorkGroup& group) {
  const auto shape = [](const auto& sizes) {
    return absl::StrJoin(sizes, "x");
  };
  if (group.global_size != group.local_size) {
    return Invalid("is launched with ", shape(group.global_size),
                   " work-items in groups of ", shape(group.local_size),
                   ", but the emulated device runs one work-group only; make "
                   "the local size equal the global size");
  }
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
  ASSIGN_OR_RETURN(const std::vector<xclbin::Module> modules,
                   xclbin::ReadModules(xclbin->bytes));
  Loaded loaded{std::move(xclbin), {}, {}};
  for (const xclbin::Kernel& kernel : loaded.xclbin->metadata.kernels) {
    loaded.units.emplace_back(kernel.units.size());
  }
  for (const xclbin::Module& module : modules) {
    RETURN_IF_ERROR(AddModule(module, loaded));
  }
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

absl::Status PackedKernels::AddModule(const xclbin::Module& module,
                                      Loaded& loaded) {
  const bool opencl = module.language == xclbin::Module::Language::kOpenCl;
  if (!opencl && module.machine != xclbin::ThisMachine()) {
    return Invalid("it was packed on ", module.machine,
                   ", but the daemon runs on ", xclbin::ThisMachine(),
                   "; pack it on such a machine");
  }
  std::string pocl_folder;
  if (opencl) {
    ASSIGN_OR_RETURN(pocl_folder, pocl_cache_.FolderFor(loaded.xclbin->bytes));
  }
  ASSIGN_OR_RETURN(Descriptor code, SealedFile(module.code));
  for (size_t k = 0; k < loaded.units.size(); ++k) {
    const xclbin::Kernel& kernel = loaded.xclbin->metadata.kernels[k];
    if (!absl::c_linear_search(module.kernels, kernel.name)) continue;
    for (size_t u = 0; u < kernel.units.size(); ++u) {
      Unit& unit = loaded.units[k][u];
      unit.output.emplace(kernel.units[u].name);
      unit.options = {kernel.units[u].name, kernel.name, opencl, code.get(),
                      pocl_folder};
    }
  }
  loaded.code.push_back(std::move(code));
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
  const std::shared_ptr<const xclbin::Image> xclbin = loaded_.xclbin;
  const xclbin::Kernel& kernel = xclbin->metadata.kernels[launch.kernel];
  absl::Status status = unit.options.opencl
                            ? CheckWorkGroup(kernel, launch.work_group)
                            : absl::OkStatus();
  if (status.ok()) status = ClaimUnit(unit, launch.session);
  if (!status.ok()) {
    lock.Unlock();
    return FinishLaunch(launch, done, status);
  }
  unit.runner->thread->Post([this, &unit, xclbin, launch = std::move(launch),
                             done = std::move(done)]() mutable {
    FinishLaunch(launch, done, Run(unit, xclbin, launch));
  });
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

absl::Status PackedKernels::Run(
    Unit& unit, const std::shared_ptr<const xclbin::Image>& xclbin,
    const Launch& launch) {
  absl::Status status = RunInProcess(unit, xclbin, launch);
  MutexLock lock(mutex_);
  // The session closed during the launch, when its process could not be ended.
  if (unit.session_closed) processes_.Forget(launch.session);
  if (unit.cancel_reason != nullptr) {
    eventfd_t ignored = 0;
    eventfd_read(unit.runner->stop.get(), &ignored);
    if (absl::IsCancelled(status))
      status = absl::CancelledError(unit.cancel_reason);
  }
  unit.session.reset();
  unit.cancel_reason = nullptr;
  unit.session_closed = false;
  return status;
}

absl::Status PackedKernels::RunInProcess(
    Unit& unit, const std::shared_ptr<const xclbin::Image>& xclbin,
    const Launch& launch) {
  pollfd stop{unit.runner->stop.get(), POLLIN, 0};
  KernelProcessPool::Slot* slot = nullptr;
  while (true) {
    ASSIGN_OR_RETURN(slot, processes_.Take(xclbin, launch));
    if (slot != nullptr) break;
    if (poll(&stop, 1, kSlotPollMilliseconds) > 0)
      return absl::CancelledError();
  }
  const auto check_memory = [&](uint64_t bytes) {
    return processes_.CheckMemory(*slot, bytes);
  };
  const KernelProcess::Supervision supervision{*unit.output, stop.fd,
                                               check_memory};
  const auto run = [&] {
    if (slot->process == nullptr) {
      ASSIGN_OR_RETURN(slot->process,
                       KernelProcess::Spawn(unit.options, supervision));
    }
    return slot->process->Run(xclbin->metadata.kernels[launch.kernel], launch,
                              supervision);
  };
  absl::Status status = run();
  if (!status.ok()) slot->process.reset();
  processes_.Return(*slot);
  return status;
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
