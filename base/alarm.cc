#include "base/alarm.h"

#include <utility>

namespace polaris {

Alarm::Alarm(std::function<void()> ring) : ring_(std::move(ring)) {}

void Alarm::Start() {
  thread_ = std::thread([this] { Run(); });
}

void Alarm::RingBy(Instant time) {
  MutexLock lock(mutex_);
  if (time >= due_) return;
  due_ = time;
  changed_.Signal();
}

void Alarm::Stop() {
  {
    MutexLock lock(mutex_);
    stopped_ = true;
  }
  changed_.Signal();
  if (thread_.joinable()) thread_.join();
}

void Alarm::Run() {
  MutexLock lock(mutex_);
  while (!stopped_) {
    if (const Instant due = due_; due == Instant::max()) {
      changed_.Wait(mutex_);
    } else if (SteadyNow() < due) {
      changed_.WaitUntil(mutex_, due);
    } else {
      due_ = Instant::max();
      lock.Unlock();
      ring_();
      lock.Lock();
    }
  }
}

}  // namespace polaris
