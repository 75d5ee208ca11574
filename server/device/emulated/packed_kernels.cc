#include "server/device/emulated/packed_kernels.h"

#include <fcntl.h>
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

// Each byte of a bank takes several of the daemon's address space.
constexpr uint64_t kMostPackedMemory = 1024 * kGiB;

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
void Conclude(Launch& launch, Device::Done& done, const absl::Status& status) {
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

absl::StatusOr<std::unique_ptr<PackedKernels>> PackedKernels::Create(
    std::shared_ptr<const xclbin::Image> xclbin,
    const std::string& worker_program, PoclCache& cache) {
  ASSIGN_OR_RETURN(const std::vector<xclbin::Module> modules,
                   xclbin::ReadModules(xclbin->bytes));
  std::unique_ptr<PackedKernels> kernels(new PackedKernels(std::move(xclbin)));
  for (const xclbin::Module& module : modules) {
    RETURN_IF_ERROR(kernels->AddModule(module, worker_program, cache));
  }
  return kernels;
}

PackedKernels::PackedKernels(std::shared_ptr<const xclbin::Image> xclbin)
    : xclbin_(std::move(xclbin)) {
  units_.reserve(xclbin_->metadata.kernels.size());
  for (const xclbin::Kernel& kernel : xclbin_->metadata.kernels) {
    units_.emplace_back(kernel.units.size());
  }
}

absl::Status PackedKernels::AddModule(const xclbin::Module& module,
                                      const std::string& worker_program,
                                      PoclCache& cache) {
  const bool opencl = module.language == xclbin::Module::Language::kOpenCl;
  if (!opencl && module.machine != xclbin::ThisMachine()) {
    return Invalid("it was packed on ", module.machine,
                   ", but the daemon runs on ", xclbin::ThisMachine(),
                   "; pack it on such a machine");
  }
  if (opencl && pocl_folder_.empty()) {
    ASSIGN_OR_RETURN(pocl_folder_, cache.FolderFor(xclbin_->bytes));
  }
  ASSIGN_OR_RETURN(Descriptor code, SealedFile(module.code));
  for (size_t k = 0; k < units_.size(); ++k) {
    const xclbin::Kernel& kernel = xclbin_->metadata.kernels[k];
    if (!absl::c_linear_search(module.kernels, kernel.name)) continue;
    for (size_t u = 0; u < kernel.units.size(); ++u) {
      units_[k][u].output.emplace(kernel.units[u].name);
      units_[k][u].options = {worker_program, kernel.units[u].name,
                              kernel.name,    opencl,
                              code.get(),     pocl_folder_};
    }
  }
  code_.push_back(std::move(code));
  return absl::OkStatus();
}

void PackedKernels::Close() {
  // Destroyed after the lock is released.
  std::vector<std::unique_ptr<ThreadPool>> threads;
  std::list<Idle> idle;
  std::lock_guard lock(mutex_);
  closed_ = true;
  idle.swap(idle_);
  for (std::vector<Unit>& units : units_) {
    for (Unit& unit : units) {
      if (unit.session) EndLaunch(unit, "was ended, because the device closed");
      if (unit.thread) threads.push_back(std::move(unit.thread));
    }
  }
}

void PackedKernels::Start(Launch launch, Device::Done done) {
  Unit& unit = units_[launch.kernel][launch.unit];
  const xclbin::Kernel& kernel = xclbin_->metadata.kernels[launch.kernel];
  absl::Status status = unit.options.opencl
                            ? CheckWorkGroup(kernel, launch.work_group)
                            : absl::OkStatus();
  std::unique_lock lock(mutex_);
  if (status.ok()) status = Occupy(unit, launch.session);
  if (!status.ok()) {
    lock.unlock();
    return Conclude(launch, done, status);
  }
  unit.thread->Post([this, &unit, launch = std::move(launch),
                     done = std::move(done)]() mutable {
    Conclude(launch, done, Run(unit, launch));
  });
}

absl::Status PackedKernels::Occupy(Unit& unit, uint64_t session) {
  if (closed_) return absl::InternalError("cannot run: the device is closed");
  if (!unit.stop) {
    Descriptor stop(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!stop) return CouldNot("prepare its compute unit");
    try {
      unit.thread = std::make_unique<ThreadPool>(1);
    } catch (const std::system_error& error) {
      // Workers count against the same limit as threads.
      return CouldNot("start a thread", error.code().value());
    }
    unit.stop = std::move(stop);
  }
  unit.session = session;
  ++running_;
  return absl::OkStatus();
}

std::unique_ptr<Worker> PackedKernels::TakeWorker(const Unit& unit,
                                                  uint64_t session) {
  // Destroyed after the lock is released.
  std::list<Idle> taken;
  std::lock_guard lock(mutex_);
  const auto found = absl::c_find_if(idle_, [&](const Idle& idle) {
    return idle.unit == &unit && idle.session == session;
  });
  if (found != idle_.end()) {
    taken.splice(taken.end(), idle_, found);
    return std::move(taken.front().worker);
  }
  // There are no more units than that, so one of the workers is idle.
  if (idle_.size() + running_ > kMostWorkers) {
    taken.splice(taken.end(), idle_, idle_.begin());
  }
  return nullptr;
}

absl::Status PackedKernels::Run(Unit& unit, const Launch& launch) {
  absl::StatusOr<std::unique_ptr<Worker>> worker =
      TakeWorker(unit, launch.session);
  if (*worker == nullptr) {
    worker = Worker::Spawn(unit.options, *unit.output, unit.stop.get());
  }
  absl::Status status =
      worker.ok() ? (*worker)->Run(xclbin_->metadata.kernels[launch.kernel],
                                   launch, unit.stop.get())
                  : worker.status();

  std::lock_guard lock(mutex_);
  if (status.ok() && !unit.forgotten && !closed_) {
    idle_.push_back({&unit, launch.session, *std::move(worker)});
  }
  if (unit.ending != nullptr) {
    eventfd_t ignored = 0;
    eventfd_read(unit.stop.get(), &ignored);
    if (absl::IsCancelled(status)) status = absl::CancelledError(unit.ending);
  }
  unit.session.reset();
  unit.ending = nullptr;
  unit.forgotten = false;
  --running_;
  return status;
}

void PackedKernels::EndLaunch(Unit& unit, const char* why) {
  if (unit.ending != nullptr) return;
  unit.ending = why;
  eventfd_write(unit.stop.get(), 1);
}

void PackedKernels::Forget(uint64_t session) {
  std::lock_guard lock(mutex_);
  for (std::vector<Unit>& units : units_) {
    for (Unit& unit : units) {
      if (unit.session != session) continue;
      unit.forgotten = true;
      EndLaunch(unit, "was ended, because its session closed");
    }
  }
  for (Idle& idle : idle_) {
    if (idle.session != session) continue;
    reaper_.Post(
        [worker = std::move(idle.worker)]() mutable { worker.reset(); });
  }
  idle_.remove_if([&](const Idle& idle) { return idle.session == session; });
}

bool PackedKernels::Interrupt(size_t kernel, size_t unit) {
  std::lock_guard lock(mutex_);
  if (kernel >= units_.size() || unit >= units_[kernel].size()) return false;
  // A launch that has just ended by itself needs nothing more.
  if (Unit& busy = units_[kernel][unit]; busy.session) {
    EndLaunch(busy, "was ended at the time limit");
  }
  return true;
}

}  // namespace polaris::server::emulated
