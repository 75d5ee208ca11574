// A streamed copy goes as one command, so the daemon checks all of it before
// any byte moves. If its stream breaks, that command must end before another
// can carry the rest, or a late chunk of it could undo later work:
//
//   - An upload is made to fail, and the rest follows from the last chunk that
//     the daemon answered.
//   - A download ends only by being sent whole. Where that keeps failing, the
//     session takes to smaller downloads for a while, and the lane leaves the
//     large one behind, which is harmless because it writes nothing.
#include "client/remote/copies.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/heap_slack.h"
#include "base/yielder.h"
#include "client/remote/batch_writer.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

// Above this, a stream's set-up costs less than the extra copies of a command.
constexpr uint64_t kLargestInline = 128 * kKiB;
// Narrower rows are packed into chunks instead of being lent one by one.
constexpr uint64_t kNarrowestLent = 256 * kKiB;
constexpr uint64_t kLargestInPieces = 8 * kMiB;
// Above this, the daemon reads shared memory sooner than it could be sent.
constexpr uint64_t kLargestDetachedShared = 256 * kKiB;
// From here on, waiting costs a copy more than going in commands does.
constexpr std::chrono::milliseconds kLongRoundTrip(1);
// How far chunks and downloads shrink on a link that keeps breaking.
constexpr uint64_t kSmallestChunk = 16 * kKiB;
constexpr uint64_t kSmallestDownload = 64 * kKiB;
constexpr int kCallsUntilAbandoned = 4;

// A flat copy is one row, so Memcpy2D serves for both.
void Describe(v1::Memcpy2DRequest& request, v1::CopyKind kind, uint64_t handle,
              const Rect& device) {
  const bool upload = kind == v1::COPY_KIND_HOST_TO_DEVICE;
  v1::Location& location =
      upload ? *request.mutable_destination() : *request.mutable_source();
  location.set_handle(handle);
  location.set_offset(device.offset);
  if (upload) {
    request.set_destination_pitch(device.pitch);
  } else {
    request.set_source_pitch(device.pitch);
  }
  request.set_kind(kind);
  request.set_width(device.width);
  request.set_height(device.height);
}

Rect RectOf(const DeviceRows& device, const HostRows& host) {
  return {device.offset, host.width, host.height, device.pitch};
}

const char* NameOf(v1::CopyKind kind) {
  return kind == v1::COPY_KIND_HOST_TO_DEVICE ? "Write" : "Read";
}

TaskPtr InlineCopy(v1::CopyKind kind, uint64_t handle, const Rect& device,
                   Cursor host) {
  v1::Memcpy2DRequest request;
  Describe(request, kind, handle, device);
  TaskPtr task = Task::Make(NameOf(kind), v1::Command::kMemcpy2D, request);
  task->handles = {handle};
  task->bytes = host.remaining();
  if (kind == v1::COPY_KIND_DEVICE_TO_HOST) {
    task->destination = host;
  } else {
    host.Gather(BatchWriter::AppendData(task->request, task->bytes),
                task->bytes);
  }
  return task;
}

// The daemon reads or writes the host's rows itself.
TaskPtr SharedCopy(v1::CopyKind kind, uint64_t handle, const Rect& device,
                   const v1::SharedLocation& host, uint64_t host_pitch) {
  v1::Memcpy2DRequest request;
  Describe(request, kind, handle, device);
  *request.mutable_shared() = host;
  const bool download = kind == v1::COPY_KIND_DEVICE_TO_HOST;
  if (download) {
    request.set_destination_pitch(host_pitch);
  } else {
    request.set_source_pitch(host_pitch);
  }
  TaskPtr task = Task::Make(NameOf(kind), v1::Command::kMemcpy2D, request);
  task->handles = {handle};
  task->lends_memory = download;
  return task;
}

SharedBytes NextChunk(Cursor& cursor, uint64_t limit,
                      const std::shared_ptr<void>& loan) {
  if (cursor.width() >= std::min(kNarrowestLent, cursor.remaining())) {
    return {cursor.Next(limit), loan};
  }
  const uint64_t size = std::min(limit, cursor.remaining());
  return MakeSharedBytes(
      size, [&](std::byte* packed) { cursor.Gather(packed, size); });
}

class StreamedCopy {
 public:
  StreamedCopy(Lane& lane, v1::CopyKind kind, const DeviceRows& device,
               const HostRows& host, const Task& task)
      : lane_(lane),
        link_(lane.connection().link()),
        round_trip_(link_.round_trip()),
        download_limit_(lane.connection().download_limit()),
        window_(lane.connection().window(kind == v1::COPY_KIND_HOST_TO_DEVICE)),
        kind_(kind),
        handle_(device.handle),
        rect_(RectOf(device, host)),
        host_(host),
        retries_(link_) {
    piece_.name = task.name;
    piece_.called = task.called;
  }

  absl::Status Run() {
    LeaveSlackInHeap();
    return lane_.connection().WithRoomForBulk([this] {
      round_trip_.BeginCopy();
      const absl::Cleanup end = [this] { round_trip_.EndCopy(); };
      return WithoutUnwinding(link_, [this] {
        while (done_ < rect_.size()) RETURN_IF_ERROR(MoveNextPiece());
        return absl::OkStatus();
      });
    });
  }

 private:
  bool upload() const { return kind_ == v1::COPY_KIND_HOST_TO_DEVICE; }
  uint64_t chunk_bytes() { return std::min(chunk_limit_.bytes(), kChunkBytes); }

  // Whether the daemon would take the whole copy, found by reading its last
  // byte.
  bool Fits() {
    if (rect_.pitch < rect_.width || !rect_.CheckedEnd()) return false;
    Describe(lane_.Add(&v1::Command::mutable_memcpy_2d),
             v1::COPY_KIND_DEVICE_TO_HOST, handle_,
             Rect::Flat(rect_.end() - 1, 1));
    return lane_.Run().ok();
  }

  Rect NextPiece() {
    const uint64_t limit = upload() ? UINT64_MAX : download_limit_.bytes();
    // One that does not fit goes whole, to be refused with the right words.
    if (done_ == 0 && (limit >= rect_.size() || !Fits())) return rect_;
    return rect_.Flattened().Piece(done_, limit);
  }

  absl::Status MoveNextPiece() {
    const Rect piece = NextPiece();
    start_ = done_;
    size_ = piece.size();
    Describe(header_, kind_, handle_, piece);
    RETURN_IF_ERROR(lane_.BeginCopy(*header_.mutable_order()));
    header_.set_window(window_.chunks(round_trip_.estimate()));
    piece_.sent = lane_.track().Now();
    last_message_.Clear();
    const absl::Status status =
        Call(upload() ? &StreamedCopy::Send : &StreamedCopy::Receive);
    piece_.status = status;
    piece_.bytes = size_;
    piece_.place = {header_.order().queue(), header_.order().sequence()};
    lane_.track().Record(piece_, last_message_.timing());
    lane_.track().Flush();
    piece_.called = lane_.track().Now();
    if (!status.ok()) return WasTurnedAway(status) ? status : Recover(status);
    lane_.EndCopy(/*acknowledge=*/!upload());
    if (!upload()) download_limit_.Arrived(size_);
    breaks_ = 0;
    return absl::OkStatus();
  }

  // Sees the piece's command to its end. Succeeds if the copy can go on.
  absl::Status Recover(absl::Status status) {
    for (int calls = 1;; ++calls) {
      ASSIGN_OR_RETURN(const std::optional<absl::Status> result,
                       lane_.AskAboutCopy());
      // If more than Withdraw() was at fault, the next piece fails as well.
      const bool withdrawn = upload() && calls > 1;
      if (result && !result->ok())
        return withdrawn ? absl::OkStatus() : *result;
      if (!result && calls == 1 && absl::IsResourceExhausted(status)) {
        RETURN_IF_ERROR(lane_.SkipCopy());
        return status;
      }
      if (result && upload()) Advance(start_ + size_);
      if (!status.ok()) {
        if (!withdrawn) AskForLess();
        RETURN_IF_ERROR(retries_.Next(status));
      }
      if (result) return absl::OkStatus();
      if (!upload() && calls >= kCallsUntilAbandoned &&
          size_ > download_limit_.bytes() && lane_.AbandonCopy()) {
        return absl::OkStatus();
      }
      status =
          Call(upload() ? &StreamedCopy::Withdraw : &StreamedCopy::Receive);
    }
  }

  void AskForLess() {
    const uint64_t arrived = done_ - start_;
    if (upload()) {
      chunk_limit_.Shrink(
          std::max(chunk_bytes() / (arrived > 0 ? 1 : 4), kSmallestChunk));
      return;
    }
    // If nothing has arrived, not even one of the daemon's chunks got through.
    const uint64_t less =
        arrived > 0 ? arrived / 2 : std::min(size_, kChunkBytes) / 8;
    // One break says nothing about the link.
    download_limit_.Shrink(++breaks_ > 1 ? std::max(less, kSmallestDownload)
                                         : UINT64_MAX);
  }

  absl::Status Call(absl::Status (StreamedCopy::*talk)(Stream&)) {
    const absl::StatusOr<std::shared_ptr<Channel>> channel = link_.Bulk();
    RETURN_IF_ERROR(channel.status());
    // The silence may have been a slow link behind a proxy that hides progress.
    const Patience patience{
        .silence = link_.patience() * (1 << std::min(stalls_, 4)),
        .ask_first = true};
    // gRPC can hold a chunk for longer than the call lasts.
    auto returned = std::make_shared<std::promise<void>>();
    const std::future<void> all_returned = returned->get_future();
    loan_.reset(this, [returned](void*) { returned->set_value(); });
    const absl::Cleanup await_chunks = [&] {
      loan_.reset();
      (*channel)->Await(link_.session(), patience, [&](absl::Duration limit) {
        return all_returned.wait_for(absl::ToChronoMicroseconds(limit)) ==
               std::future_status::ready;
      });
    };
    absl::Status status =
        (this->*talk)(*(*channel)->Open("Memcpy2D", link_.session(), patience));
    if (status.ok()) return status;
    stalls_ += (*channel)->timed_out();
    RETURN_IF_ERROR(link_.Report(**channel, status));
    return status;
  }

  absl::Status Send(Stream& stream) {
    Cursor cursor = host_.Part(start_, size_);
    // The sizes of the chunks that are not answered yet.
    std::deque<uint64_t> in_flight;
    Window::Meter meter(window_, round_trip_.estimate());
    const auto await_answer = [&] {
      grpc::ByteBuffer answer;
      if (!stream.Read(answer)) return false;
      Advance(done_ + in_flight.front());
      chunk_limit_.Arrived(in_flight.front());
      meter.Arrived(in_flight.front());
      in_flight.pop_front();
      return true;
    };
    bool ok = stream.Write(Encode(header_), /*last=*/false);
    while (ok && cursor.remaining() > 0) {
      while (ok && in_flight.size() >= meter.chunks()) ok = await_answer();
      if (!ok) break;
      SharedBytes chunk = NextChunk(cursor, chunk_bytes(), loan_);
      in_flight.push_back(chunk.bytes.size());
      ok = stream.Write(EncodeChunk(std::move(chunk)),
                        /*last=*/cursor.remaining() == 0);
      GiveWay();
    }
    while (!in_flight.empty() && await_answer()) {
    }
    if (grpc::ByteBuffer last; link_.timeline() && stream.Read(last)) {
      Decode(last, last_message_).IgnoreError();
    }
    RETURN_IF_ERROR(stream.Finish());
    Advance(start_ + size_);
    return absl::OkStatus();
  }

  // A second description is refused, and that ends the command.
  absl::Status Withdraw(Stream& stream) {
    if (stream.Write(Encode(header_), /*last=*/false)) {
      stream.Write(Encode(header_), /*last=*/true);
    }
    return stream.Finish();
  }

  absl::Status Receive(Stream& stream) {
    Cursor cursor = host_.Part(start_, size_);
    grpc::ByteBuffer wire;
    Window::Meter meter(window_, round_trip_.estimate());
    // How many more chunks the daemon may send. Each answer allows one.
    int64_t allowed = header_.window();
    const bool asked = stream.Write(Encode(header_), /*last=*/false);
    while (asked && stream.Read(wire)) {
      absl::StatusOr<Chunk> chunk = Chunk::Decode(wire);
      wire.Clear();
      const uint64_t before = cursor.remaining();
      const absl::Status status =
          chunk.ok() ? cursor.Scatter(chunk->data()) : chunk.status();
      if (!status.ok()) return link_.Lose(status.message());
      if (!chunk->header().empty())
        std::ignore = last_message_.ParseFromString(chunk->header());
      if (cursor.remaining() == before) continue;
      Advance(start_ + size_ - cursor.remaining());
      meter.Arrived(before - cursor.remaining());
      GiveWay();
      for (--allowed; allowed < meter.chunks(); ++allowed) {
        // This fails once the daemon has sent everything, which is no matter.
        stream.Write(Encode(v1::Memcpy2DRequest()), /*last=*/false);
      }
    }
    return stream.FinishExpecting(cursor.remaining() == 0);
  }

  // A copy keeps a core busy at each end. If other queues are in use, their
  // callers may need one of those to take an answer.
  void GiveWay() {
    if (round_trip_.exchanges() == exchanges_before_) return;
    Yielder::OfThisThread().Yield(std::chrono::steady_clock::now());
  }

  void Advance(uint64_t position) {
    if (position <= done_) return;
    done_ = position;
    stalls_ = 0;
    retries_.Progress();
  }

  Lane& lane_;
  Link& link_;
  RoundTrip& round_trip_;
  PieceLimit& download_limit_;
  Window& window_;
  const v1::CopyKind kind_;
  const uint64_t handle_;
  const Rect rect_;
  const Cursor host_;
  const uint64_t exchanges_before_ = round_trip_.exchanges();

  // With the rows laid end to end: the bytes that have arrived, and the piece.
  uint64_t done_ = 0;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  v1::Memcpy2DRequest header_;
  // For the trace.
  Task piece_;
  v1::Memcpy2DResponse last_message_;
  // Shared with each chunk that the current call lends to gRPC.
  std::shared_ptr<void> loan_;

  Retries retries_;
  PieceLimit chunk_limit_;
  // Since a piece last arrived in one call.
  int breaks_ = 0;
  // Since the last progress.
  int stalls_ = 0;
};

}  // namespace

bool IsWorthDetaching(Connection& connection, const HostRows& source) {
  if (!Check(source).ok()) return false;
  const uint64_t size = source.width * source.height;
  return size <= kLargestDetachedShared ||
         (size <= kLargestInPieces && !connection.host_heap()->Locate(source));
}

absl::StatusOr<Tasks> PlanCopy(Connection& connection, v1::CopyKind kind,
                               const DeviceRows& device, const HostRows& host,
                               CopyMode mode) {
  RETURN_IF_ERROR(Check(host));
  const Rect rect = RectOf(device, host);
  if (mode != CopyMode::kDetached) {
    if (const auto shared = connection.host_heap()->Locate(host)) {
      return Tasks{SharedCopy(kind, device.handle, rect, *shared, host.pitch)};
    }
  }
  const Cursor cursor(host);
  const uint64_t limit =
      std::min(kLargestInline, connection.limits().max_inline_bytes());
  if (rect.size() <= limit) {
    return Tasks{InlineCopy(kind, device.handle, rect, cursor)};
  }
  // A stream has its queue to itself for a round trip or two.
  const bool in_pieces =
      mode == CopyMode::kDetached ||
      (mode == CopyMode::kQueued && rect.size() <= kLargestInPieces &&
       connection.link().round_trip().estimate() >= kLongRoundTrip);
  // One that fits no buffer goes whole, to be refused with the right words.
  if (!in_pieces || rect.pitch < rect.width || !rect.CheckedEnd()) {
    auto task = std::make_shared<Task>();
    task->name = NameOf(kind);
    task->handles = {device.handle};
    task->job = [=](Lane& lane, const Task& self) {
      return StreamedCopy(lane, kind, device, host, self).Run();
    };
    return Tasks{std::move(task)};
  }
  Tasks tasks;
  for (uint64_t done = 0; done < rect.size();) {
    const Rect piece = rect.Flattened().Piece(done, limit);
    tasks.push_back(InlineCopy(kind, device.handle, piece,
                               cursor.Part(done, piece.size())));
    tasks.back()->continues = true;
    done += piece.size();
  }
  // If the last piece fits, all do. So a copy that is refused changes nothing.
  std::swap(tasks.front(), tasks.back());
  tasks.front()->continues = false;
  return tasks;
}

}  // namespace polaris::internal
