#include "server/scheduler/programmer.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace polaris::server {

Programmer::Programmer(DeviceOpener open, DeviceMemory& memory,
                       ApprovedXclbins xclbins,
                       std::shared_ptr<const ApprovedXclbin> preload)
    : open_(std::move(open)),
      memory_(memory),
      xclbins_(std::move(xclbins)),
      last_good_(std::move(preload)) {}

std::shared_ptr<const CardState> Programmer::state() const {
  std::lock_guard lock(mutex_);
  return state_;
}

void Programmer::Reopen() {
  const bool again = device_ != nullptr || !draft_.problem.ok();
  Close();
  if (const absl::Status status = Open(); !status.ok()) return Fail(status);
  draft_.works = true;
  draft_.problem = absl::OkStatus();
  Publish();
  if (again) Report(LogLevel::kWarning, "works again");
}

void Programmer::Close() {
  if (device_ == nullptr) return;
  draft_.works = false;
  draft_.loaded = nullptr;
  Publish();
  memory_.MarkClosed();
  Placer(memory_).Abandon();
  device_.reset();
}

absl::Status Programmer::Open() {
  ASSIGN_OR_RETURN(device_, open_());
  memory_.Attach(*device_);
  draft_.platform = device_->platform();
  FillCatalogue();
  // Only a load shows that a card which failed to load works again.
  const auto xclbin =
      last_good_ ? draft_.catalogue->Find(last_good_->image.get()) : nullptr;
  return xclbin ? Load(xclbin) : absl::OkStatus();
}

absl::Status Programmer::Switch(
    const std::shared_ptr<const ApprovedXclbin>& next) {
  if (const absl::Status saved = Placer(memory_).Evacuate(); !saved.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        memory_.name(), " cannot be reprogrammed, because a buffer could not ",
        "be saved: ", saved.message()));
  }
  const std::shared_ptr<const ApprovedXclbin> old = draft_.loaded;
  absl::Status status = Load(next);
  if (status.ok()) {
    Publish();
    return status;
  }
  Report(LogLevel::kError, status.message());
  draft_.loaded = nullptr;
  const absl::Status fallback = old ? Load(old) : device_->Check();
  if (fallback.ok()) {
    Publish();
  } else {
    Fail(fallback);
  }
  return absl::FailedPreconditionError(
      absl::StrCat(memory_.name(), " ", status.message()));
}

absl::Status Programmer::Load(
    const std::shared_ptr<const ApprovedXclbin>& xclbin) {
  if (const absl::Status status = device_->Load(xclbin->image); !status.ok()) {
    return Prefixed(status, "failed to load xclbin ", xclbin->name, ": ");
  }
  memory_.OpenBanks(*device_, xclbin->image);
  draft_.loaded = last_good_ = xclbin;
  return absl::OkStatus();
}

void Programmer::Check() {
  if (device_ == nullptr) return;
  if (const absl::Status status = device_->Check(); !status.ok()) {
    memory_.MarkLost(status);
  }
}

void Programmer::SetXclbins(ApprovedXclbins xclbins) {
  xclbins_ = std::move(xclbins);
  if (device_ == nullptr) return;
  FillCatalogue();
  Publish();
}

void Programmer::FillCatalogue() {
  auto catalogue = std::make_shared<Catalogue>(
      xclbins_, [this](const xclbin::Metadata& xclbin) {
        if (xclbin.banks.size() <= kMostBanks) return device_->Accepts(xclbin);
        return Exhausted("past the limit of ", kMostBanks, " banks");
      });
  for (const auto& [name, why] : catalogue->refused()) {
    if (draft_.catalogue->refused().contains(name)) continue;
    Report(LogLevel::kWarning,
           absl::StrCat("does not serve xclbin ", name, ": ", why.message()));
  }
  Capacity most;
  for (const auto& xclbin : catalogue->xclbins()) {
    const Capacity its = CapacityOf(xclbin->metadata(), BankSet().set());
    most = {std::max(most.total, its.total),
            std::max(most.largest, its.largest)};
  }
  memory_.SetCapacity(most);
  draft_.catalogue = std::move(catalogue);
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
  std::lock_guard lock(mutex_);
  state_.swap(state);
}

void Programmer::Report(LogLevel level, absl::string_view what) const {
  Log(level, absl::StrCat(memory_.name(), " ", what));
}

}  // namespace polaris::server
