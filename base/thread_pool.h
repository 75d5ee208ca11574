#ifndef BASE_THREAD_POOL_H_
#define BASE_THREAD_POOL_H_

#include <deque>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/mutex.h"

namespace polaris {

// Starts tasks in the order they were posted. Thread-safe. Neither Abseil nor
// gRPC has a public thread pool.
class ThreadPool {
 public:
  using Task = absl::AnyInvocable<void()>;

  explicit ThreadPool(int threads);
  // Waits for all tasks, and for those that they post.
  ~ThreadPool();

  void Post(Task task);

 private:
  void Work();

  Mutex mutex_;
  CondVar changed_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace polaris

#endif  // BASE_THREAD_POOL_H_
