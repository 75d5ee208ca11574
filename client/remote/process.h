// What fork and exit mean for the library.
#ifndef CLIENT_REMOTE_PROCESS_H_
#define CLIENT_REMOTE_PROCESS_H_

#include <functional>

#include "absl/status/status.h"

namespace polaris::internal {

// Call this before gRPC is first used.
void WatchForFork();

// A forked child shares its parent's sockets and gRPC's poller, and has none of
// their threads, so it must touch nothing. Check before taking any lock.
bool InForkedChild();
absl::Status RefuseInForkedChild();

// Runs `start` with all signals blocked, so that the threads which it starts
// never take a signal that the program meant for its own.
void WithSignalsBlocked(const std::function<void()>& start);

// Has `action` run when the process exits, after the program's own static
// destructors. There is one such action.
void SetLastAction(void (*action)());
bool Exiting();

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_PROCESS_H_
