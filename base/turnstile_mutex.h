#ifndef BASE_TURNSTILE_MUTEX_H_
#define BASE_TURNSTILE_MUTEX_H_

#include <cstdint>

#include "base/mutex.h"

namespace polaris {

// A shared mutex that lets threads in by order of arrival. Under
// std::shared_mutex, readers that overlap keep a writer out for ever.
class TurnstileMutex {
 public:
  void lock() { Enter(kExclusive); }
  void unlock() { Leave(kExclusive); }
  void lock_shared() { Enter(1); }
  void unlock_shared() { Leave(1); }

 private:
  static constexpr uint64_t kExclusive = uint64_t{1} << 32;

  void Enter(uint64_t weight) {
    MutexLock lock(mutex_);
    const uint64_t ticket = issued_++;
    while (ticket != admitted_ || inside_ + weight > kExclusive) {
      changed_.Wait(mutex_);
    }
    inside_ += weight;
    if (++admitted_ != issued_) changed_.SignalAll();
  }

  void Leave(uint64_t weight) {
    MutexLock lock(mutex_);
    inside_ -= weight;
    if (admitted_ != issued_) changed_.SignalAll();
  }

  Mutex mutex_;
  CondVar changed_;
  uint64_t issued_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t admitted_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t inside_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace polaris

#endif  // BASE_TURNSTILE_MUTEX_H_
