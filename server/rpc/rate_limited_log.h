#ifndef SERVER_RPC_RATE_LIMITED_LOG_H_
#define SERVER_RPC_RATE_LIMITED_LOG_H_

#include <chrono>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/mutex.h"

namespace polaris::server {

// Warnings that anyone on the network can cause: a few in each minute are
// logged, and the rest dropped. Thread-safe.
class RateLimitedLog {
 public:
  static constexpr int kLinesPerMinute = 5;

  void Warn(absl::string_view message) {
    const auto now = SteadyNow();
    MutexLock lock(mutex_);
    if (now >= minute_ends_) {
      minute_ends_ = now + std::chrono::minutes(1);
      left_ = kLinesPerMinute;
    }
    if (left_ == 0) return;
    Log(LogLevel::kWarning,
        absl::StrCat(message, --left_ == 0 ? " (more of these are not logged "
                                             "for up to a minute)"
                                           : ""));
  }

 private:
  Mutex mutex_;
  std::chrono::steady_clock::time_point minute_ends_ ABSL_GUARDED_BY(mutex_);
  int left_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_RATE_LIMITED_LOG_H_
