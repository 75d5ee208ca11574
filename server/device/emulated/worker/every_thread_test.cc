#include "server/device/emulated/worker/every_thread.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "base/blocked_signals.h"

namespace polaris::server::emulated {
namespace {

void RaiseTheSignalAfterwards() {
  MakeThreadsReachable();
  EveryThread(absl::Minutes(1)).Run([] { return true; });
  raise(SIGRTMAX);
}

TEST(EveryThread, LeavesNoHandlerBehind) {
  EXPECT_EXIT(RaiseTheSignalAfterwards(), testing::KilledBySignal(SIGRTMAX),
              "");
}

// Exits with the reason for the failure, if there is one.
void RunBesideAThreadThatBlocksSignals() {
  const BlockedSignals blocked;
  std::thread(pause).detach();
  const EveryThread threads(absl::Milliseconds(10));
  _exit(threads.Run([] { return true; }) ? 0 : errno);
}

TEST(EveryThread, FailsIfAThreadDoesNotAnswer) {
  EXPECT_EXIT(RunBesideAThreadThatBlocksSignals(),
              testing::ExitedWithCode(ETIMEDOUT), "");
}

}  // namespace
}  // namespace polaris::server::emulated
