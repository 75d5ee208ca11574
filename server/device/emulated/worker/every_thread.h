// Makes a call on each thread of the worker, for what Linux sets per thread.
#ifndef SERVER_DEVICE_EMULATED_WORKER_EVERY_THREAD_H_
#define SERVER_DEVICE_EMULATED_WORKER_EVERY_THREAD_H_

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <vector>

#include "absl/time/time.h"

namespace polaris::server::emulated {

// Call it before the process has a second thread, since threads inherit the
// mask of signals.
void MakeThreadsReachable();

// The threads that the process has when this is made. None may start or end
// meanwhile. It takes over SIGRTMAX while it exists. Not thread-safe.
class EveryThread {
 public:
  explicit EveryThread(absl::Duration time_to_answer);
  EveryThread(const EveryThread&) = delete;
  EveryThread& operator=(const EveryThread&) = delete;
  ~EveryThread();

  // Runs `call` on each in turn; on the others, in a signal handler. Returns
  // false, and sets errno, as soon as a call does or a thread does not answer.
  bool Run(const std::function<bool()>& call) const;

 private:
  const absl::Duration time_to_answer_;
  std::vector<pid_t> others_;
  struct sigaction earlier_action_ {};
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_EVERY_THREAD_H_
