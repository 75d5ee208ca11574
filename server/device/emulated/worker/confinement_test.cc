#include "server/device/emulated/worker/confinement.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <string>

#include "absl/strings/match.h"
#include "base/blocked_signals.h"
#include "server/device/emulated/worker/every_thread.h"

namespace polaris::server::emulated {
namespace {

enum Reach { kNothing = 0, kFiles = 1, kSockets = 2 };

int WhatThisThreadReaches() {
  return (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0 ? kFiles : kNothing) |
         (socket(AF_UNIX, SOCK_STREAM, 0) >= 0 ? kSockets : kNothing);
}

// Exits with what an earlier thread still reaches, beyond the reported gaps.
void ConfineBesideAThread() {
  // The daemon may hand any mask down.
  const BlockedSignals blocked;
  MakeThreadsReachable();

  std::promise<void> started;
  std::promise<void> confined;
  std::future<int> reach = std::async(std::launch::async, [&] {
    started.set_value();
    confined.get_future().wait();
    return WhatThisThreadReaches();
  });
  started.get_future().wait();
  const std::string gaps = Confine({}).value();
  confined.set_value();
  const int expected = absl::StrContains(gaps, "Landlock") ? kFiles : kNothing;
  _exit(reach.get() ^ expected);
}

TEST(Confine, BindsAThreadThatALibraryStartedBefore) {
  EXPECT_EXIT(ConfineBesideAThread(), testing::ExitedWithCode(kNothing), "");
}

}  // namespace
}  // namespace polaris::server::emulated
