#ifndef CLIENT_REMOTE_PENDING_FREES_H_
#define CLIENT_REMOTE_PENDING_FREES_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>

namespace polaris::internal {

// The frees of one session that nobody waits for, by number. Thread-safe.
class PendingFrees {
 public:
  uint64_t Begin() {
    std::lock_guard lock(mutex_);
    pending_.insert(++begun_);
    return begun_;
  }

  void End(uint64_t number) {
    std::lock_guard lock(mutex_);
    pending_.erase(number);
    ended_.notify_all();
  }

  // The newest that has not ended, if any.
  std::optional<uint64_t> Last() {
    std::lock_guard lock(mutex_);
    return pending_.empty() ? std::nullopt : std::optional(*pending_.rbegin());
  }

  // Waits for that one and all older ones, but not for newer ones.
  void AwaitUpTo(uint64_t number) {
    std::unique_lock lock(mutex_);
    ended_.wait(lock,
                [&] { return pending_.empty() || *pending_.begin() > number; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  uint64_t begun_ = 0;
  std::set<uint64_t> pending_;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_PENDING_FREES_H_
