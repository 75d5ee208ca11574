// Takes from the worker, for good, all that a kernel has no need of. Only what
// Linux gives an unprivileged process is used.
#ifndef SERVER_DEVICE_EMULATED_WORKER_CONFINEMENT_H_
#define SERVER_DEVICE_EMULATED_WORKER_CONFINEMENT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace polaris::server::emulated {

struct Allowances {
  // Files and folders, which need not exist.
  std::vector<std::string> readable;
  std::vector<std::string> writable;
  // Whether it may change files and start programs, as a compiler does.
  bool compiles = false;
};

// Confines all threads, and so needs MakeThreadsReachable(). Returns a sentence
// for the log if Linux could not do it all, and otherwise nothing.
absl::StatusOr<std::string> Confine(const Allowances& allowances);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_CONFINEMENT_H_
