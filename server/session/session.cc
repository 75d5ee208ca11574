#include "server/session/session.h"

#include <utility>

#include "base/status.h"
#include "server/session/commands.h"
#include "server/session/limits.h"

namespace polaris::server {
namespace {
// About what gRPC and we keep for an open call.
constexpr uint64_t kBytesPerCall = 32 * kKiB;
}  // namespace

Session::Session(std::shared_ptr<const Environment> environment,
                 const std::shared_ptr<const Tenant>& tenant,
                 std::chrono::milliseconds lease, uint64_t first_handle)
    : environment_(std::move(environment)),
      tenant_(tenant),
      lease_(lease),
      queued_bytes_(std::make_shared<Budget>(
          "bytes of open calls, queued commands and unacknowledged results in "
          "one session",
          limits::kQueuedBytesPerSession, tenant->holdings().queued_bytes)),
      executor_(std::make_shared<Executor>(
          environment_->cards, environment_->workers, environment_->room_maker,
          tenant,
          std::make_shared<Budget>("buffers in one session",
                                   limits::kBuffersPerSession,
                                   tenant->holdings().buffers),
          first_handle)),
      name_(absl::StrCat("session ", id(), " of tenant ", tenant->name())),
      meter_(executor_->meter()),
      sequencer_(std::make_shared<Sequencer>(
          [executor = executor_, keep = environment_](
              std::shared_ptr<const v1::Command> command, Caller& caller,
              Executor::Done done) {
            executor->Start(std::move(command), caller, std::move(done));
          },
          queued_bytes_, environment_->workers, meter_)),
      renewed_(environment_->now()) {}

uint64_t Session::AmountOf(const Budget* budget) const {
  uint64_t amount = executor_->AmountOf(budget);
  if (queued_bytes_->CountsAgainst(budget)) amount += queued_bytes_->used();
  std::lock_guard lock(mutex_);
  if (tenant_->holdings().calls->CountsAgainst(budget))
    amount += attached_.size();
  return amount;
}

Instant Session::LastHeard() const {
  std::lock_guard lock(mutex_);
  return holding_lease_.empty() ? renewed_.load() : environment_->now();
}

bool Session::HasOpenCall() const {
  std::lock_guard lock(mutex_);
  return !attached_.empty();
}

absl::Status Session::Attach(const std::shared_ptr<Caller>& caller) {
  ASSIGN_OR_RETURN(Budget::Charge charge, Charge(kBytesPerCall));
  std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(closed_);
  attached_[caller.get()] = {caller, std::move(charge)};
  return absl::OkStatus();
}

void Session::Detach(const Caller& caller) {
  ReleaseLease(caller);
  std::lock_guard lock(mutex_);
  attached_.erase(&caller);
}

absl::StatusOr<bool> Session::Submit(std::shared_ptr<const v1::Command> command,
                                     const std::shared_ptr<Caller>& caller) {
  if (OrderOf(*command) != nullptr) {
    return sequencer_->Admit(std::move(command), caller);
  }
  if (caller->stream_number() != 0) {
    return Invalid(
        "each command on the Submit stream needs a request with an `order`");
  }
  RETURN_IF_ERROR(RunAtOnce(std::move(command), caller));
  return true;
}

void Session::Close(const absl::Status& why) {
  absl::flat_hash_map<const Caller*, Attachment> attached;
  {
    std::lock_guard lock(mutex_);
    closed_ = why;
    attached.swap(attached_);
  }
  sequencer_->Close(why);
  for (auto& [key, attachment] : attached) attachment.caller->Abort(why);
  executor_->Close();
}

absl::Status Session::RunAtOnce(std::shared_ptr<const v1::Command> command,
                                const std::shared_ptr<Caller>& caller) {
  auto outcome = std::make_shared<Outcome>();
  ASSIGN_OR_RETURN(outcome->charge, queued_bytes_->Take(QueuedBytes(
                                        *command, caller->streams_data())));
  {
    std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(closed_);
    // A copy to or from the host renews the lease with each chunk instead, so
    // that a client which freezes part way counts as silent.
    const v1::CopyKind kind = CopyKindOf(*command);
    const bool in_chunks = (kind == v1::COPY_KIND_HOST_TO_DEVICE ||
                            kind == v1::COPY_KIND_DEVICE_TO_HOST) &&
                           !IsShared(*command);
    if (!in_chunks && attached_.contains(caller.get())) {
      holding_lease_.insert(caller.get());
    }
  }
  const MeteredCommand metered(*command);
  executor_->Start(
      std::move(command), *caller,
      [self = shared_from_this(), caller, outcome, metered,
       started = std::chrono::steady_clock::now()](v1::Result result) {
        self->meter_->Count(metered, result,
                            std::chrono::steady_clock::now() - started);
        self->ReleaseLease(*caller);
        outcome->result = std::move(result);
        caller->Post(outcome);
        caller->Flush();
      });
  return absl::OkStatus();
}

void Session::ReleaseLease(const Caller& caller) {
  std::lock_guard lock(mutex_);
  if (holding_lease_.erase(&caller) > 0) Renew();
}

}  // namespace polaris::server
