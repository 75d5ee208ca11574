#ifndef BASE_THREAD_POOL_H_
#define BASE_THREAD_POOL_H_

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace polaris {

// Starts tasks in the order they were posted. Thread-safe.
class ThreadPool {
 public:
  using Task = absl::AnyInvocable<void()>;

  explicit ThreadPool(int threads);
  // Waits for all tasks, and for those that they post.
  ~ThreadPool();

  void Post(Task task);

 private:
  void Work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace polaris

#endif  // BASE_THREAD_POOL_H_
