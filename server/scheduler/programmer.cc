#include "server/scheduler/programmer.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "server/memory/placer.h"

namespace polaris::server {
namespace {
// Sensors are read less often, since for each reading a card's driver must ask
// the card's management function.
constexpr uint64_t kChecksPerReading = 10;
}  // namespace

Programmer::Programmer(DeviceOpener open, DeviceMemory& memory,
                       ApprovedXclbins xclbins,
                       std::shared_ptr<const ApprovedXclbin> preload)
    : open_(std::move(open)),
      memory_(memory),
      xclbins_(std::move(xclbins)),
      last_good_(std::move(preload)) {}

std::shared_ptr<const CardState> Programmer::state() const {
  MutexLock lock(mutex_);
  return state_;
}

void Programmer::Reopen() {
  const bool again = device_ != nullptr || !draft_.problem.ok();
  Close();
  if (const absl::Status status = Open(); !status.ok()) return Fail(status);
  draft_.works = true;
  draft_.problem = absl::OkStatus();
  draft_.sensors = device_->ReadSensors();
  Publish();
  if (again) Report(LogLevel::kWarning, "works again");
}

void Programmer::Close() {
  if (device_ == nullptr) return;
  draft_.works = false;
  draft_.sensors = {};
  draft_.loaded = nullptr;
  Publish();
  memory_.MarkClosed();
  AbandonBanks(memory_);
  device_.reset();
}

absl::Status Programmer::Open() {
  ASSIGN_OR_RETURN(device_, open_());
  memory_.Attach(*device_);
  draft_.platform = device_->platform();
  draft_.has_registers = device_->has_registers();
  FillCatalogue();
  // Only a load shows that a card which failed to load works again.
  const auto xclbin = LastGood();
  return xclbin ? Load(xclbin, TenantId()) : absl::OkStatus();
}

std::shared_ptr<const ApprovedXclbin> Programmer::LastGood() const {
  return last_good_ ? draft_.catalogue->Find(last_good_->image.get()) : nullptr;
}

absl::Status Programmer::BeginReservation(TenantId tenant) {
  RETURN_IF_ERROR(draft_.problem);
  if (const absl::Status saved = EvacuateBanks(memory_); !saved.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        memory_.name(), " cannot be reserved, because a buffer could not be ",
        "saved: ", saved.message()));
  }
  reserved_for_ = tenant;
  // So the holder's first use reprograms it, which resets its kernels.
  draft_.loaded = nullptr;
  Publish();
  return absl::OkStatus();
}

void Programmer::EndReservation() {
  reserved_for_.reset();
  // If it is closed, the device wipes the banks when it next loads an xclbin.
  if (device_ == nullptr) return;
  const auto used = std::exchange(draft_.loaded, nullptr);
  absl::Status status = EvacuateBanks(memory_);
  if (const auto xclbin = LastGood(); status.ok() && xclbin) {
    status = Load(xclbin, TenantId());
  } else if (status.ok() && used) {
    status = device_->Load(used->image);
  }
  status.ok() ? Publish() : Fail(status);
}

absl::Status Programmer::Switch(
    const std::shared_ptr<const ApprovedXclbin>& next, TenantId tenant) {
  if (const absl::Status saved = EvacuateBanks(memory_); !saved.ok()) {
    Report(LogLevel::kError,
           absl::StrCat(
               "did not load xclbin ", next->name,
               ", because a buffer could not be saved: ", saved.message()));
    return absl::FailedPreconditionError(absl::StrCat(
        memory_.name(), " cannot be reprogrammed, because a buffer could not ",
        "be saved: ", saved.message()));
  }
  const std::shared_ptr<const ApprovedXclbin> old = draft_.loaded;
  absl::Status status = Load(next, tenant);
  if (status.ok()) {
    Publish();
    return status;
  }
  Report(LogLevel::kError, status.message());
  draft_.loaded = nullptr;
  const absl::Status fallback = old ? Load(old, loaded_for_) : device_->Check();
  if (fallback.ok()) {
    Publish();
  } else {
    Fail(fallback);
  }
  return absl::FailedPreconditionError(
      absl::StrCat(memory_.name(), " ", status.message()));
}

absl::Status Programmer::Load(
    const std::shared_ptr<const ApprovedXclbin>& xclbin, TenantId tenant) {
  if (const absl::Status status = device_->Load(xclbin->image); !status.ok()) {
    // Do not name an upload: other tenants may see this in CardState::problem.
    return Prefixed(
        status, "failed to load ",
        xclbin->uploaded ? "an uploaded xclbin" : "xclbin " + xclbin->name,
        ": ");
  }
  draft_.loaded = xclbin;
  draft_.confined = device_->Confines(xclbin->metadata());
  loaded_for_ = tenant;
  // An upload may run with no launch, and may lie about how it is wired.
  const bool untrusted = xclbin->uploaded && !draft_.confined;
  if (reserved_for_) device_->ExpectStrayWrites();
  memory_.OpenBanks(*device_, xclbin->image,
                    untrusted && !reserved_for_ ? tenant : reserved_for_);
  if (!xclbin->uploaded) last_good_ = xclbin;
  return absl::OkStatus();
}

void Programmer::Check() {
  if (device_ == nullptr) return;
  if (const absl::Status status = device_->Check(); !status.ok()) {
    return memory_.MarkLost(status);
  }
  if (std::erase_if(uploads_, [](const auto& each) { return each.expired(); }) >
      0) {
    UpdateCapacity();
  }
  if (++checks_ % kChecksPerReading == 0) {
    draft_.sensors = device_->ReadSensors();
    Publish();
  }
}

absl::Status Programmer::Admit(
    const std::shared_ptr<const xclbin::Image>& upload) {
  if (device_ == nullptr) return draft_.problem;
  RETURN_IF_ERROR(Accepts(upload->metadata));
  if (std::ranges::none_of(
          uploads_, [&](const auto& each) { return each.lock() == upload; })) {
    uploads_.push_back(upload);
    UpdateCapacity();
  }
  return absl::OkStatus();
}

void Programmer::SetXclbins(ApprovedXclbins xclbins) {
  xclbins_ = std::move(xclbins);
  if (device_ == nullptr) return;
  FillCatalogue();
  Publish();
}

absl::Status Programmer::Accepts(const xclbin::Metadata& xclbin) const {
  if (xclbin.banks.size() <= kMostBanks) return device_->Accepts(xclbin);
  return Exhausted("past the limit of ", kMostBanks, " banks");
}

void Programmer::FillCatalogue() {
  auto catalogue = std::make_shared<Catalogue>(
      xclbins_,
      [this](const xclbin::Metadata& xclbin) { return Accepts(xclbin); });
  for (const auto& [name, why] : catalogue->refused()) {
    if (draft_.catalogue->refused().contains(name)) continue;
    Report(LogLevel::kWarning,
           absl::StrCat("does not serve xclbin ", name, ": ", why.message()));
  }
  draft_.catalogue = std::move(catalogue);
  UpdateCapacity();
}

void Programmer::UpdateCapacity() {
  Capacity most;
  const auto allow_for = [&most](const xclbin::Metadata& xclbin) {
    const Capacity its = CapacityOf(xclbin, BankSet().set());
    most = {std::max(most.total, its.total),
            std::max(most.largest, its.largest)};
  };
  for (const auto& xclbin : draft_.catalogue->xclbins()) {
    allow_for(xclbin->metadata());
  }
  // With an empty catalogue there is no limit, which an upload must not lower.
  for (const auto& upload : uploads_) {
    const auto image = upload.lock();
    if (image && most.total > 0) allow_for(image->metadata);
  }
  memory_.SetCapacity(most);
}

void Programmer::Fail(const absl::Status& why) {
  const absl::Status problem = absl::FailedPreconditionError(absl::StrCat(
      memory_.name(), " is out of service: ", Printable(why.message())));
  if (problem != draft_.problem) {
    Log(LogLevel::kError, absl::StrCat(problem.message(),
                                       "; the daemon keeps trying to open it"));
  }
  draft_.problem = problem;
  Close();
  Publish();
}

void Programmer::Publish() {
  auto state = std::make_shared<const CardState>(draft_);
  MutexLock lock(mutex_);
  state_.swap(state);
}

void Programmer::Report(LogLevel level, absl::string_view what) const {
  Log(level, absl::StrCat(memory_.name(), " ", what));
}

}  // namespace polaris::server
