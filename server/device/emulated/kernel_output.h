#ifndef SERVER_DEVICE_EMULATED_KERNEL_OUTPUT_H_
#define SERVER_DEVICE_EMULATED_KERNEL_OUTPUT_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace polaris::server::emulated {

// Turns what a unit's kernel prints into lines of the log, at a bounded rate.
// Not thread-safe.
class KernelOutput {
 public:
  explicit KernelOutput(std::string unit) : unit_(std::move(unit)) {}

  void Add(absl::string_view bytes);

  // Logs an unfinished line too. Returns the last line since the last call.
  std::string Finish();

 private:
  void EndLine();

  const std::string unit_;
  std::string line_;
  std::string last_line_;
  std::chrono::steady_clock::time_point period_end_;
  uint64_t logged_in_period_ = 0;
  bool unflushed_ = false;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_KERNEL_OUTPUT_H_
