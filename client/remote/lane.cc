#include "client/remote/lane.h"

#include <utility>

#include "base/status.h"

namespace polaris::internal {

v1::Command& Lane::NewCommand() {
  if (std::exchange(in_doubt_, false)) {
    // It is unknown how far the daemon got, so the queue cannot be continued.
    stream_.reset();
    queue_ = connection_.NewQueueId();
    answered_ = 0;
    failed_ = false;
  }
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
  const grpc::ByteBuffer wire = Encode(batch_);
  const uint64_t last = answered_ + batch_.commands_size();
  Discard();
  RETURN_IF_ERROR(connection_.Check());
  if (wire.Length() > connection_.limits().max_batch_bytes()) {
    return Exhausted("a command of ", wire.Length(),
                     " bytes is past the limit of ",
                     connection_.limits().max_batch_bytes());
  }
  absl::Status failure;
  in_doubt_ = true;
  RETURN_IF_ERROR(connection_.Explain(Exchange(wire, last, failure)));
  in_doubt_ = false;
  failed_ = !failure.ok();
  RETURN_IF_ERROR(failure);
  return &*response_.results().rbegin();
}

absl::Status Lane::Exchange(const grpc::ByteBuffer& wire, uint64_t last,
                            absl::Status& failure) {
  if (!stream_) stream_ = connection_.OpenSubmit();
  // The wait that clears an old failure reports it once more.
  const uint64_t clearing_wait = failed_ ? answered_ + 1 : 0;
  grpc::ByteBuffer reply;
  for (bool ok = stream_->Exchange(wire, reply, /*spin=*/true); ok;
       ok = stream_->Read(reply)) {
    RETURN_IF_ERROR(Decode(reply, response_));
    for (const v1::Result& result : response_.results()) {
      if (result.id().sequence() != ++answered_) {
        return absl::InternalError("the daemon answered out of order");
      }
      if (result.code() != 0 && answered_ != clearing_wait) {
        failure.Update(
            {static_cast<absl::StatusCode>(result.code()), result.message()});
      }
    }
    if (answered_ == last) return absl::OkStatus();
  }
  RETURN_IF_ERROR(stream_->Finish());
  return absl::InternalError("the daemon ended the stream without an answer");
}

}  // namespace polaris::internal
