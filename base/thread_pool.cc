#include "base/thread_pool.h"

#include <algorithm>
#include <utility>

namespace polaris {

ThreadPool::ThreadPool(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

ThreadPool::~ThreadPool() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.SignalAll();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Post(Task task, uint64_t owner) {
  // Notified under the lock: the task may be what lets the pool be destroyed.
  MutexLock lock(mutex_);
  auto found = std::ranges::find(waiting_, owner, &Waiting::owner);
  if (found == waiting_.end()) found = waiting_.insert(found, {owner, {}});
  found->tasks.push_back(std::move(task));
  ++unfinished_;
  changed_.Signal();
}

void ThreadPool::AwaitIdle() {
  MutexLock lock(mutex_);
  while (unfinished_ > 0) idle_.Wait(mutex_);
}

void ThreadPool::Work() {
  MutexLock lock(mutex_);
  while (true) {
    while (!stopping_ && waiting_.empty()) changed_.Wait(mutex_);
    if (waiting_.empty()) return;
    std::deque<Task>& tasks = waiting_.front().tasks;
    Task task = std::move(tasks.front());
    tasks.pop_front();
    if (tasks.empty()) {
      waiting_.pop_front();
    } else {
      waiting_.splice(waiting_.end(), waiting_, waiting_.begin());
    }
    lock.Unlock();
    std::exchange(task, nullptr)();
    lock.Lock();
    if (--unfinished_ == 0) idle_.SignalAll();
  }
}

}  // namespace polaris
