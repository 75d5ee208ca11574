#ifndef SERVER_COMMAND_TRANSFER_H_
#define SERVER_COMMAND_TRANSFER_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "base/mutex.h"
#include "proto/errors.h"
#include "server/memory/region.h"

namespace polaris::server {

// A streamed copy to or from the host, whose turn has come. Its caller moves
// one chunk at a time. Once it has ended, no callback is called. Thread-safe.
class Transfer : public std::enable_shared_from_this<Transfer> {
 public:
  enum class Direction { kUpload, kDownload };
  // Called once, after the buffer has been let go. CANCELLED means abandoned.
  using Done = absl::AnyInvocable<void(v1::Result)>;

  Transfer(Direction direction, const Region& region, Done done);

  Direction direction() const { return direction_; }
  bool may_block() const { return may_block_; }

  // Stores the next bytes of an upload, then calls `next`, which must keep
  // `bytes` alive.
  void Write(const ByteReader& bytes, absl::AnyInvocable<void()> next);
  // There are no more bytes. Fails, and ends nothing, if some are missing.
  absl::Status CloseUpload();

  // Passes up to `limit` more bytes of a download to `next`; none at its end.
  // A failure does not end the transfer, as an earlier chunk may be on its way.
  void Read(uint64_t limit,
            absl::AnyInvocable<void(absl::StatusOr<SharedBytes>)> next);
  // All chunks are sent. The transfer ends when gRPC has released them, since
  // they may be views that the next command would change.
  void CloseDownload();

  // Ends the transfer, once no chunk is being moved.
  void End(const absl::Status& status);
  // The caller is gone.
  void Abandon() { End(absl::CancelledError()); }

 private:
  // Runs `work` on the region, unless the transfer has ended. Returns whether
  // the transfer goes on.
  template <typename Work>
  bool Use(Work work);
  void Store(uint64_t position, ByteReader bytes,
             absl::AnyInvocable<void()> next);
  void Fetch(uint64_t limit,
             absl::AnyInvocable<void(absl::StatusOr<SharedBytes>)> next);
  // Releases the region and calls `done_`. It is called once, by the thread
  // that sees the transfer ended and no chunk moving.
  void Finish(absl::Status status) ABSL_LOCKS_EXCLUDED(mutex_);

  const Direction direction_;
  const Rect rect_;
  // If the device may block, chunks move on worker threads, while the network
  // carries the next one.
  const bool may_block_;
  const std::shared_ptr<Heap> heap_;
  // These two are for the thread that moves the current chunk.
  uint64_t position_ = 0;
  // Shared with each chunk that gRPC holds. Its release ends the download.
  std::shared_ptr<void> loans_;

  // These two are for the thread that has set `in_use_`, or that finishes.
  std::optional<Region> region_;
  Done done_;

  Mutex mutex_;
  bool in_use_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Status> ending_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_TRANSFER_H_
