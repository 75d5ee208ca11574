#include "client/remote/process.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <memory>
#include <mutex>

namespace polaris::internal {
namespace {

std::atomic<bool> forked = false;
std::atomic<bool> exiting = false;
std::atomic<void (*)()> last_action = nullptr;

// atexit() would be too early: objects made before the first connection are
// destroyed after its handlers have run, and may still use the device.
__attribute__((destructor)) void RunLastAction() {
  exiting = true;
  if (const auto action = last_action.load(); action && !forked) action();
}

}  // namespace

void WatchForFork() {
  static std::once_flag once;
  std::call_once(
      once, [] { pthread_atfork(nullptr, nullptr, [] { forked = true; }); });
}

bool InForkedChild() { return forked; }

absl::Status RefuseInForkedChild() {
  if (!forked) return absl::OkStatus();
  return absl::UnavailableError(
      "this process was forked from one that had connected to polarisd, and "
      "cannot use the library; fork before the first call, or exec");
}

void WithSignalsBlocked(const std::function<void()>& start) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &before,
      [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  start();
}

void SetLastAction(void (*action)()) { last_action = action; }

bool Exiting() { return exiting; }

}  // namespace polaris::internal
