#ifndef CLIENT_BACKGROUND_H_
#define CLIENT_BACKGROUND_H_

#include <system_error>

#include "base/status.h"
#include "base/thread_pool.h"
#include "client/access.h"
#include "client/remote/process.h"

namespace polaris::internal {

// A thread that lasts as long as the process, and takes no signals. Throws
// polaris::Error if it cannot start.
inline ThreadPool& StartBackgroundThread() {
  ThreadPool* thread = nullptr;
  try {
    WithSignalsBlocked([&] { thread = new ThreadPool(1); });
  } catch (const std::system_error& error) {
    ThrowIfFailed(Exhausted("cannot start a thread: ", error.what()));
  }
  return *thread;
}

}  // namespace polaris::internal

#endif  // CLIENT_BACKGROUND_H_
