#ifndef CLIENT_QUEUE_QUEUE_POOL_H_
#define CLIENT_QUEUE_QUEUE_POOL_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "client/queue/driver.h"

namespace polaris::internal {

// Other users leave this many queues to the session's allocations and frees.
inline constexpr uint64_t kSpareQueues = 24;

// The queues of one session. The daemon never forgets a queue, and a new stream
// costs a round trip, so queues that fall idle are used again. Thread-safe.
class QueuePool {
 public:
  // Drains a queue, and gives it back to its pool, which must still exist.
  struct Releaser {
    void operator()(QueueDriver* driver) const;
    QueuePool* pool;
  };
  using Queue = std::unique_ptr<QueueDriver, Releaser>;

  explicit QueuePool(QueueContext& context) : context_(context) {}
  ~QueuePool();

  QueueContext& context() const { return context_; }

  // An idle queue, as long as `spare` others could still be had.
  absl::StatusOr<Queue> Take(uint64_t spare);

  // From each queue, the last queued command that uses one of these buffers.
  std::vector<CommandPtr> LastUses(std::vector<uint64_t> handles);

  // For the exit of the process: waits for what has been queued so far, and
  // prints the failures that the program was never told of.
  void FinishQueuedWork();

 private:
  std::vector<std::shared_ptr<QueueDriver>> All();

  QueueContext& context_;
  Mutex mutex_;
  std::vector<std::shared_ptr<QueueDriver>> all_ ABSL_GUARDED_BY(mutex_);
  std::vector<QueueDriver*> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_QUEUE_POOL_H_
