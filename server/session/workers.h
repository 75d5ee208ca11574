#ifndef SERVER_SESSION_WORKERS_H_
#define SERVER_SESSION_WORKERS_H_

#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "base/thread_pool.h"

namespace polaris::server {

// Threads for work that would hold up the network thread. Thread-safe.
class Workers {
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

 private:
  ThreadPool pool_{8};
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_WORKERS_H_
