#include "server/session/session.h"

#include <utility>

#include "base/status.h"
#include "server/command/command.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {
// About what gRPC and we keep for an open call.
constexpr uint64_t kBytesPerCall = 32 * kKiB;
}  // namespace

Session::Session(std::shared_ptr<const Environment> environment,
                 const std::shared_ptr<const Tenant>& tenant,
                 std::chrono::milliseconds lease, uint64_t first_handle,
                 int client_process, const CardView* reserved)
    : environment_(std::move(environment)),
      tenant_(tenant),
      lease_(lease),
      queued_bytes_(std::make_shared<Budget>(
          "bytes of open calls, queued commands and unacknowledged results in "
          "one session",
          limits::kQueuedBytesPerSession, tenant->budgets().queued_bytes)),
      executor_(std::make_shared<Executor>(
          reserved ? *reserved : CardView{environment_->cards},
          environment_->workers, environment_->evictor, tenant,
          std::make_shared<Budget>("buffers in one session",
                                   limits::kBuffersPerSession,
                                   tenant->budgets().buffers),
          first_handle, client_process)),
      name_(absl::StrCat("session ", id(), " of tenant ", tenant->name())),
      sequencer_(std::make_shared<Sequencer>(
          [executor = executor_, keep = environment_](
              const Command& command, Caller& caller, Executor::Done done,
              std::optional<Sequencer::Successors> successors) {
            executor->Start(command, caller, std::move(done),
                            std::move(successors));
          },
          queued_bytes_, environment_->workers, executor_->meter())),
      renewed_(environment_->now()) {}

uint64_t Session::AmountOf(const Budget* budget) const {
  uint64_t amount = executor_->AmountOf(budget);
  if (queued_bytes_->CountsAgainst(budget)) amount += queued_bytes_->used();
  MutexLock lock(mutex_);
  if (tenant_->budgets().calls->CountsAgainst(budget))
    amount += attached_.size();
  return amount;
}

Instant Session::LastHeard() const {
  MutexLock lock(mutex_);
  return holding_lease_.empty() ? renewed_.load() : environment_->now();
}

bool Session::HasOpenCall() const {
  MutexLock lock(mutex_);
  return !attached_.empty();
}

absl::Status Session::Attach(const std::shared_ptr<Caller>& caller) {
  ASSIGN_OR_RETURN(Budget::Charge charge, Charge(kBytesPerCall));
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(closed_);
  attached_[caller.get()] = {caller, std::move(charge)};
  return absl::OkStatus();
}

void Session::Detach(const Caller& caller) {
  ReleaseLease(caller);
  MutexLock lock(mutex_);
  attached_.erase(&caller);
}

absl::StatusOr<bool> Session::Submit(std::shared_ptr<const v1::Command> message,
                                     const std::shared_ptr<Caller>& caller) {
  Command command = Command::Decode(std::move(message), *caller);
  if (command.order != nullptr) {
    return sequencer_->Admit(std::move(command), caller);
  }
  if (caller->stream_number() != 0) {
    return Invalid(
        "each command on the Submit stream needs a request with an `order`");
  }
  RETURN_IF_ERROR(RunAtOnce(command, caller));
  return true;
}

void Session::Close(const absl::Status& why, absl::AnyInvocable<void()> done) {
  absl::flat_hash_map<const Caller*, Attachment> attached;
  {
    MutexLock lock(mutex_);
    closed_ = why;
    attached.swap(attached_);
  }
  sequencer_->Close(why);
  for (auto& [key, attachment] : attached) attachment.caller->Abort(why);
  executor_->Close(std::move(done));
}

absl::Status Session::RunAtOnce(const Command& command,
                                const std::shared_ptr<Caller>& caller) {
  auto outcome = std::make_shared<Outcome>();
  ASSIGN_OR_RETURN(outcome->charge, queued_bytes_->Take(command.QueuedBytes()));
  {
    MutexLock lock(mutex_);
    RETURN_IF_ERROR(closed_);
    // A copy to or from the host renews the lease with each chunk instead, so
    // that a client which freezes part way counts as silent.
    const bool in_chunks = command.Streams(v1::COPY_KIND_HOST_TO_DEVICE) ||
                           command.Streams(v1::COPY_KIND_DEVICE_TO_HOST);
    if (!in_chunks && attached_.contains(caller.get())) {
      holding_lease_.insert(caller.get());
    }
  }
  executor_->Start(
      command, *caller,
      [self = shared_from_this(), caller, outcome, metered = command.metered,
       started = SteadyNow()](v1::Result result) {
        self->executor_->meter()->Count(metered, result.code(),
                                        SteadyNow() - started);
        self->ReleaseLease(*caller);
        outcome->result = std::move(result);
        caller->Post(outcome);
        caller->Flush();
      });
  return absl::OkStatus();
}

void Session::ReleaseLease(const Caller& caller) {
  MutexLock lock(mutex_);
  if (holding_lease_.erase(&caller) > 0) Renew();
}

}  // namespace polaris::server
