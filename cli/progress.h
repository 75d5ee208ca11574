#ifndef CLI_PROGRESS_H_
#define CLI_PROGRESS_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"

namespace polaris::cli {

// A progress bar on stderr. It shows only on a terminal, only once a transfer
// has proved long, and is erased at the end.
class Progress {
 public:
  Progress(const std::string& label, uint64_t total);
  ~Progress();

  void Update(uint64_t done);

 private:
  const std::string label_;
  const uint64_t total_;
  const absl::Time start_;
  absl::Time next_drawing_;
  bool drawn_ = false;
};

}  // namespace polaris::cli

#endif  // CLI_PROGRESS_H_
