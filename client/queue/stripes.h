// A very large copy goes in stripes, side by side. Each has a queue, a thread
// and a connection of its own, so that several cores encrypt at both ends.
#ifndef CLIENT_QUEUE_STRIPES_H_
#define CLIENT_QUEUE_STRIPES_H_

#include <optional>

#include "client/queue/queue_pool.h"
#include "client/queue/streamed_copy.h"

namespace polaris::internal {

unsigned CountStripes(const QueueContext& context, const Rect& rows);

// Returns the copy's result, once no stripe uses the host's memory. Returns
// nothing, and has copied nothing, if queues are short or the daemon
// would refuse the copy.
std::optional<absl::Status> CopyInStripes(QueuePool& queues, bool download,
                                          const DeviceRows& device,
                                          const HostCursor& host);

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_STRIPES_H_
