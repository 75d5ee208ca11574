#ifndef SUBPROCESS_CHILD_H_
#define SUBPROCESS_CHILD_H_

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace polaris {

// A child process. It gets its stop signal when this object is destroyed, or
// when the thread that started it dies.
class Child {
 public:
  // Runs `main` in a forked copy of this process, and exits with its result. If
  // this process has other threads, `main` must not allocate before Exec().
  static absl::StatusOr<Child> Fork(const std::function<int()>& main,
                                    int stop_signal = SIGTERM);

  // Replaces this process, searching PATH. Returns only on failure, having said
  // why, with the status that a shell would give.
  static int Exec(const std::vector<std::string>& arguments);

  Child(Child&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)),
        stop_signal_(other.stop_signal_),
        status_(other.status_) {}
  // Sends the stop signal, and waits for the child to end.
  ~Child();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  // Sends the signal, even to a child that is suspended, and waits.
  int Stop(int signal);

  // The exit status, or 128 plus the signal that ended it. Without `block`,
  // nothing if it still runs.
  std::optional<int> Wait(bool block = true);

 private:
  Child(pid_t pid, int stop_signal) : pid_(pid), stop_signal_(stop_signal) {}

  pid_t pid_;
  int stop_signal_;
  std::optional<int> status_;
};

}  // namespace polaris

#endif  // SUBPROCESS_CHILD_H_
