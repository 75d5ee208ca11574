#ifndef SERVER_SESSION_TRANSFER_H_
#define SERVER_SESSION_TRANSFER_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "server/memory/region.h"
#include "server/session/workers.h"

namespace polaris::server {

// A streamed copy to or from the host, whose turn has come. Its caller moves
// one chunk at a time. Once it has ended, no callback is called. Thread-safe.
class Transfer : public std::enable_shared_from_this<Transfer> {
 public:
  enum class Direction { kUpload, kDownload };
  // Called once, after the buffer has been let go. CANCELLED means abandoned.
  using Done = absl::AnyInvocable<void(absl::Status)>;

  Transfer(Direction direction, const Region& region, Workers& workers,
           Done done);

  Direction direction() const { return direction_; }

  // Stores the next bytes of an upload, then calls `next`, which must keep
  // `bytes` alive.
  void Write(const ByteReader& bytes, absl::AnyInvocable<void()> next);
  // There are no more bytes. Fails, and ends nothing, if some are missing.
  absl::Status CloseUpload();

  // Passes the next bytes of a download to `next`; none if all have been read.
  // A failure does not end the transfer, as an earlier chunk may be on its way.
  void Read(absl::AnyInvocable<void(absl::StatusOr<SharedBytes>)> next);
  // All chunks are sent. It ends when they have been given back, since they may
  // be views that the next command would change.
  void CloseDownload();

  // Ends it, once no chunk is being moved.
  void End(const absl::Status& status);
  // The caller is gone.
  void Abandon() { End(absl::CancelledError()); }

 private:
  // Runs `work` on the region, unless the transfer has ended. Returns whether
  // it goes on.
  template <typename Work>
  bool Use(Work work);
  void Store(uint64_t position, ByteReader bytes,
             absl::AnyInvocable<void()> next);
  void Fetch(absl::AnyInvocable<void(absl::StatusOr<SharedBytes>)> next);
  void FinishIfIdle(std::unique_lock<std::mutex>& lock);

  const Direction direction_;
  const Rect rect_;
  // Then chunks move on workers, while the network carries their neighbours.
  const bool may_block_;
  Workers& workers_;
  // These two are for the thread that moves the current chunk.
  uint64_t position_ = 0;
  // Shared with each chunk that is lent.
  std::shared_ptr<void> loans_;

  std::mutex mutex_;
  std::optional<Region> region_;
  bool in_use_ = false;
  std::optional<absl::Status> ending_;
  Done done_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_TRANSFER_H_
