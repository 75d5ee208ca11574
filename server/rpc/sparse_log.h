#ifndef SERVER_RPC_SPARSE_LOG_H_
#define SERVER_RPC_SPARSE_LOG_H_

#include <chrono>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace polaris::server {

// Warnings that anyone on the network can cause: a few in each minute are
// logged, and the rest dropped. Thread-safe.
class SparseLog {
 public:
  static constexpr int kLinesPerMinute = 5;

  void Warn(absl::string_view message) {
    const auto now = std::chrono::steady_clock::now();
    std::lock_guard lock(mutex_);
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
  std::mutex mutex_;
  std::chrono::steady_clock::time_point minute_ends_;
  int left_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_SPARSE_LOG_H_
