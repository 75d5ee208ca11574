#ifndef BASE_BLOCKED_SIGNALS_H_
#define BASE_BLOCKED_SIGNALS_H_

#include <pthread.h>

#include <csignal>

namespace polaris {

// Blocks all signals on this thread while it lives. Threads that are started
// meanwhile inherit that, and so never take a signal meant for the program.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace polaris

#endif  // BASE_BLOCKED_SIGNALS_H_
