#include "base/alarm.h"

#include <utility>

namespace polaris {

Alarm::Alarm(std::function<void()> ring) : ring_(std::move(ring)) {}

void Alarm::Start() {
  thread_ = std::thread([this] { Run(); });
}

void Alarm::RingBy(Instant time) {
  std::lock_guard lock(mutex_);
  if (time >= due_) return;
  due_ = time;
  changed_.notify_one();
}

void Alarm::Stop() {
  {
    std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Alarm::Run() {
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    if (const Instant due = due_; due == Instant::max()) {
      changed_.wait(lock);
    } else if (std::chrono::steady_clock::now() < due) {
      changed_.wait_until(lock, due);
    } else {
      due_ = Instant::max();
      lock.unlock();
      ring_();
      lock.lock();
    }
  }
}

}  // namespace polaris
