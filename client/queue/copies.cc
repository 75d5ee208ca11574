#include "client/queue/copies.h"

#include <algorithm>
#include <utility>

#include "client/queue/batch.h"
#include "client/queue/stripes.h"

namespace polaris::internal {
namespace {

// Above this, a stream's set-up costs less than the extra copies of a command.
constexpr uint64_t kLargestInline = 128 * kKiB;
// From here on, waiting for a stream costs a copy more than going in pieces
// does.
constexpr std::chrono::milliseconds kLongRoundTrip(1);

CommandPtr MakeCopy(bool download, uint64_t handle,
                    const v1::Memcpy2DRequest& request) {
  CommandPtr command = Command::Make(download ? "Read" : "Write",
                                     v1::Command::kMemcpy2D, request);
  command->request.handles = {handle};
  return command;
}

CommandPtr InlineCopy(bool download, const DeviceRows& device,
                      HostCursor host) {
  CommandPtr command =
      MakeCopy(download, device.handle, device.Describe(download));
  Request& request = command->request;
  request.data_bytes = host.remaining();
  if (download) {
    request.destination = host;
  } else {
    host.Gather(AppendData(request.encoded, request.data_bytes),
                request.data_bytes);
  }
  return command;
}

}  // namespace

CommandPtr StreamedCommand(QueueContext& context, bool download,
                           const DeviceRows& device, const HostCursor& host,
                           unsigned connection) {
  CommandPtr command = MakeCopy(download, device.handle, {});
  command->request.streamed_copy = std::make_shared<StreamedCopy>(
      context, download, device, host, connection);
  return command;
}

absl::InlinedVector<CommandPtr, 1> PlanCopy(QueuePool& queues, bool download,
                                            const DeviceRows& device,
                                            const HostRows& host,
                                            CopyMode mode) {
  QueueContext& context = queues.context();
  const Rect& rect = device.rect;
  const HostCursor cursor(host);
  const uint64_t limit =
      std::min(kLargestInline, context.limits.max_inline_bytes());
  if (rect.size() <= limit) return {InlineCopy(download, device, cursor)};

  // A stream has its queue to itself for a round trip or two.
  const bool in_pieces =
      mode == CopyMode::kDetached ||
      (mode == CopyMode::kQueued && rect.size() <= kLargestInPieces &&
       context.round_trip.estimate() >= kLongRoundTrip);
  // One that fits no buffer goes whole, to be refused with the right words.
  const bool can_be_cut = rect.pitch >= rect.width && rect.CheckedEnd();
  if (!in_pieces || !can_be_cut) {
    CommandPtr command =
        StreamedCommand(context, download, device, cursor, /*connection=*/0);
    if (can_be_cut && CountStripes(context, rect) > 1) {
      command->request.copy_in_stripes = [&queues, download, device, cursor] {
        return CopyInStripes(queues, download, device, cursor);
      };
    }
    return {std::move(command)};
  }
  absl::InlinedVector<CommandPtr, 1> pieces;
  for (uint64_t done = 0; done < rect.size();) {
    const Rect piece = rect.Flattened().Piece(done, limit);
    pieces.push_back(InlineCopy(download, {device.handle, piece},
                                cursor.Part(done, piece.size())));
    pieces.back()->request.continues_call = true;
    done += piece.size();
  }
  // If the last piece fits, all do. So it goes first, and a copy that is
  // refused changes nothing.
  std::swap(pieces.front(), pieces.back());
  pieces.front()->request.continues_call = false;
  return pieces;
}

CommandPtr SharedCopy(bool download, const DeviceRows& device,
                      const v1::SharedLocation& host, uint64_t host_pitch) {
  v1::Memcpy2DRequest request = device.Describe(download);
  *request.mutable_shared() = host;
  download ? request.set_destination_pitch(host_pitch)
           : request.set_source_pitch(host_pitch);
  return MakeCopy(download, device.handle, request);
}

}  // namespace polaris::internal
