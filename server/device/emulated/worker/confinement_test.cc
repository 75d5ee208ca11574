#include "server/device/emulated/worker/confinement.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <future>
#include <string>
#include <thread>

#include "absl/strings/match.h"
#include "server/device/emulated/worker/every_thread.h"

namespace polaris::server::emulated {
namespace {

enum Reach { kNothing = 0, kFiles = 1, kSockets = 2 };

int WhatThisThreadReaches() {
  return (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0 ? kFiles : kNothing) |
         (socket(AF_UNIX, SOCK_STREAM, 0) >= 0 ? kSockets : kNothing);
}

void BlockSignals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
}

// Exits with what an earlier thread still reaches, beyond the reported gaps.
void ConfineBesideAThread() {
  // The daemon may hand any mask down.
  BlockSignals();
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
  BlockSignals();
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
