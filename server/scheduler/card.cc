#include "server/scheduler/card.h"

#include <utility>

#include "base/status.h"

namespace polaris::server {

Card::Card(Options options)
    : faults_(options.allow_faults ? std::make_shared<Faults>() : nullptr),
      is_private_(options.is_private),
      alarm_([this] {
        scheduler_->Tick();
        spare_slabs_.ReleaseIfDue();
      }),
      memory_(
          std::move(options.name), std::move(options.host),
          [this] { alarm_.RingBy(Instant::min()); }, &workers_),
      programmer_(faults_ ? faults_->Wrap(options.open) : options.open, memory_,
                  std::move(options.xclbins), std::move(options.preload)),
      mover_(1) {
  programmer_.Reopen();
  scheduler_.emplace(
      options.scheduler,
      Scheduler::Environment{
          SteadyNow,
          [this](ThreadPool::Task task) { mover_->Post(std::move(task)); },
          [this](Instant time) { alarm_.RingBy(time); }},
      memory_, programmer_);
  alarm_.Start();
  scheduler_->Tick();
}

Card::~Card() {
  scheduler_->Stop();
  alarm_.Stop();
  mover_.reset();
  spare_slabs_.Release();
  // Freed memory must be wiped while the device is still open.
  workers_.AwaitIdle();
  programmer_.Close();
}

void Card::SetXclbins(ApprovedXclbins xclbins) {
  mover_->Post([this, xclbins = std::move(xclbins)]() mutable {
    programmer_.SetXclbins(std::move(xclbins));
  });
}

void Card::Admit(std::shared_ptr<const xclbin::Image> upload,
                 absl::AnyInvocable<void(absl::Status)> done) {
  mover_->Post(
      [this, upload = std::move(upload), done = std::move(done)]() mutable {
        done(programmer_.Admit(upload));
      });
}

absl::Status Card::InjectFault(Faults::Kind kind, uint32_t at_launch) {
  if (!faults_) {
    return absl::FailedPreconditionError(absl::StrCat(
        name(), " is a card; faults can be injected only on emulated devices"));
  }
  RETURN_IF_ERROR(faults_->Inject(kind, at_launch));
  // The caller's next command must find the loss, before any periodic check.
  if (at_launch == 0 &&
      (kind == Faults::Kind::kReset || kind == Faults::Kind::kUnplug)) {
    memory_.MarkLost(absl::UnavailableError("a reset was injected"));
  }
  return absl::OkStatus();
}

}  // namespace polaris::server
