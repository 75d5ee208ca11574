// Makes a call on each thread of the worker, for what Linux sets per thread.
#ifndef SERVER_DEVICE_EMULATED_WORKER_EVERY_THREAD_H_
#define SERVER_DEVICE_EMULATED_WORKER_EVERY_THREAD_H_

#include <sys/types.h>

#include <functional>
#include <vector>

namespace polaris::server::emulated {

// Call it before the process has a second thread, since threads inherit the
// mask of signals.
void MakeThreadsReachable();

// The threads that the process has when this is made. None may start or end
// meanwhile. Not thread-safe.
class EveryThread {
 public:
  EveryThread();

  // Runs `call` on each in turn; on the others, in a signal handler. Returns
  // false, and sets errno, as soon as a call does or a thread does not answer.
  bool Run(const std::function<bool()>& call) const;

 private:
  std::vector<pid_t> others_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_EVERY_THREAD_H_
