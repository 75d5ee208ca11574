#include "client/remote/lane.h"

#include <utility>

#include "base/status.h"

namespace polaris::internal {

v1::Command& Lane::NewCommand() {
  if (failed_ && batch_.commands().empty()) {
    Stamp(*batch_.add_commands()->mutable_wait()->mutable_order());
  }
  return *batch_.add_commands();
}

void Lane::Stamp(v1::Order& order) const {
  order.set_queue(queue_);
  order.set_sequence(answered_ + batch_.commands_size());
  order.set_acknowledged(answered_);
}

absl::StatusOr<const v1::Result*> Lane::Run() {
  absl::Status failure;
  clearing_wait_ = failed_ ? answered_ + 1 : 0;
  const absl::Status status =
      WithoutUnwinding(link_, [&] { return Deliver(failure); });
  Discard();
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(failure);
  return &*response_.results().rbegin();
}

absl::Status Lane::Deliver(absl::Status& failure) {
  const uint64_t last = answered_ + batch_.commands_size();
  // Whether a try may have reached the daemon, or may yet, with no word of it.
  bool in_doubt = asking_;
  for (Retries retries(link_);;) {
    RETURN_IF_ERROR(Attach());
    const grpc::ByteBuffer wire = Encode(batch_);
    if (wire.Length() > link_.limits().max_batch_bytes()) {
      return Exhausted("a command of ", wire.Length(),
                       " bytes is past the limit of ",
                       link_.limits().max_batch_bytes());
    }
    absl::Status status = Exchange(wire, last, failure);
    if (status.ok()) return status;
    stream_.reset();
    const bool broke = channel_->IsBroken();
    RETURN_IF_ERROR(link_.Report(*channel_, status));
    const int unanswered = last - answered_;
    if (asking_ && absl::IsInvalidArgument(status)) return status;
    // ABORTED means that a stream of a broken connection has opened late.
    in_doubt |= MayBeBreak(status) || absl::IsAborted(status);
    // Whether or not a clearing wait was taken, its place goes to one again.
    const int waits = clearing_wait_ > answered_ ? 1 : 0;
    if (!in_doubt && unanswered - waits == 1) return status;
    batch_.mutable_commands()->DeleteSubrange(
        0, batch_.commands_size() - unanswered);
    // A long launch may outlast any number of connections.
    if (broke) retries.Progress();
    RETURN_IF_ERROR(retries.Next(status));
  }
}

absl::Status Lane::Exchange(const grpc::ByteBuffer& wire, uint64_t last,
                            absl::Status& failure) {
  grpc::ByteBuffer reply;
  for (bool ok = stream_->Exchange(wire, reply, /*spin=*/true); ok;
       ok = stream_->Read(reply)) {
    if (!Decode(reply, response_).ok()) {
      return link_.Lose("the daemon's answer cannot be read");
    }
    for (const v1::Result& result : response_.results()) {
      if (answered_ == last || result.id().sequence() != answered_ + 1) {
        return link_.Lose("the daemon answered out of order");
      }
      ++answered_;
      if (result.code() != 0 && answered_ != clearing_wait_) {
        failure.Update(
            {static_cast<absl::StatusCode>(result.code()), result.message()});
      }
      failed_ = !failure.ok();
    }
    if (answered_ == last) return absl::OkStatus();
  }
  RETURN_IF_ERROR(stream_->Finish());
  return absl::InternalError("the daemon ended the stream without an answer");
}

absl::Status Lane::Attach() {
  ASSIGN_OR_RETURN(std::shared_ptr<Channel> channel, link_.Control());
  if (stream_ && channel == channel_) return absl::OkStatus();
  // The link watches this connection, so the stream waits without a limit.
  stream_ = channel->Open("Submit", link_.session(), {});
  channel_ = std::move(channel);
  return absl::OkStatus();
}

absl::Status Lane::BeginCopy(v1::Order& order) {
  if (failed_) {
    Stamp(*batch_.add_commands()->mutable_wait()->mutable_order());
    RETURN_IF_ERROR(Run().status());
  }
  Stamp(order);
  order.set_sequence(answered_ + 1);
  return link_.Check();
}

void Lane::EndCopy(bool acknowledge) {
  ++answered_;
  if (!acknowledge) return;
  // No command may follow for a long time. This needs no answer: if it is lost
  // with its connection, the next one repeats it.
  link_.KeepAcknowledging(queue_, answered_);
  if (!Attach().ok()) return;
  v1::SubmitRequest request;
  v1::CommandId& last = *request.add_acknowledged();
  last.set_queue(queue_);
  last.set_sequence(answered_);
  if (stream_->Write(Encode(request), /*last=*/false)) return;
  link_.Report(*channel_, stream_->Finish()).IgnoreError();
  stream_.reset();
}

// A wait that acknowledges the copy is refused unless the copy has ended, and
// then gives its result. It also keeps a late call from starting it again.
absl::StatusOr<std::optional<absl::Status>> Lane::AskAboutCopy() {
  ++answered_;
  Add(&v1::Command::mutable_wait);
  absl::Status result;
  asking_ = true;
  absl::Status status = Deliver(result);
  asking_ = false;
  failed_ = false;
  Discard();
  if (status.ok()) return std::optional(result);
  --answered_;
  if (absl::IsInvalidArgument(status)) return std::optional<absl::Status>();
  return status;
}

absl::Status Lane::SkipCopy() {
  // One for the copy's place, and one for that of the question about it.
  Add(&v1::Command::mutable_wait);
  Add(&v1::Command::mutable_wait);
  asking_ = true;
  absl::Status status = Run().status();
  asking_ = false;
  return status.ok() ? status : link_.Lose(status.message());
}

bool Lane::AbandonCopy() {
  const std::optional<uint64_t> queue = connection_.TakeSpareQueue();
  if (!queue) return false;
  queue_ = *queue;
  answered_ = 0;
  clearing_wait_ = 0;
  return true;
}

}  // namespace polaris::internal
