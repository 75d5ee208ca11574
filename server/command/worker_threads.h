#ifndef SERVER_COMMAND_WORKER_THREADS_H_
#define SERVER_COMMAND_WORKER_THREADS_H_

#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "base/thread_pool.h"

namespace polaris::server {

// Threads for work that would hold up the network thread. Thread-safe.
class WorkerThreads {
 public:
  // A command that touches no more memory than this ends sooner than it could
  // be handed to another thread and back.
  static constexpr uint64_t kBriefBytes = 256 * kKiB;

  void Post(ThreadPool::Task task) { pool_.Post(std::move(task)); }

  // Runs `task` before returning if it is brief.
  template <typename Task>
  void Run(bool brief, Task task) {
    if (brief) {
      task();
    } else {
      Post(std::move(task));
    }
  }

  // For a task that allocates or releases so many bytes. That cannot be cut
  // into steps, so long tasks have threads of their own, where they hold up
  // only each other.
  template <typename Task>
  void RunIndivisible(uint64_t bytes, bool may_block, Task task) {
    if (bytes > kLongBytes) return long_pool_.Post(std::move(task));
    Run(!may_block && bytes <= kBriefBytes, std::move(task));
  }

 private:
  static constexpr uint64_t kLongBytes = 16 * kMiB;

  ThreadPool pool_{8};
  ThreadPool long_pool_{2};
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_WORKER_THREADS_H_
