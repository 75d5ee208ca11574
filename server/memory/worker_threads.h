#ifndef SERVER_MEMORY_WORKER_THREADS_H_
#define SERVER_MEMORY_WORKER_THREADS_H_

#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "base/thread_pool.h"
#include "server/memory/tenant_id.h"

namespace polaris::server {

// Threads for work that would hold up the network thread. Each card has a set
// for the work on its memory, and sessions share one for the rest. Tenants take
// turns. Thread-safe.
class WorkerThreads {
 public:
  // A command that touches no more memory than this ends sooner than it could
  // be handed to another thread and back.
  static constexpr uint64_t kBriefBytes = 256 * kKiB;

  void Post(ThreadPool::Task task, TenantId tenant = {}) {
    pool_.Post(std::move(task), static_cast<uint64_t>(tenant));
  }

  // Tasks that may take long have threads of their own, where they hold up only
  // each other.
  void PostLong(ThreadPool::Task task, TenantId tenant = {}) {
    long_pool_.Post(std::move(task), static_cast<uint64_t>(tenant));
  }

  // For a task that allocates so many bytes, which cannot be cut into steps.
  void PostAllocation(uint64_t bytes, ThreadPool::Task task, TenantId tenant) {
    PoolFor(bytes).Post(std::move(task), static_cast<uint64_t>(tenant));
  }
  // A tenant's releases take turns with its other work, since a session that
  // ends may post thousands.
  void PostRelease(uint64_t bytes, ThreadPool::Task task,
                   TenantId tenant = {}) {
    PoolFor(bytes).Post(std::move(task), ~static_cast<uint64_t>(tenant));
  }

  // Returns once the tasks have ended, and any release that they have posted.
  void AwaitIdle() {
    pool_.AwaitIdle();
    long_pool_.AwaitIdle();
    pool_.AwaitIdle();
  }

 private:
  static constexpr uint64_t kLongBytes = 16 * kMiB;

  ThreadPool& PoolFor(uint64_t bytes) {
    return bytes > kLongBytes ? long_pool_ : pool_;
  }

  // As many as a card has DMA channels.
  ThreadPool pool_{4};
  ThreadPool long_pool_{2};
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_WORKER_THREADS_H_
