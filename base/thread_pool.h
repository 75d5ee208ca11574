#ifndef BASE_THREAD_POOL_H_
#define BASE_THREAD_POOL_H_

#include <cstdint>
#include <deque>
#include <list>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/mutex.h"

namespace polaris {

// Starts each owner's tasks in the order they were posted. Owners take turns,
// so one with many tasks does not make the others wait for them all.
// Thread-safe. Neither Abseil nor gRPC has a public thread pool.
class ThreadPool {
 public:
  using Task = absl::AnyInvocable<void()>;

  explicit ThreadPool(int threads);
  // Waits for all tasks, and for those that they post.
  ~ThreadPool();

  void Post(Task task, uint64_t owner = 0);
  // Returns once no task waits or runs.
  void AwaitIdle();

 private:
  struct Waiting {
    uint64_t owner;
    std::deque<Task> tasks;
  };

  void Work();

  Mutex mutex_;
  CondVar changed_;
  CondVar idle_;
  // The owners that have tasks waiting. The first has the next turn.
  std::list<Waiting> waiting_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace polaris

#endif  // BASE_THREAD_POOL_H_
