#ifndef SERVER_DEVICE_EMULATED_KERNEL_OUTPUT_H_
#define SERVER_DEVICE_EMULATED_KERNEL_OUTPUT_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "base/mutex.h"

namespace polaris::server::emulated {

// Turns what the kernels of a WorkerPlan print into lines of the log, at a
// bounded rate. Thread-safe.
class KernelOutput {
 public:
  explicit KernelOutput(std::string unit) : unit_(std::move(unit)) {}

  void Add(absl::string_view bytes);
  // Logs the worker's account of what its kernels wait for.
  void AddWait(absl::string_view text);

  // Logs an unfinished line too. Returns the last line since the last call.
  std::string Finish();

 private:
  void EndLine() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LogWithinLimit(const std::string& start, absl::string_view text)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string unit_;

  Mutex mutex_;
  std::string line_ ABSL_GUARDED_BY(mutex_);
  std::string last_line_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point period_end_ ABSL_GUARDED_BY(mutex_);
  uint64_t logged_in_period_ ABSL_GUARDED_BY(mutex_) = 0;
  bool unflushed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_KERNEL_OUTPUT_H_
