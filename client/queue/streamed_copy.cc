#include "client/queue/streamed_copy.h"

#include <algorithm>
#include <deque>
#include <future>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/heap_slack.h"
#include "base/yielder.h"
#include "proto/errors.h"

namespace polaris::internal {
namespace {

// More at once would gain nothing, and each counts against the daemon's limits.
constexpr int kMostStreamedCopies = 32;
// Narrower rows are packed into chunks instead of being lent one by one.
constexpr uint64_t kNarrowestLent = 256 * kKiB;
constexpr uint64_t kSmallestChunk = 16 * kKiB;

SharedBytes NextChunk(HostCursor& cursor, uint64_t limit,
                      const std::shared_ptr<void>& loan) {
  if (cursor.width() >= std::min(kNarrowestLent, cursor.remaining())) {
    return {cursor.Next(limit), loan};
  }
  const uint64_t size = std::min(limit, cursor.remaining());
  return MakeSharedBytes(
      size, [&](std::byte* packed) { cursor.Gather(packed, size); });
}

}  // namespace

v1::Memcpy2DRequest DeviceRows::Describe(bool download) const {
  v1::Memcpy2DRequest request;
  request.set_kind(download ? v1::COPY_KIND_DEVICE_TO_HOST
                            : v1::COPY_KIND_HOST_TO_DEVICE);
  v1::Location& location =
      download ? *request.mutable_source() : *request.mutable_destination();
  location.set_handle(handle);
  location.set_offset(rect.offset);
  download ? request.set_source_pitch(rect.pitch)
           : request.set_destination_pitch(rect.pitch);
  request.set_width(rect.width);
  request.set_height(rect.height);
  return request;
}

absl::Status StreamedCopy::MoveMore(const v1::Order& order) {
  if (!cut_.ok()) RETURN_IF_ERROR(backoff_.PauseOrGiveUp(cut_));
  LeaveSlackInHeap();
  {
    MutexLock lock(context_.mutex);
    while (context_.streamed_copies == kMostStreamedCopies) {
      context_.streamed_copy_ended.Wait(context_.mutex);
    }
    ++context_.streamed_copies;
  }
  context_.round_trip.BeginCopy();
  const absl::Cleanup end = [this] {
    context_.round_trip.EndCopy();
    MutexLock lock(context_.mutex);
    --context_.streamed_copies;
    context_.streamed_copy_ended.Signal();
  };

  // After a cut in the middle of a row, the rest of that row is a call of its
  // own.
  const bool is_first_call = call_end_ == 0;
  const Rect rest = arrived_ == 0
                        ? device_.rect
                        : device_.rect.Flattened().Piece(arrived_, UINT64_MAX);
  call_start_ = arrived_;
  call_end_ = arrived_ + rest.size();
  v1::Memcpy2DRequest header =
      DeviceRows{device_.handle, rest}.Describe(download_);
  *header.mutable_order() = order;
  absl::Status status = Call(header);
  // A refused call leaves its order free. A copy that has not begun fails, but
  // one that may be half done must go on.
  while (CommandsTaken(status) &&
         (!is_first_call || IsConnectionFailure(status))) {
    RETURN_IF_ERROR(absl::IsResourceExhausted(status)
                        ? backoff_.Pause()
                        : backoff_.PauseOrGiveUp(status));
    status = Call(header);
  }
  cut_ = status;
  if (!status.ok() && arrived_ == call_start_) {
    chunk_bytes_ = std::max(chunk_bytes_ / 4, kSmallestChunk);
  }
  return status;
}

absl::Status StreamedCopy::Call(v1::Memcpy2DRequest& header) {
  // A later call uses the first connection, since there may be no room for
  // more.
  const auto channel =
      context_.carrier.GetBulkChannel(std::exchange(connection_, 0));
  if (!channel.ok()) {
    if (absl::IsNotFound(channel.status())) return channel.status();
    return WithCommandsTaken(channel.status(), 0);
  }
  // The silence may have been a slow link behind a proxy that hides progress.
  Timeouts timeouts = context_.carrier.TimeoutsFor(Route::kBulk);
  timeouts.silence *= 1 << std::min(stalls_, 4);
  const CopyWindow& window =
      download_ ? context_.download_window : context_.upload_window;
  header.set_window(window.chunks(context_.round_trip.estimate()) *
                    ChunksPerFullOne());
  if (chunk_bytes_ < kChunkBytes) header.set_chunk_bytes(chunk_bytes_);
  exchanges_at_start_ = context_.round_trip.exchanges();
  last_message_.Clear();

  // gRPC can hold a chunk for longer than the call lasts.
  auto returned = std::make_shared<std::promise<void>>();
  const std::future<void> all_returned = returned->get_future();
  loan_.reset(this, [returned](void*) { returned->set_value(); });
  const absl::Cleanup await_chunks = [&] {
    loan_.reset();
    (*channel)->Await(timeouts, [&](absl::Duration limit) {
      return all_returned.wait_for(absl::ToChronoMicroseconds(limit)) ==
             std::future_status::ready;
    });
  };
  const std::unique_ptr<Stream> stream = (*channel)->Open("Memcpy2D", timeouts);
  absl::Status status =
      download_ ? Receive(*stream, header) : Send(*stream, header);
  if (status.ok()) return status;
  stalls_ += (*channel)->timed_out();
  RETURN_IF_ERROR(context_.carrier.Report(**channel, status));
  return status;
}

absl::Status StreamedCopy::Send(Stream& stream,
                                const v1::Memcpy2DRequest& header) {
  HostCursor cursor = host_.Part(call_start_, call_bytes());
  // The sizes of the chunks that are not answered yet.
  std::deque<uint64_t> in_flight;
  CopyWindow::Meter meter(context_.upload_window,
                          context_.round_trip.estimate());
  const auto await_answer = [&] {
    grpc::ByteBuffer answer;
    if (!stream.Read(answer)) return false;
    NoteArrived(arrived_ + in_flight.front());
    meter.Arrived(in_flight.front());
    in_flight.pop_front();
    return true;
  };
  bool ok = stream.Write(Encode(header), /*last=*/false);
  while (ok && cursor.remaining() > 0) {
    while (ok && in_flight.size() >= meter.chunks()) ok = await_answer();
    if (!ok) break;
    // Chunks grow again, but stay well below what this call has got through.
    chunk_bytes_ =
        std::clamp((arrived_ - call_start_) / 4, chunk_bytes_, kChunkBytes);
    SharedBytes chunk = NextChunk(cursor, chunk_bytes_, loan_);
    in_flight.push_back(chunk.bytes.size());
    ok = stream.Write(EncodeChunk(std::move(chunk)),
                      /*last=*/cursor.remaining() == 0);
    YieldIfOthersWait();
  }
  while (!in_flight.empty() && await_answer()) {
  }
  if (grpc::ByteBuffer last; context_.trace && stream.Read(last)) {
    Decode(last, last_message_).IgnoreError();
  }
  RETURN_IF_ERROR(stream.Finish());
  NoteArrived(call_end_);
  return absl::OkStatus();
}

absl::Status StreamedCopy::Receive(Stream& stream,
                                   const v1::Memcpy2DRequest& header) {
  HostCursor cursor = host_.Part(call_start_, call_bytes());
  grpc::ByteBuffer wire;
  CopyWindow::Meter meter(context_.download_window,
                          context_.round_trip.estimate());
  // How many more chunks the daemon may send. Each answer allows one.
  int64_t allowed = header.window();
  const bool asked = stream.Write(Encode(header), /*last=*/false);
  while (asked && stream.Read(wire)) {
    absl::StatusOr<Chunk> chunk = Chunk::Decode(wire);
    wire.Clear();
    const uint64_t before = cursor.remaining();
    const absl::Status status =
        chunk.ok() ? cursor.Scatter(chunk->data()) : chunk.status();
    if (!status.ok()) return context_.carrier.Lose(status.message());
    if (!chunk->header().empty()) {
      std::ignore = last_message_.ParseFromString(chunk->header());
    }
    if (cursor.remaining() == before) continue;
    NoteArrived(call_end_ - cursor.remaining());
    meter.Arrived(before - cursor.remaining());
    YieldIfOthersWait();
    for (--allowed; allowed < meter.chunks() * ChunksPerFullOne(); ++allowed) {
      // This fails once the daemon has sent everything, which is no matter.
      stream.Write(Encode(v1::Memcpy2DRequest()), /*last=*/false);
    }
  }
  return stream.FinishExpecting(cursor.remaining() == 0);
}

void StreamedCopy::NoteArrived(uint64_t position) {
  arrived_ = position;
  stalls_ = 0;
  backoff_.NoteProgress();
}

// A copy keeps a core busy at each end. If other queues are in use, their
// callers may need one of those to take an answer.
void StreamedCopy::YieldIfOthersWait() {
  if (context_.round_trip.exchanges() == exchanges_at_start_) return;
  Yielder::OfThisThread().Yield(SteadyNow());
}

}  // namespace polaris::internal
