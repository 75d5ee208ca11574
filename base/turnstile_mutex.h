#ifndef BASE_TURNSTILE_MUTEX_H_
#define BASE_TURNSTILE_MUTEX_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>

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
    std::unique_lock lock(mutex_);
    const uint64_t ticket = issued_++;
    changed_.wait(lock, [&] {
      return ticket == admitted_ && inside_ + weight <= kExclusive;
    });
    inside_ += weight;
    if (++admitted_ != issued_) changed_.notify_all();
  }

  void Leave(uint64_t weight) {
    std::lock_guard lock(mutex_);
    inside_ -= weight;
    if (admitted_ != issued_) changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t issued_ = 0;
  uint64_t admitted_ = 0;
  uint64_t inside_ = 0;
};

}  // namespace polaris

#endif  // BASE_TURNSTILE_MUTEX_H_
