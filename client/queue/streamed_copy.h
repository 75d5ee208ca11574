#ifndef CLIENT_QUEUE_STREAMED_COPY_H_
#define CLIENT_QUEUE_STREAMED_COPY_H_

#include <cstdint>
#include <memory>

#include "client/queue/context.h"
#include "client/queue/host_rows.h"
#include "proto/protocol.h"

namespace polaris::internal {

// The device's side of a copy to or from the host.
struct DeviceRows {
  // Fills in a request for these rows. A flat copy is one row, so Memcpy2D
  // serves for both.
  v1::Memcpy2DRequest Describe(bool download) const;

  uint64_t handle;
  Rect rect;
};

// A large copy, whose bytes go straight between the caller's memory and
// Memcpy2D calls on the bulk connection. The first call asks for all of it, so
// the daemon checks the whole copy before any byte moves. If a call is cut
// short, the next goes on from the last chunk that is known to have arrived.
// Not thread-safe.
class StreamedCopy {
 public:
  // For `connection`, see Carrier::GetBulkChannel().
  StreamedCopy(QueueContext& context, bool download, const DeviceRows& device,
               const HostCursor& host, unsigned connection)
      : context_(context),
        download_(download),
        device_(device),
        host_(host),
        connection_(connection) {}

  bool is_download() const { return download_; }
  bool finished() const { return arrived_ == host_.remaining(); }

  // Makes one call under `order`, and returns its status. By then gRPC no
  // longer refers to the caller's memory.
  absl::Status MoveMore(const v1::Order& order);

  // Of the last call, for a trace.
  uint64_t call_bytes() const { return call_end_ - call_start_; }
  const v1::Timing& timing() const { return last_message_.timing(); }

 private:
  absl::Status Call(v1::Memcpy2DRequest& header);
  absl::Status Send(Stream& stream, const v1::Memcpy2DRequest& header);
  absl::Status Receive(Stream& stream, const v1::Memcpy2DRequest& header);
  // Notes that all bytes before `position` have arrived.
  void NoteArrived(uint64_t position);
  void YieldIfOthersWait();
  // A window counts chunks of the full size, so smaller ones need a multiple of
  // it.
  uint32_t ChunksPerFullOne() const { return kChunkBytes / chunk_bytes_; }

  QueueContext& context_;
  const bool download_;
  const DeviceRows device_;
  const HostCursor host_;
  unsigned connection_;

  // Positions in the rows, laid end to end.
  uint64_t arrived_ = 0;
  uint64_t call_start_ = 0;
  uint64_t call_end_ = 0;
  // It shrinks on a link that breaks before a whole chunk gets through.
  uint64_t chunk_bytes_ = kChunkBytes;
  // Why the last call was cut short, if it was.
  absl::Status cut_;
  // Calls that timed out since the last progress.
  int stalls_ = 0;
  Backoff backoff_{context_.carrier};
  uint64_t exchanges_at_start_ = 0;
  v1::Memcpy2DResponse last_message_;
  // Shared with each chunk that the present call lends to gRPC.
  std::shared_ptr<void> loan_;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_STREAMED_COPY_H_
