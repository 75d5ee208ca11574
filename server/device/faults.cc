#include "server/device/faults.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"

namespace polaris::server {

class Faults::FaultyDevice final : public Device {
 public:
  FaultyDevice(std::shared_ptr<Faults> faults, uint64_t resets,
               std::unique_ptr<Device> inner)
      : faults_(std::move(faults)), resets_(resets), inner_(std::move(inner)) {}
  ~FaultyDevice() override { EndHungLaunches(); }

  absl::Status CheckNotLost() const {
    return faults_->resets_ == resets_ ? absl::OkStatus() : Lost();
  }

  const std::string& platform() const override { return inner_->platform(); }
  bool may_block() const override { return inner_->may_block(); }
  absl::Status Accepts(const xclbin::Metadata& xclbin) const override {
    return inner_->Accepts(xclbin);
  }
  bool Confines(const xclbin::Metadata& xclbin) const override {
    return inner_->Confines(xclbin);
  }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    RETURN_IF_ERROR(CheckNotLost());
    if (faults_->NextLoadFails()) {
      return absl::InternalError("a failed load was injected");
    }
    return inner_->Load(std::move(xclbin));
  }

  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint32_t bank,
                                                       uint64_t size) override {
    return AllocateFor(/*owner=*/0, bank, size);
  }
  absl::StatusOr<std::shared_ptr<Allocation>> AllocateFor(
      uint64_t owner, uint32_t bank, uint64_t size) override;
  void Start(Launch launch, Done done) override;

  // The launches of a run are not counted.
  bool CanBeginRun(const Launch& first) const override {
    return CheckNotLost().ok() && !faults_->IsCountingLaunches() &&
           inner_->CanBeginRun(first);
  }
  void StartRun(std::vector<Launch> run, Progress progress,
                Done done) override {
    for (Launch& launch : run) UseInnerAllocations(launch);
    inner_->StartRun(std::move(run), std::move(progress),
                     FailingIfLost(std::move(done)));
  }
  void ShortenRun(size_t kernel, size_t unit) override {
    inner_->ShortenRun(kernel, unit);
  }

  void Forget(uint64_t session) override { inner_->Forget(session); }
  bool Interrupt(size_t kernel, size_t unit) override {
    {
      MutexLock lock(mutex_);
      if (hung_.contains({kernel, unit})) return false;
    }
    return inner_->Interrupt(kernel, unit);
  }
  Sensors ReadSensors() override { return inner_->ReadSensors(); }

  absl::Status Check() override {
    if (CheckNotLost().ok()) return inner_->Check();
    EndHungLaunches();
    return Lost();
  }

 private:
  static absl::Status Lost() {
    return absl::UnavailableError("a reset was injected");
  }

  static void UseInnerAllocations(Launch& launch);

  Done FailingIfLost(Done done) const {
    return [this, done = std::move(done)](const absl::Status& status) mutable {
      done(CheckNotLost().ok() ? status : Lost());
    };
  }

  void EndHungLaunches() {
    MutexLock lock(mutex_);
    auto hung = std::exchange(hung_, {});
    lock.Unlock();
    for (auto& [unit, done] : hung) done(Lost());
  }

  const std::shared_ptr<Faults> faults_;
  const uint64_t resets_;
  Mutex mutex_;
  // By kernel and unit.
  std::multimap<std::pair<size_t, size_t>, Done> hung_ ABSL_GUARDED_BY(mutex_);
  const std::unique_ptr<Device> inner_;
};

class Faults::FaultyAllocation final : public Allocation {
 public:
  FaultyAllocation(const FaultyDevice& device,
                   std::shared_ptr<Allocation> inner)
      : device_(device), inner_(std::move(inner)) {}

  static const std::shared_ptr<Allocation>& Inner(Allocation& outer) {
    return static_cast<FaultyAllocation&>(outer).inner_;
  }

  absl::Status Write(const Rect& to, ByteReader& bytes) override {
    RETURN_IF_ERROR(device_.CheckNotLost());
    return inner_->Write(to, bytes);
  }
  absl::StatusOr<SharedBytes> Read(const Rect& from) override {
    RETURN_IF_ERROR(device_.CheckNotLost());
    return inner_->Read(from);
  }
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value) override {
    RETURN_IF_ERROR(device_.CheckNotLost());
    return inner_->Fill(offset, size, value);
  }
  absl::Status Copy(const Rect& to, Allocation& source,
                    const Rect& from) override {
    RETURN_IF_ERROR(device_.CheckNotLost());
    return inner_->Copy(to, *Inner(source), from);
  }
  absl::Status Wipe() override {
    RETURN_IF_ERROR(device_.CheckNotLost());
    return inner_->Wipe();
  }

 private:
  const FaultyDevice& device_;
  const std::shared_ptr<Allocation> inner_;
};

absl::StatusOr<std::shared_ptr<Allocation>> Faults::FaultyDevice::AllocateFor(
    uint64_t owner, uint32_t bank, uint64_t size) {
  RETURN_IF_ERROR(CheckNotLost());
  ASSIGN_OR_RETURN(auto inner, inner_->AllocateFor(owner, bank, size));
  return std::make_shared<FaultyAllocation>(*this, std::move(inner));
}

void Faults::FaultyDevice::Start(Launch launch, Done done) {
  if (const bool hangs = faults_->NextLaunchHangs();
      hangs || !CheckNotLost().ok()) {
    {
      MutexLock lock(mutex_);
      const std::pair unit(launch.kernel, launch.unit);
      hung_.emplace(unit, [launch = std::move(launch), done = std::move(done)](
                              const absl::Status& why) mutable {
        launch.arguments.clear();
        done(why);
      });
    }
    if (!CheckNotLost().ok()) EndHungLaunches();
    return;
  }
  UseInnerAllocations(launch);
  inner_->Start(std::move(launch), FailingIfLost(std::move(done)));
}

void Faults::FaultyDevice::UseInnerAllocations(Launch& launch) {
  for (Launch::Argument& argument : launch.arguments) {
    if (!argument.allocation) continue;
    argument.allocation =
        std::shared_ptr(FaultyAllocation::Inner(*argument.allocation));
  }
}

DeviceOpener Faults::Wrap(DeviceOpener open) {
  return [self = shared_from_this(),
          open = std::move(open)]() -> absl::StatusOr<std::unique_ptr<Device>> {
    MutexLock lock(self->mutex_);
    if (self->unplugged_) {
      return absl::UnavailableError(
          "it was unplugged; `polarisctl fault plug` brings it back");
    }
    ASSIGN_OR_RETURN(std::unique_ptr<Device> inner, open());
    return std::make_unique<FaultyDevice>(self, self->resets_,
                                          std::move(inner));
  };
}

absl::Status Faults::Inject(Kind kind, uint32_t at_launch) {
  if (at_launch != 0 && (kind == Kind::kPlug || kind == Kind::kFailLoad)) {
    return Invalid("only a hang, a reset or an unplugging takes `at_launch`");
  }
  MutexLock lock(mutex_);
  if (kind != Kind::kPlug &&
      scheduled_.size() + failing_loads_ >= kMostPending) {
    return Exhausted("past the limit of ", kMostPending, " pending faults");
  }
  if (at_launch != 0 || kind == Kind::kHang) {
    scheduled_.emplace(launches_ + std::max(at_launch, 1U), kind);
  } else {
    Apply(kind);
  }
  return absl::OkStatus();
}

void Faults::Apply(Kind kind) {
  if (kind == Kind::kReset || kind == Kind::kUnplug) ++resets_;
  if (kind == Kind::kUnplug) unplugged_ = true;
  if (kind == Kind::kFailLoad) ++failing_loads_;
  if (kind == Kind::kPlug) {
    unplugged_ = false;
    scheduled_.clear();
    failing_loads_ = 0;
  }
}

bool Faults::NextLaunchHangs() {
  MutexLock lock(mutex_);
  ++launches_;
  // Of two faults that are due together, one waits for the next launch.
  if (scheduled_.empty() || scheduled_.begin()->first > launches_) return false;
  const Kind kind = scheduled_.extract(scheduled_.begin()).mapped();
  Apply(kind);
  return kind == Kind::kHang;
}

bool Faults::IsCountingLaunches() {
  MutexLock lock(mutex_);
  return !scheduled_.empty();
}

bool Faults::NextLoadFails() {
  MutexLock lock(mutex_);
  if (failing_loads_ == 0) return false;
  --failing_loads_;
  return true;
}

}  // namespace polaris::server
