#include "client/queue/submit_stream.h"

#include <utility>

#include "base/status.h"

namespace polaris::internal {

absl::StatusOr<bool> SubmitStream::Connect(Route route) {
  auto channel = carrier_.GetChannel(route);
  // The bulk connection can fail to be made while the session lives.
  if (!channel.ok() && route == Route::kBulk) {
    channel = carrier_.GetChannel(Route::kCommands);
  }
  RETURN_IF_ERROR(channel.status());
  route_ = route;
  if (stream_ && *channel == channel_) return false;
  channel_ = *std::move(channel);
  Replace(channel_->Open("Submit", carrier_.TimeoutsFor(route)));
  return true;
}

void SubmitStream::BeginWrite(const grpc::ByteBuffer& message) {
  writing_ = true;
  stream_->BeginWrite(message);
}

void SubmitStream::BeginRead() {
  if (!ended_ && !std::exchange(reading_, true)) stream_->BeginRead(received_);
}

absl::StatusOr<bool> SubmitStream::Next(WaitMode mode) {
  using enum Stream::Event;
  response_.clear_results();
  const Stream::Event event = stream_->Next(mode);
  if (event == kNothing) return false;
  (event == kWritten || event == kWriteFailed ? writing_ : reading_) = false;
  ended_ |= event == kWriteFailed || event == kReadFailed;
  if (event == kRead && !Decode(received_, response_).ok()) {
    return carrier_.Lose("the daemon's answer cannot be read");
  }
  return true;
}

void SubmitStream::Interrupt() {
  MutexLock lock(mutex_);
  if (stream_) stream_->Interrupt();
}

absl::Status SubmitStream::Finish(Backoff& backoff) {
  absl::Status status = stream_->FinishExpecting(/*all_replies_read=*/false);
  const std::shared_ptr<Channel> channel = channel_;
  Reset();
  // A long launch may outlast any number of connections.
  if (channel->IsBroken()) backoff.NoteProgress();
  RETURN_IF_ERROR(carrier_.Report(*channel, status));
  return status;
}

void SubmitStream::Replace(std::unique_ptr<Stream> stream) {
  MutexLock lock(mutex_);
  stream_.swap(stream);
  lock.Unlock();
  writing_ = reading_ = ended_ = false;
}

}  // namespace polaris::internal
