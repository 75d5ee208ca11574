#include "client/boundary/process.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "base/blocked_signals.h"

namespace polaris::internal {
namespace {

std::atomic<const char*> why_unusable = nullptr;
std::atomic<bool> exiting = false;
std::atomic<void (*)()> last_action = nullptr;
thread_local bool this_thread_exits = false;
thread_local int open_calls = 0;

// exit() destroys its own thread's objects before anything else.
struct ExitWatch {
  ~ExitWatch() {
    if (open_calls == 0) return;
    why_unusable = "the process is exiting from inside a call of the library";
  }
};

// atexit() would be too early: objects made before the first connection are
// destroyed after its handlers have run, and may still use the device.
__attribute__((destructor)) void RunLastAction() {
  this_thread_exits = true;
  exiting = true;
  if (const auto action = last_action.load(); action && !Unusable()) action();
}

}  // namespace

ApiCallScope::ApiCallScope() {
  thread_local const ExitWatch watch;
  ++open_calls;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
}

ApiCallScope::~ApiCallScope() {
  pthread_setcancelstate(cancel_state_, nullptr);
  --open_calls;
}

void WatchForFork() {
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork(nullptr, nullptr, [] {
      why_unusable =
          "this process was forked from one that had connected to polarisd, "
          "and cannot use the library; fork before the first call, or exec";
    });
  });
}

bool Unusable() { return why_unusable != nullptr; }

absl::Status RefuseIfUnusable() {
  const char* why = why_unusable;
  return why == nullptr ? absl::OkStatus() : absl::UnavailableError(why);
}

void WithSignalsBlocked(const std::function<void()>& start) {
  const BlockedSignals blocked;
  start();
}

std::thread StartThread(std::function<void()> run) {
  std::thread thread;
  WithSignalsBlocked([&] { thread = std::thread(std::move(run)); });
  return thread;
}

void SetLastAction(void (*action)()) { last_action = action; }

void RunLastActionEarly() {
  RunLastAction();
  why_unusable = "OpenSSL has shut down, as it does when the process exits";
}

bool Exiting() { return exiting; }

bool LeftBehindByExit() { return exiting && !this_thread_exits; }

}  // namespace polaris::internal
