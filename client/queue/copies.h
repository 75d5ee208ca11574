// Turns a copy between the caller's memory and the device into commands.
#ifndef CLIENT_QUEUE_COPIES_H_
#define CLIENT_QUEUE_COPIES_H_

#include "client/queue/command.h"
#include "client/queue/queue_pool.h"
#include "client/queue/streamed_copy.h"

namespace polaris::internal {

// The largest copy that may be cut into commands that carry their own data.
inline constexpr uint64_t kLargestInPieces = 8 * kMiB;

enum class CopyMode {
  // The caller waits for it.
  kBlocking,
  // The caller keeps its memory valid until the copy has ended.
  kQueued,
  // A write of at most kLargestInPieces, whose source is read at once.
  kDetached,
};

// The commands of a copy, in order. A small copy rides inside one command, and
// a large one is streamed or goes in pieces. `host` has passed CheckHostRows().
absl::InlinedVector<CommandPtr, 1> PlanCopy(QueuePool& queues, bool download,
                                            const DeviceRows& device,
                                            const HostRows& host,
                                            CopyMode mode);

// A copy whose host rows are in shared memory, where the daemon reads or writes
// them.
CommandPtr SharedCopy(bool download, const DeviceRows& device,
                      const v1::SharedLocation& host, uint64_t host_pitch);

// The command of a StreamedCopy.
CommandPtr StreamedCommand(QueueContext& context, bool download,
                           const DeviceRows& device, const HostCursor& host,
                           unsigned connection);

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_COPIES_H_
