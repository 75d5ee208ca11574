// What fork, exit, signals and thread cancellation mean for the library.
#ifndef CLIENT_BOUNDARY_PROCESS_H_
#define CLIENT_BOUNDARY_PROCESS_H_

#include <functional>
#include <thread>

#include "absl/status/status.h"

namespace polaris::internal {

// Marks its thread as inside a call of the library. Each exported function that
// can block has one. gRPC cannot be unwound, so pthread_cancel takes effect
// only after the scope.
class ApiCallScope {
 public:
  ApiCallScope();
  ~ApiCallScope();
  ApiCallScope(const ApiCallScope&) = delete;
  ApiCallScope& operator=(const ApiCallScope&) = delete;

 private:
  int cancel_state_ = 0;
};

// Call this before gRPC is first used.
void WatchForFork();

// Whether the library must touch nothing. Check before taking any lock.
//
// A forked child shares its parent's sockets and gRPC's poller, and has none of
// their threads. And when a signal handler calls exit() in the middle of a
// call, that call holds its locks for good.
bool Unusable();
absl::Status RefuseIfUnusable();

// Runs `start` with all signals blocked, so that the threads which it starts
// never take a signal that the program meant for its own.
void WithSignalsBlocked(const std::function<void()>& start);

// Starts a thread that takes no signals. Throws std::system_error if it cannot.
std::thread StartThread(std::function<void()> run);

// Has `action` run when the process exits, after the program's own static
// destructors. There is one such action.
void SetLastAction(void (*action)());
// Runs the last action now, and makes the library unusable, because OpenSSL is
// shutting down.
void RunLastActionEarly();
// Whether the last action has begun.
bool Exiting();
// Whether it has begun on another thread, so that this one is about to vanish.
bool LeftBehindByExit();

}  // namespace polaris::internal

#endif  // CLIENT_BOUNDARY_PROCESS_H_
