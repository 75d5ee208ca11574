// The Submit stream.
#include <atomic>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "server/rpc/batch.h"
#include "server/rpc/routes.h"
#include "server/rpc/session_call.h"

namespace polaris::server {
namespace {

// With this many results unsent, the stream is not read until the client reads.
constexpr size_t kMaxUnsent = 2 * kMaxBatchCommands;
// One more result after this still keeps a response within 2 MiB.
constexpr size_t kResponseBytes = kMiB;

std::atomic<uint64_t> streams_opened = 0;

using Outcomes = std::vector<std::shared_ptr<const Outcome>>;

grpc::ByteBuffer EncodeBatch(const Outcomes& outcomes) {
  // The response borrows the results, whose data may be large.
  v1::SubmitResponse response;
  auto& results = *response.mutable_results();
  for (const auto& outcome : outcomes) {
    results.UnsafeArenaAddAllocated(const_cast<v1::Result*>(&outcome->result));
  }
  grpc::ByteBuffer wire = Encode(response);
  results.UnsafeArenaExtractSubrange(0, results.size(), nullptr);
  return wire;
}

class SubmitCall final : public SessionCall<SubmitCall> {
 public:
  void Begin() { Read(); }

  uint64_t stream_number() const override { return number_; }

  void Post(std::shared_ptr<const Outcome> outcome) override {
    MutexLock lock(mutex_);
    --due_;
    if (!aborted_) unsent_.push_back(std::move(outcome));
  }

  void Flush() override {
    MutexLock lock(mutex_);
    if (writing_) return;
    if (unsent_.empty()) {
      // A stream that broke a rule does not wait for results still to come.
      if (ending_ && (due_ == 0 || !ending_->ok())) call_->Finish(*ending_);
      return;
    }
    writing_ = true;
    Outcomes batch;
    for (size_t bytes = 0; !unsent_.empty() && bytes < kResponseBytes;) {
      bytes += unsent_.front()->result.ByteSizeLong();
      batch.push_back(std::move(unsent_.front()));
      unsent_.pop_front();
    }
    lock.Unlock();
    const grpc::ByteBuffer wire = EncodeBatch(batch);
    // The batch stays, so that it counts against the session until it is sent.
    call_->Write(wire, [self = shared_from_this(), batch = std::move(batch)] {
      self->Written();
    });
  }

  void Abort(const absl::Status& why) override {
    call_->Finish(why);
    MutexLock lock(mutex_);
    aborted_ = true;
    unsent_.clear();
  }

 private:
  void Read() {
    call_->Read([self = shared_from_this()](grpc::ByteBuffer* wire) {
      if (wire == nullptr || wire->Length() <= WorkerThreads::kBriefBytes)
        return self->Received(wire);
      self->session_->workers().Post(
          [self, large = *wire]() mutable { self->Received(&large); });
    });
  }

  void Received(grpc::ByteBuffer* wire) {
    int64_t admitted = 0;
    const absl::Status status =
        wire ? Admit(*wire, admitted) : absl::OkStatus();
    session_->Advance();
    MutexLock lock(mutex_);
    due_ += admitted;
    if (wire == nullptr || !status.ok()) {
      ending_ = WithCommandsTaken(status, taken_);
      lock.Unlock();
      return Flush();
    }
    paused_ = unsent_.size() >= kMaxUnsent;
    if (!paused_) Read();
  }

  absl::Status Admit(grpc::ByteBuffer& wire, int64_t& admitted) {
    session_->Renew();
    ASSIGN_OR_RETURN(Batch batch, Batch::Decode(wire, session_->arenas()));
    const v1::SubmitRequest& request = batch.request();
    if (request.commands_size() > kMaxBatchCommands ||
        request.acknowledged_size() > kMaxBatchCommands) {
      return Exhausted("past the limit of ", kMaxBatchCommands,
                       " commands in one batch");
    }
    for (const v1::CommandId& last : request.acknowledged()) {
      RETURN_IF_ERROR(session_->Acknowledge(last, *this));
    }
    const std::shared_ptr<Caller> self = shared_from_this();
    for (int i = 0; i < request.commands_size(); ++i) {
      ASSIGN_OR_RETURN(const bool due,
                       session_->Submit(batch.TakeCommand(i), self));
      admitted += due;
      ++taken_;
    }
    return absl::OkStatus();
  }

  void Written() {
    {
      MutexLock lock(mutex_);
      writing_ = false;
      if (paused_ && unsent_.size() < kMaxUnsent) {
        paused_ = false;
        Read();
      }
    }
    Flush();
  }

  const uint64_t number_ = ++streams_opened;
  // The commands that the session has taken. Only one batch is admitted at a
  // time.
  uint64_t taken_ = 0;

  Mutex mutex_;
  std::deque<std::shared_ptr<const Outcome>> unsent_ ABSL_GUARDED_BY(mutex_);
  // Results that have not been posted yet. Exact once reading has ended.
  int64_t due_ ABSL_GUARDED_BY(mutex_) = 0;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool paused_ ABSL_GUARDED_BY(mutex_) = false;
  bool aborted_ ABSL_GUARDED_BY(mutex_) = false;
  // Set once no more is read.
  std::optional<absl::Status> ending_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void ServeSubmit(SessionTable& sessions, const std::shared_ptr<Call>& call) {
  SubmitCall::Serve(sessions, call);
}

}  // namespace polaris::server
